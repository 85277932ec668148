import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def homes():
    random = np.random.default_rng(0)
    n = 600
    frame = pd.DataFrame(
        {
            "noise": random.normal(size=n),
            "area": random.uniform(30, 150, n).round(1),
            "zone": random.choice(["Back Bay", "Mid-Town", "Docks"], n, p=[0.5, 0.3, 0.2]),
            "lift": random.random(n) < 0.3,
            "sold": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 90, n), "D"),
        }
    )
    premium = frame.zone.map({"Back Bay": 1.3, "Mid-Town": 1.1, "Docks": 1.0})
    return frame.assign(price=5 * frame.area * premium * 1.05**frame.lift * random.lognormal(0, 0.1, n))
