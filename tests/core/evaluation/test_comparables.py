import json

import numpy as np
import pytest
from pytest import approx

from olserve_core import InputError, comparables, fit

FORMULA = "log(price) ~ noise + log(area) + zone + lift"


def rows_of(data, found):
    return data.iloc[[item.row - 1 for item in found.items]]


@pytest.mark.parametrize("formula", [FORMULA, "log(price / area) ~ zone + noise"])
def test_a_training_row_is_its_own_nearest_and_others_are_moved_by_the_model(homes, formula):
    model = fit(formula, homes, where="area > 40")
    own = homes.query("area > 40").iloc[[7]]
    found = comparables(model, homes, own.drop(columns="sold").to_dict("records")[0], 10)
    near = rows_of(homes, found)
    distances = [item.distance for item in found.items]

    assert (found.items[0].row, distances[0]) == (own.index[0] + 1, 0)
    assert distances == sorted(distances)
    assert [item.actual for item in found.items] == near.price.tolist()
    moved = near.price.to_numpy() * found.value / model.predict(near).value.to_numpy()
    assert [item.adjusted for item in found.items] == approx(moved)


def test_nearness_follows_what_matters_to_the_price(homes):
    row = {"area": 80, "zone": "docks", "lift": False, "noise": 3}
    near = rows_of(homes, comparables(fit(FORMULA, homes), homes, row))

    assert set(near.zone) == {"Docks"}
    assert (near.area - 80).abs().max() < 12
    assert near.noise.mean() < 2


def test_a_partial_form_is_matched_and_adjusted_on_its_own_fields(homes):
    found = comparables(fit(FORMULA, homes, where="lift"), homes, {"area": 80.04, "zone": None})
    expected = homes[homes.lift].assign(gap=lambda rows: (rows.area - 80.04).abs()).nsmallest(5, "gap")
    slope = np.polyfit(np.log(homes[homes.lift].area), np.log(homes[homes.lift].price), 1)[0]

    assert [item.row - 1 for item in found.items] == expected.index.tolist()
    assert [item.adjusted for item in found.items] == approx(
        expected.price * (80.04 / expected.area) ** slope
    )


def test_a_form_too_short_to_price_still_has_comparables(homes):
    found = comparables(fit(FORMULA, homes), homes, {"lift": True})

    assert found.value is None
    assert rows_of(homes, found).lift.all()
    assert [item.adjusted for item in found.items] == approx([item.actual for item in found.items])


def test_lists_and_numeric_levels_count(homes):
    has_pool = homes.index % 7 == 0
    homes = homes.assign(
        extras=[json.dumps(["Pool"] * each) for each in has_pool.tolist()], block=homes.index % 4
    )
    homes["price"] *= 2.0**has_pool * 1.3 ** (homes.block % 2)
    model = fit('log(price) ~ log(area) + has(extras, "Pool") + factor(block)', homes)
    near = rows_of(homes, comparables(model, homes, {"area": 80, "extras": "pool", "block": 3}, 3))

    assert (set(near.extras), set(near.block)) == ({'["Pool"]'}, {3})


@pytest.mark.parametrize(
    ("row", "message"),
    [({}, "needs a field"), ({"area": "big"}, "'area'"), ({"aera": 80, "zone": "Docks"}, "misspelling")],
)
def test_a_bad_row_is_refused(homes, row, message):
    with pytest.raises(InputError, match=message):
        comparables(fit(FORMULA, homes), homes, row)
