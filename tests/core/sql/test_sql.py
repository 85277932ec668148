"""Each engine runs the exported query on a table, and must give the values of a prediction."""

import json
import sqlite3

import duckdb
import numpy as np
import pandas as pd
import psycopg
import pytest

from olserve_core import InputError, fit, fit_automatic
from olserve_core.design.program import Op
from olserve_core.sql import to_sql
from tests.partitioned import listings
from tests.postgres import scratch_database

ODD = 'a "b"; {0} %s\\'
LEVELS = ["it's", 'x"; DROP TABLE homes; --', "back\\slash'", "{1} %s ?", "Åre", "åre"]
ITEMS = ["Wifi", "Pocket Wifi", "Café", "Oven, gas", 'TV 32"']
TITLES = ["Golf GTI 1.6", "golf-gti, 1.6l", "Polo 11.6 TDI", "ÉTÉ à Paris 6", "gtis 1,6.", "étés", None]


def _homes():
    homes = listings(700, seed=1).assign(age=lambda frame: frame.age % 1e6)
    random = np.random.default_rng(2)
    chosen = [[item for item in ITEMS if random.random() < 0.5] for _ in homes.index]
    homes["amenities"] = [json.dumps(each + each[:1], ensure_ascii=len(each) % 2) for each in chosen]
    homes["extras"] = [
        random.choice([", ", ";", "|"]).join(each[:2]) if each[:2] == ITEMS[:2] else "Café" for each in chosen
    ]
    homes["title"] = random.choice(TITLES, len(homes))
    homes[ODD] = random.choice(LEVELS, len(homes))
    homes["lat"] = random.normal(52, 0.1, len(homes))
    homes["lon"] = random.normal(4, 0.1, len(homes))
    homes["price"] *= np.exp(homes.lat - 52 + 0.2 * homes.amenities.str.contains("Oven"))
    return homes


HOMES = _homes()
ROWS = HOMES[::4].reset_index(drop=True).assign(id=lambda frame: frame.index)
ROWS.loc[0, ["zone", "owner", ODD]] = "new"
ROWS.loc[1, ["host", "beds"]] = 999
ROWS.loc[2, "area"] = np.nan
ROWS.loc[3, "area"] = -5
ROWS.loc[4, "area"] = 3000
ROWS.loc[5, ["zone", "amenities"]] = None
ROWS.loc[6, "day"] = pd.Timestamp("1969-02-28 13:30")
ROWS.loc[7, "city"] = "NA"
FORMULAS = [
    "price ~ area + zone + lift",
    "price ~ 0 + zone:area + city * lift + factor(beds):zone",
    f"log(price) ~ `{ODD.replace('\\', '\\\\')}` * log(area) + offset(log(beds))",
    "sqrt(price) ~ poly(area, 9) + ns(age, 4) + bs(week, degree = 5, df = 7)",
    "log1p(price) ~ sqrt(area) + exp(-age) + log10(area) + log1p(area) + abs(age - 40) + atan(area)",
    "log(price / area) ~ sin(week) + cos(week) + floor(area / 7) + round(rating) + I(week %% 7)",
    "I(1 / price) ~ impute(rating) + is.na(rating) + clip(area) + pmin(age, week) + scale(age) + I(area^1.5)",
    "log10(price) ~ year(day) + factor(month(day)) + factor(weekday(day)) + day",
    "asinh(price) ~ cut(area, c(0, 100, 300, Inf)) + ordered(beds) + pool(owner, 8)",
    "price ~ interaction(city, lift) + I(1 / area) + I(zone %in% c('z1', 'z2')) + I(city < 'P')",
    "I(100 - price) ~ ifelse(area > 300 & lift | week == 3, 'a', 'b') + between(age, 20, 40)",
    "scale(price) ~ impute(owner) + I(zone != 'z3') + has(amenities, 'TV 32\"') + is.na(title)",
    "price ~ has(amenities, 'Wifi') + has(amenities, 'Café') + n_items(amenities)",
    "price ~ has(extras, 'Wifi') + n_items(extras) + has(amenities, 'Oven, gas')",
    "price ~ has_word(title, 'gti') + has_word(title, '1.6') + has_word(title, 'été') + has_word(title, '6')",
    "log2(price) ~ s(area) + s(age, by = city) + s(lat, lon) + spatial(lat, lon, 5)",
    "log(price) ~ log(area) + (1 | host) + (0 + age | zone)",
    "log(price) ~ log(area) | owner + week",
]


@pytest.fixture(scope="module", params=["sqlite", "duckdb", "postgres"])
def engine(request):
    """The dialect, and a connection whose table `my "homes"` has the rows."""
    dialect = request.param
    kinds = {"f": "float8", "i": "bigint", "b": "boolean", "M": "timestamp"}
    columns = [f'"{name.replace('"', '""')}" {kinds.get(ROWS[name].dtype.kind, "text")}' for name in ROWS]
    cells = ROWS.assign(day=ROWS.day.astype(str)).astype(object).where(ROWS.notna(), None).to_numpy().tolist()

    def filled(connection, slot):
        connection.execute(f'CREATE TABLE "my ""homes""" ({", ".join(columns)})')
        insert = f'INSERT INTO "my ""homes""" VALUES ({", ".join([slot] * len(columns))})'
        connection.cursor().executemany(insert, cells)
        return dialect, connection

    if dialect == "postgres":
        server = request.getfixturevalue("postgres_server")
        with scratch_database(server) as url, psycopg.connect(url, autocommit=True) as connection:
            yield filled(connection, "%s")
    else:
        connection = (sqlite3 if dialect == "sqlite" else duckdb).connect(":memory:")
        yield filled(connection, "?")
        connection.close()


@pytest.fixture(scope="module")
def models():
    return {formula: fit(formula, HOMES) for formula in FORMULAS}


def assert_prices_alike(model, engine):
    dialect, connection = engine
    cursor = connection.execute(to_sql(model, dialect, 'my "homes"'))
    assert [column[0] for column in cursor.description] == [*ROWS, "value"]
    found = np.array([row[-1] for row in cursor.fetchall()], float)
    priced = model.predict(ROWS, unknown="error")
    is_reduced = ["reduced" in str(warnings) for warnings in priced.get("warnings", ROWS.id)]
    expected = priced.value.mask(is_reduced).to_numpy()
    assert np.isfinite(expected).mean() > 0.6
    np.testing.assert_allclose(found, expected, rtol=1e-9)


@pytest.mark.parametrize("formula", FORMULAS)
def test_the_query_gives_the_values_of_a_prediction(models, engine, formula):
    assert_prices_alike(models[formula], engine)


def test_the_formulas_cover_every_operation(models):
    used = {op for model in models.values() for op in model.layout.program.code[:, 0].tolist()}
    assert used == set(Op) - {Op.SKIP}


@pytest.fixture(scope="module")
def additive():
    return fit_automatic("price", HOMES, interactions=False, time="day")


def test_an_additive_automatic_model_is_exported(additive, engine):
    assert_prices_alike(additive, engine)


def test_a_similarity_is_refused_with_the_remedy():
    with pytest.raises(InputError, match='"interactions": false'):
        to_sql(fit("log(price) ~ curve(area) + curve(age) + similar()", HOMES), "duckdb", "homes")
