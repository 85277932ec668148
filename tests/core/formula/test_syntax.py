import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from olserve_core import InputError, dump_model, fit, load_model
from olserve_core.errors import FormulaError
from olserve_core.formula import parse_expression, parse_formula, quote
from tests.tables import flats

WIDE = [f"x{n}" for n in range(200)]


@pytest.mark.parametrize(
    ("formula", "position", "hint"),
    [
        ("price ~ aera", 9, "Did you mean 'area'?"),
        ("price ~ . - Beds", 13, "Did you mean 'beds'?"),
        ("price ~ lgo(area)", 9, "Did you mean 'log'?"),
        ("price ~ area +", 15, "ends too soon"),
        ("price ~ (area", 14, "closing bracket"),
        ("price ~ area beds", 14, "back-quotes"),
        ("price ~ `area", 9, "never closed"),
        ("area + beds", 12, "'~'"),
        ("price ~ 2 * area", 9, "I()"),
        ("price ~ area^beds", 14, "I()"),
        ("price ~ log(zone)", 13, "is text"),
        ("price ~ poly(area, 9)", 9, "distinct values"),
        ("price ~ ns(area, degree = 2)", 9, "ns(x, df=, knots=, intercept=, Boundary.knots=)"),
        ("price ~ factor(zone, ref = 'z')", 28, "no level"),
        ("price ~ __import__('os')", 9, "unexpected"),
        ("price ~ eval('1')", 9, "no function"),
        ("price ~ rcs(area, 4)", 9, "Write ns(x, df)"),
        ("price ~ dplyr::ntile(area, 4)", 9, "cut(x, quantile("),
        ("price ~ paste(zone, beds)", 9, "interaction(a, b)"),
        ("price ~ lag(area)", 9, "before the upload"),
        ("price ~ np.sqrt(area)", 9, "Write sqrt()"),
        ("price ~ rollmax(area)", 9, "lists them all"),
        ("price ~ row_number()", 9, "derive a column"),
        ("flats$price ~ flats$area", 6, "the column alone"),
        ("price[-6] ~ area[-6]", 6, "row_number() != 6"),
        ("cbind(price, days) ~ area", 1, "one response"),
        ("price ~ pi", 9, "no column 'pi'"),
        ("price ~ as.numeric(zone)", 20, "as.numeric(factor(zone))"),
        ("price ~ factor(zone:beds)", 21, "interaction()"),
        ("price ~ I(beds == c(1, 2))", 19, "%in%"),
        ("price ~ max(area, 50)", 9, "pmax(a, b)"),
        ("price ~ cut(beds, quantile(beds, 0:8 / 8))", 19, "unique(quantile("),
        ("price ~ cut(area, c(0, days))", 24, "varies by row"),
        ("price ~ cut(area, seq(0, 1e12))", 19, "5,000"),
        ("price ~ cut(area, seq(0, 100, -1))", 19, "no values"),
        ("price ~ cut(area, 3, c('low', 'high'))", 22, "3 labels"),
        ("price ~ factor(zone, c('A', 'b', 'c'))", 22, "Did you mean 'a'?"),
        ("price ~ factor(beds, 7:9)", 22, "none of these"),
        ("price ~ C(zone, wide)", 9, "helmert"),
        ("price ~ bs(area, knots = 200)", 26, "between 30 and 110"),
        ("price ~ area - offset(days)", 16, "only be added"),
        ("price ~ area * offset(days)", 16, "only be added"),
    ],
)
def test_an_error_gives_the_position_and_a_remedy(formula, position, hint):
    with pytest.raises(FormulaError) as raised:
        fit(formula, flats())

    assert raised.value.position == position
    assert hint in raised.value.message


@pytest.mark.parametrize(
    "right",
    [
        "(" * 5000 + "x0" + ")" * 5000,
        "-" * 5000 + "x0",
        "x0 + " * 30_000 + "x0",
        ".^200",
        "*".join(WIDE),
        ".:.:.",
        "+".join(["."] * 20_000),
    ],
    ids=range(7),
)
def test_runaway_formulas_are_stopped_during_expansion(right):
    with pytest.raises(FormulaError) as raised:
        parse_formula(f"y ~ {right}", ["y", *WIDE])

    assert raised.value.code == "formula_too_complex"


def test_a_long_sum_is_not_too_deep():
    names = [f"x{n}" for n in range(3000)]

    assert [term.label for term in parse_formula("y ~ " + " + ".join(names), ["y", *names]).terms] == names


def test_the_dot_leaves_out_the_response_weights_and_group():
    model = fit("log(price) ~ .", flats(), weights="beds", group="zone")

    assert model.summary.terms == ("area", "days")


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.text(min_size=1))
def test_any_column_name_can_be_written(name):
    assert parse_expression(quote(name)).name == name


PIECES = "area beds zone price . 0 1 2 0.5 NA TRUE 'a' `area` + - * / : ^ %in% %% == < & | ! ( ) , = ~ log( I( c( ns( poly( factor( pool( impute( clip( scale( ifelse( is.na( has( year( cut( bs( ordered( C( interaction( seq( quantile( cbind( asinh( as.numeric( as.character( rep( offset("  # noqa: E501
LEAVES = st.sampled_from(
    ["area", "beds", "zone", "days", "0", "1", "2", "-1.5", "NA", "TRUE", "T", "Inf", "1:3", '"a"']
)
TREES = st.recursive(
    LEAVES,
    lambda inner: (
        st.builds(
            "({} {} {})".format,
            inner,
            st.sampled_from(["+", "-", "*", "/", ":", "^", "%in%", "%%", "==", "<", "&", "|"]),
            inner,
        )
        | st.builds(
            lambda name, arguments: f"{name}{', '.join(arguments)})",
            st.sampled_from([piece for piece in PIECES.split() if len(piece) > 1 and piece.endswith("(")]),
            st.lists(inner, min_size=1, max_size=3),
        )
    ),
    max_leaves=6,
)


@settings(max_examples=600, derandomize=True, deadline=None)
@given(
    st.one_of(
        TREES,
        TREES,
        st.lists(st.sampled_from(PIECES.split()), max_size=8).map(" ".join),
        st.text(max_size=10),
    ),
    st.just("price") | TREES,
)
def test_any_formula_is_refused_or_gives_a_model_that_reopens(right, left):
    try:
        model = fit(f"{left} ~ {right}", flats())
    except InputError as error:
        assert error.message
    else:
        reopened = load_model(dump_model(model))
        assert reopened.summary == model.summary
        assert reopened.predict(flats()).value.equals(model.predict(flats()).value)
