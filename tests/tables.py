"""Small tables that many tests share."""

import pandas as pd


def flats(**more):
    """Eight flats, on which R's `price ~ area` is 8.368215861 + 2.219657330 area."""
    return pd.DataFrame(
        {
            "area": [30, 45, 50, 62, 70, 85, 90, 110],
            "beds": [1, 1, 2, 3, 2, 2, 4, 3],
            "zone": list("abcabcab"),
            "price": [70, 104, 131, 150, 158, 196, 210, 251],
            "days": [0, 200, 50, 330, 120, 20, 270, 160],
        }
    ).assign(**more)
