"""Short decimals as integers, against NumPy on the floats."""

import numpy as np
import pytest

from olserve.datasets.decimals import as_decimals


@pytest.mark.parametrize("places", range(7))
def test_decimals_give_back_their_floats_and_their_counts(places):
    draws = np.random.default_rng(places)
    values = np.array([float(f"{i}e-{places}") for i in [1, *draws.integers(-900, 900, 5000)]])
    values[draws.integers(1, len(values), 50)] = np.nan
    decimals = as_decimals(values)
    assert decimals.places == places
    np.testing.assert_array_equal(np.where(decimals.missing, np.nan, decimals.integers / 10**places), values)
    np.testing.assert_array_equal(decimals.tally(), np.unique(values[~np.isnan(values)], return_counts=True))


@pytest.mark.parametrize("last", [1 / 3, 0.1 + 0.2, 1e9, 123456.7891, 1e-10, np.inf])
def test_one_long_number_anywhere_keeps_a_column_as_floats(last):
    assert as_decimals(np.append(np.ones(3000), last)) is None
