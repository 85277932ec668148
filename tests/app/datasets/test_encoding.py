"""What the database holds gives back every cell, and a profile agrees with NumPy."""

import shutil

import numpy as np
import pyarrow as pa
import pytest

from olserve.datasets.store import dataset_draft, open_dataset
from olserve.storage import catalog

N_ROWS = 40_000


def columns():
    draws = np.random.default_rng(0)
    normal, gaps = draws.normal(size=N_ROWS), np.where(draws.random(N_ROWS) < 0.1, np.nan, 1)
    return {
        "long": normal * gaps,
        "thirds": normal.round() / 3,
        "cents": (normal * 10).round(2) * gaps,
        "far apart": (normal * 1e4).round(4),
        "counts": draws.poisson(2, N_ROWS).astype(float),
        "large": (normal * 1e12).round(),
        "empty": np.full(N_ROWS, np.nan),
    }


def test_numbers_and_distinct_text_come_back_from_the_database_exactly(context):
    notes = [f"note {i * 7919 % N_ROWS}" if i % 9 else None for i in range(N_ROWS)]
    stored = catalog.store(
        context.db, "dataset", None, dataset_draft(context, pa.table(columns() | {"note": notes}))
    )
    shutil.rmtree(context.settings.cache_dir / "datasets")
    table = open_dataset(context, stored)
    assert table["note"].to_pylist() == notes
    for name, values in columns().items():
        np.testing.assert_array_equal(table[name].to_numpy(), values)


def test_profiles_agree_with_numpy(context):
    draft = dataset_draft(context, pa.table(columns()))
    list(draft.parts)
    for profile, values in zip(draft.result.columns[:-1], columns().values()):
        present = values[~np.isnan(values)]
        assert (profile.n_missing, profile.n_distinct) == (N_ROWS - len(present), len(np.unique(present)))
        assert (profile.min, profile.max) == (present.min(), present.max())
        assert profile.mean == pytest.approx(present.mean(), rel=1e-11)
        expected = np.quantile(present, [float(share) for share in profile.quantiles])
        assert list(profile.quantiles.values()) == pytest.approx(expected, rel=1e-12)
    assert draft.result.columns[-1].n_missing == N_ROWS
