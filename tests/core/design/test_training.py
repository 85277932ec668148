"""The rows, weights and columns that a formula's options come to."""

import numpy as np
import pytest

from olserve_core import InputError, dump_model, fit, load_model
from olserve_core.design import prepare
from tests.tables import flats


def estimates(formula, data, **options):
    return fit(formula, data, **options).coefficients.estimate.tolist()


@pytest.mark.parametrize("name", ["pi", "T", "F", "Inf"])
def test_a_column_hides_the_constant_of_its_name_in_a_stored_model_too(name):
    data = flats().rename(columns={"beds": name})
    model = load_model(dump_model(fit(f"price ~ I(area * {name})", data)))
    product = data.area * data[name]

    assert model.layout.inputs == ("area", name)
    np.testing.assert_allclose(
        model.predict(data).value, np.polyval(np.polyfit(product, data.price, 1), product)
    )


def test_a_constant_stays_one_when_a_new_row_has_a_field_of_its_name():
    model = load_model(dump_model(fit("price ~ I(pi * area)", flats())))

    assert model.predict(flats(pi=0)).value[0] == pytest.approx(8.368215861 + 2.219657330 * 30)


@pytest.mark.parametrize(
    ("right", "remedy"),
    [
        ("area + area^2", "I(area^2)"),
        ("log(area)^2", "I(log(area)^2)"),
        ("area + area:area", "I(area*area)"),
        ("beds + 1/area", "I(1/area)"),
    ],
)
def test_arithmetic_that_vanishes_is_pointed_out(right, remedy):
    (warning,) = fit(f"price ~ {right}", flats()).warnings

    assert warning.code == "not_arithmetic"
    assert remedy in warning.message


def test_crossing_several_terms_draws_no_warning():
    assert fit("price ~ (area + beds)^2 + I(area^2)", flats()).warnings == ()


@pytest.mark.parametrize(
    ("term", "others"),
    [("relevel(zone, 2)", "ac"), ("relevel(factor(beds + 1), 2)", "345"), ("factor(beds, 2)", "134")],
)
def test_a_number_is_the_name_of_a_reference_level_or_else_its_place(term, others):
    names = fit(f"price ~ {term}", flats()).coefficients.index[1:]

    assert names.tolist() == [f"{term}[{level}]" for level in others]


def test_a_column_name_is_never_taken_for_an_expression_of_weights():
    data = flats(**{"1/area": flats().beds, "flat size": flats().beds})
    expected = np.polyfit(data.area, data.price, 1, w=np.sqrt(data.beds))[::-1]

    for weights in ("1/area", "flat size", "2 * `flat size`"):
        np.testing.assert_allclose(estimates("price ~ area", data, weights=weights), expected)


@pytest.mark.parametrize(
    ("options", "code", "hint"),
    [
        ({"weights": "1/days"}, "invalid_weights", "row 1."),
        ({"weights": "sqrt(area - 40)"}, "invalid_weights", "row 1."),
        ({"weights": "1/aera"}, "unknown_column", "Did you mean 'area'?"),
        ({"weights": "the beds"}, "unknown_column", "Did you mean 'beds'?"),
        ({"weights": "cut(area, 2)"}, "invalid_weights", "must be numbers"),
        ({"where": "-c(1, 2)"}, "wrong_type", "row_number()"),
        ({"where": "-6"}, "wrong_type", "row_number()"),
    ],
)
def test_unusable_weights_and_conditions_name_their_fault(options, code, hint):
    with pytest.raises(InputError) as raised:
        fit("price ~ area", flats(), **options)

    assert raised.value.code == code
    assert hint in raised.value.message


def test_a_weight_matters_only_in_the_rows_that_where_keeps():
    assert fit("price ~ area", flats(), weights="1/days", where="days > 0").fit.n_obs == 7


def test_rows_outside_the_breaks_are_counted_apart_from_missing_ones():
    data = flats(area=[30, 45, None, 62, 70, 85, 90, 110])
    _, dropped = prepare("price ~ cut(area, c(30, 65, 100))", data)

    assert dropped.by_column == {"cut(area, c(30, 65, 100))": 2, "area": 1}


@pytest.mark.parametrize(
    ("term", "row"),
    [
        ("cut(area, 3)", {"area": 500}),
        ("ordered(beds)", {"beds": 9}),
        ("interaction(zone, beds > 1)", {"zone": "c", "beds": 1}),
        ("interaction(zone, beds > 1)", {"zone": "new", "beds": 1}),
        ("factor(zone, levels = c('b', 'a'))", {"zone": "c"}),
    ],
)
def test_a_value_with_no_level_is_not_priced(term, row):
    predicted = fit(f"price ~ {term}", flats()).predict(flats(**row)[:1])

    assert predicted.value.isna().all()


def test_an_offset_is_taken_from_the_response_and_is_an_input():
    data = flats(days=[None, 200, 50, 330, 120, 20, 270, 160])
    formula = "price ~ area + offset(days / 10) + offset(beds)"
    design, dropped = prepare(formula, data)
    stored = load_model(dump_model(fit(formula, data))).layout
    offset = (data.days / 10 + data.beds)[1:]

    assert dropped.by_column == {"days": 1}
    assert stored.inputs == ("area", "days", "beds")
    assert stored.formula.text == "price ~ area + offset(days/10) + offset(beds)"
    for each in (design, design.with_terms([])):
        np.testing.assert_allclose(each.offsets(), offset)
        np.testing.assert_allclose(each.bound.compute(each.rows, np.array([each.layout.offset]))[0], offset)
    assert prepare("price ~ area", data)[0].layout.offset is None
