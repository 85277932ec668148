from dataclasses import asdict, replace

import msgspec
import numpy as np
import pytest

from olserve_core import InputError, dump_model, fit, load_model, select
from olserve_core.design import prepare
from olserve_core.moments import cross_products
from olserve_core.partitions.applying import RowRule, Stencil
from olserve_core.partitions.learning import Where
from olserve_core.table import as_table
from tests.partitioned import assert_alike, listings, partitioned

FRAME = listings()
FITS = [
    ("price ~ area + age", {}),
    ("price ~ 0 + area + rating", {"weights": "nights"}),
    ("log(price) ~ log(area) + zone + lift + rating", {}),
    ("sqrt(price) ~ area * city + factor(beds) + month(day)", {"where": "zone != 'z3' & area > 50"}),
    ("log(price) ~ area + offset(log(beds))", {"where": "factor(beds) != '2'", "weights": "1 / area"}),
    ("price ~ area + I(2 * area) + pool(owner, 20) + interaction(city, lift)", {}),
    ("price ~ area + zone", {"where": "city == 'Oslo'", "covariance": "HC3"}),
    ("price ~ area + zone", {"covariance": "HC3"}),
    ("price ~ area + zone", {"covariance": "HC1", "weights": "nights"}),
    ("price ~ area + factor(host)", {"covariance": "HC2"}),
    ("price ~ area + zone", {"cluster": "owner"}),
    ("price ~ area + factor(host)", {"cluster": "week"}),
    ("price ~ area + lift", {"cluster": ["owner", "week"], "weights": "nights"}),
    ("log(price) ~ log(area) | host + week", {"cluster": "host"}),
    ("log(price) ~ log(area) | owner", {"weights": "nights", "covariance": "HC1"}),
    ("log(price) ~ log(area) + (1 | host) + (1 | zone)", {}),
    ("price ~ area + zone + lift", {"penalty": {"alpha": 0.5, "lambda": 0.7}}),
    ("price ~ area + rating + lift", {"monotone": {"rating": "decreasing"}}),
]


def assert_same_model(found, expected, tolerance=1e-10):
    assert_alike(asdict(found.summary), asdict(expected.summary), tolerance)
    assert_alike(asdict(found.blueprint), asdict(expected.blueprint))
    assert_alike(*({k: v.tolist() for k, v in each.level_counts.items()} for each in (found, expected)))
    rows = FRAME[::40]
    priced = [load_model(dump_model(each)).predict(rows, interval="prediction") for each in (found, expected)]
    np.testing.assert_allclose(*(each.select_dtypes(float) for each in priced), rtol=10 * tolerance)


@pytest.mark.parametrize(("formula", "options"), FITS)
def test_a_fit_of_partitions_equals_the_fit_in_memory(formula, options):
    found = fit(formula, partitioned(FRAME, most_rows=100), **options)
    assert_same_model(found, fit(formula, FRAME, **options))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (
            "price ~ ns(area, 4) + scale(age) + impute(rating) + poly(week, 3)",
            {"where": "area > median(area)"},
        ),
        ("log(price) ~ s(area) + cut(week, 4)", {}),
        ("price ~ area + zone + lift", {"penalty": {"alpha": 1}, "group": "host"}),
        ("log(price) ~ area + lift", {"calibrate": True}),
    ],
)
def test_what_needs_a_sample_is_exact_while_all_the_rows_fit_in_one(formula, options):
    assert_same_model(fit(formula, partitioned(FRAME), **options), fit(formula, FRAME, **options), 1e-9)


def test_knots_from_a_sample_are_reported_and_cover_every_row():
    model = fit("price ~ bs(area, df = 5) + cut(age, 3) + zone", partitioned(FRAME, most_rows=300))
    (notice,) = (each for each in model.warnings if each.code == "learned_from_sample")
    assert "bs(area, df = 5)" in notice.message and "300 rows" in notice.message
    assert model.fit.n_obs == len(FRAME)
    design, _ = prepare(model.recipe.formula, FRAME, known=model.blueprint.learned)
    matrix = design.times(np.eye(design.layout.width), np.zeros(design.layout.width))
    rss = np.linalg.lstsq(matrix[:, :-1], matrix[:, -1])[1]
    assert model.fit.rss == pytest.approx(rss.item(), rel=1e-9)


def test_lambda_is_chosen_by_folds_that_keep_groups_whole():
    random = np.random.default_rng(1)
    hosts = np.arange(len(FRAME)) % 40
    frame = FRAME.assign(host=hosts, price=random.normal(size=40)[hosts])
    table = partitioned(frame, most_rows=100)
    by_row, by_host = (
        fit("price ~ factor(host)", table, penalty={"lambda": "min"}, group=group) for group in (None, "host")
    )
    assert min(point.cv_mse for point in by_row.summary.penalty.path) < 0.01
    assert min(point.cv_mse for point in by_host.summary.penalty.path) > 0.5


@pytest.mark.parametrize(
    ("method", "criterion"), [("stepwise", "bic"), ("best_subset", "aic"), ("forward", "cv")]
)
def test_a_selection_equals_the_one_in_memory(method, criterion):
    scope = "log(price) ~ log(area) + zone + lift + rating + week"
    found, expected = (
        select(scope, data, method, criterion, time_limit=600) for data in (partitioned(FRAME), FRAME)
    )
    assert_same_model(found.model, expected.model)
    assert_alike(*(asdict(replace(each, model=None)) for each in (found, expected)), 1e-9)


def test_a_selection_needs_only_moments():
    scope = "log(price) ~ log(area) + zone * lift + rating + week"
    found, expected = (select(scope, data, covariance="HC1") for data in (partitioned(FRAME, 100), FRAME))
    assert_same_model(found.model, expected.model)


@pytest.mark.parametrize(
    "work",
    [
        lambda table: fit("price ~ area", table, loss="huber"),
        lambda table: fit("price ~ I(area / sum(area))", table),
        lambda table: fit("price ~ area", table, where="row_number() > 5"),
        lambda table: select("price ~ area + lift", table, criterion="cv"),
    ],
)
def test_what_needs_all_the_rows_at_once_suggests_a_sample(work):
    with pytest.raises(InputError, match='"op": "sample"'):
        work(partitioned(FRAME, most_rows=100))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("price ~ aera", {}),
        ("price ~ area", {"where": "area"}),
        ("price ~ area", {"where": "area < 0"}),
        ("price ~ area", {"weights": "zone"}),
        ("price ~ area", {"weights": "no such"}),
        ("price ~ area", {"weights": "ifelse(zone == 'lone', -1, 1)"}),
        ("price ~ log(as.numeric(zone != 'lone'))", {}),
        ("price ~ rating", {"where": "zone == 'lone'"}),
    ],
)
def test_errors_are_those_of_a_table_in_memory(formula, options):
    with pytest.raises(InputError) as expected:
        fit(formula, FRAME, **options)
    with pytest.raises(InputError) as found:
        fit(formula, partitioned(FRAME), **options)
    assert found.value.message == expected.value.message


def _applied(design, frame):
    stencil = Stencil.of(design)
    return stencil.apply(RowRule(stencil.blueprint, Where(), None).cases(as_table(frame)))


def test_a_blueprint_travels_with_its_shift_so_that_moments_merge():
    design, _ = prepare("price ~ ns(area, 3) + age + zone", FRAME)
    first, second = (cross_products(_applied(design, half)) for half in (FRAME[:1000], FRAME[1000:]))
    np.testing.assert_allclose((first + second).matrix(), cross_products(design).matrix(), rtol=1e-11)


@pytest.mark.parametrize("term", ["zone", "factor(beds)", "pool(zone)", "s(area, by = zone)", "(1 | zone)"])
def test_a_level_that_the_blueprint_lacks_is_an_error(term):
    design, _ = prepare(f"price ~ {term}", FRAME[:600])
    with pytest.raises(InputError, match=r"not learned|undefined"):
        _applied(design, FRAME[600:])


def test_a_partition_cannot_learn_what_the_blueprint_lacks():
    blueprint = prepare("price ~ scale(area)", FRAME)[0].layout.blueprint
    lacking = replace(blueprint, learned=replace(blueprint.learned, numbers={}))
    with pytest.raises(LookupError):
        RowRule(msgspec.json.encode(lacking), Where(), None).cases(as_table(FRAME))
