import math
from datetime import date, datetime, timedelta
from decimal import Decimal

import msgspec
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from olserve_core.errors import InputError
from olserve_core.spellings import Spelling, read_cell
from olserve_core.spellings.dates import date_form, read_date, read_dates
from olserve_core.spellings.numbers import MARKS, number_form, read_number, read_numbers
from olserve_core.spellings.shapes import FEW_CELLS, Shapes, shape_of
from olserve_core.spellings.words import tidy, tidy_all

PLAIN, COMMA = Spelling(), Spelling(decimal=",")
MARCH_4 = (date(2024, 3, 4) - date(1970, 1, 1)).days
quick = settings(max_examples=200, derandomize=True, deadline=None, database=None)


@pytest.mark.parametrize(
    ("value", "type", "spelling", "expected"),
    [
        ("$1,234.00", "number", PLAIN, 1234),
        (" $222.000,00 ", "number", COMMA, 222_000),
        ("1\u202f234,5 €", "number", Spelling(decimal=",", unit="€"), 1234.5),
        ("EUR 12", "number", Spelling(unit="€"), 12),
        ("1'234.5", "number", PLAIN, 1234.5),
        ("₹12,34,567", "number", PLAIN, 1_234_567),
        ("($1,200.50)", "number", PLAIN, -1200.5),
        ("-$5", "number", PLAIN, -5),
        ("−1.5e-3", "number", PLAIN, -0.0015),
        ("1.1%", "number", PLAIN, 0.011),
        ("45 m²", "number", PLAIN, 45),
        ("1,234", "number", PLAIN, 1234),
        ("1,234", "number", COMMA, 1.234),
        ("1.234", "number", Spelling(decimal=",", grouped=True), 1234),
        ("60.5", "number", COMMA, 60.5),
        (1.234, "number", COMMA, 1.234),
        ("N/A", "number", PLAIN, None),
        ("None", "number", PLAIN, None),
        ("None", "text", PLAIN, "None"),
        ("NA", "text", PLAIN, None),
        ("NA", "text", Spelling(keep_na=True), "NA"),
        ("WD ", "text", PLAIN, "WD"),
        ("Re\u0301publique", "text", PLAIN, "République"),
        (2, "text", PLAIN, "2"),
        (2.0, "text", PLAIN, "2"),
        (900000000000000001, "text", PLAIN, "900000000000000001"),
        (["Wifi", "Café"], "text", Spelling(lists=True), '["Wifi", "Café"]'),
        ("t", "boolean", PLAIN, 1),
        (" No", "boolean", PLAIN, 0),
        (True, "boolean", PLAIN, 1),
        (0, "boolean", PLAIN, 0),
        ("2024-03-04", "date", Spelling(day_first=True), MARCH_4),
        ("04/03/2024", "date", Spelling(day_first=True), MARCH_4),
        ("3/4/24 6:00 PM", "date", Spelling(day_first=False), MARCH_4 + 0.75),
        ("24/03/2024", "date", PLAIN, MARCH_4 + 20),
        ("20240304T120000", "date", PLAIN, MARCH_4 + 0.5),
        ("2024-03-04T14:00:00+02:00", "date", PLAIN, MARCH_4 + 0.5),
        ("2024-03-04T12:00:00+02:00", "date", Spelling(zone=None), MARCH_4 + 0.5),
        ("2024-03-04T11:00:00Z", "date", Spelling(zone="Europe/Paris"), MARCH_4 + 0.5),
        ("24-03-04", "date", Spelling(year_first=True), MARCH_4),
        ("4/15/55", "date", PLAIN, (date(2055, 4, 15) - date(1970, 1, 1)).days),
        ("4/15/55", "date", Spelling(last_year=2030), (date(1955, 4, 15) - date(1970, 1, 1)).days),
        (45355.5, "date", Spelling(serial=True), MARCH_4 + 0.5),
        ("350k", "number", PLAIN, 350_000),
        ("£1.1m", "number", PLAIN, 1_100_000),
        ("1,2 M€", "number", COMMA, 1_200_000),
        (-999, "number", Spelling(na=("-999",)), None),
        ("-999.00", "number", Spelling(na=("-999",)), None),
        ("\\N", "text", PLAIN, "\\N"),
        ("\\N", "text", Spelling(na=("\\N",)), None),
        ("NORTH", "text", PLAIN, "NORTH"),
        ("NORTH", "text", Spelling(merged=("North",)), "North"),
        ("4-Mar-24", "date", PLAIN, MARCH_4),
        ("Monday, March 4th, 2024", "date", PLAIN, MARCH_4),
    ],
)
def test_a_cell_is_read_as_people_write_it(value, type, spelling, expected):
    assert read_cell(value, type, spelling) == expected


@pytest.mark.parametrize(
    ("value", "type", "spelling", "cause"),
    [
        (True, "number", PLAIN, "true is not a finite number"),
        (math.inf, "number", PLAIN, "finite"),
        (math.nan, "number", PLAIN, "finite"),
        pytest.param(10**400, "number", PLAIN, "finite", id="huge"),
        ("1e999", "number", PLAIN, "finite"),
        ("1_000", "number", PLAIN, "finite"),
        ("1,23,4", "number", PLAIN, "finite"),
        ("2m", "number", PLAIN, "finite"),
        ("EUR1", "number", PLAIN, "finite"),
        ([1], "number", PLAIN, "finite"),
        (["a"], "text", PLAIN, "not text"),
        (9e17, "text", PLAIN, "not text"),
        ("1.234", "number", COMMA, "ambiguous"),
        ("12,34", "number", PLAIN, "decimal mark"),
        ("€70", "number", Spelling(unit="$"), "Convert"),
        (2, "boolean", PLAIN, "true or false"),
        ("03/04/2024", "date", PLAIN, "day or the month"),
        ("25/03/2024", "date", Spelling(day_first=False), "not a date"),
        ("2023-02-29", "date", PLAIN, "not a date"),
        ("1.2.10", "date", Spelling(day_first=True), "not a date"),
        (20240304, "date", PLAIN, "not a date"),
    ],
)
def test_a_doubtful_cell_is_refused(value, type, spelling, cause):
    with pytest.raises(InputError, match=cause):
        read_cell(value, type, spelling)


def test_a_spelling_survives_json():
    spelling = Spelling(decimal=",", grouped=True, unit="€", day_first=True)
    assert msgspec.json.decode(msgspec.json.encode(spelling), type=Spelling) == spelling


@quick
@given(
    st.decimals(-(10**20), 10**20, places=6), st.sampled_from(["{}", "{} €", "{}%"]), st.sampled_from(MARKS)
)
def test_formatted_numbers_are_correctly_rounded(number, template, mark):
    text = template.format(f"{number:,f}".translate(str.maketrans(",.", ".,") if mark == "," else {}))
    expected = float(number / Decimal(100) if "%" in template else number)
    assert read_cell(text, "number", Spelling(decimal=mark)) == expected
    assert set(read_numbers(Shapes(pa.array([text] * (FEW_CELLS + 1))), mark)) == {expected}


@quick
@given(
    st.datetimes(datetime(1000, 1, 1)),
    st.sampled_from(["%Y-%m-%d %H:%M:%S", "%d.%m.%Y %H:%M:%S", "%b %d, %Y %I:%M:%S %p", "%Y%m%dT%H%M%S"]),
)
def test_dates_agree_with_the_standard_library(moment, template):
    expected = (moment.replace(microsecond=0) - datetime(1970, 1, 1)) / timedelta(days=1)
    text = moment.strftime(template)
    assert read_cell(text, "date", Spelling(day_first=True)) == expected
    assert set(read_dates(Shapes(pa.array([text] * (FEW_CELLS + 1))), Spelling(day_first=True))) == {expected}


pieces = [
    *"0123456789.,-+e%$€()/: '",
    "00",
    "000",
    "2024",
    "12",
    "Mar",
    "T",
    "k",
    "M",
    "\u00a0",
    "\u0301",
    "٣",
]
near_misses = st.lists(st.sampled_from(pieces), max_size=9).map("".join)


@quick
@given(st.lists(near_misses, min_size=1, max_size=12), st.sampled_from(MARKS), st.booleans())
def test_a_column_and_a_single_cell_are_read_alike(cells, mark, day_first):
    spelling = Spelling(day_first=day_first)
    texts = [tidy(cell) for cell in cells]
    shapes = Shapes(tidy_all(pa.array(cells * (FEW_CELLS + 1))))
    assert shapes.texts[: len(texts)].to_pylist() == texts
    assert {shape for shape, _ in shapes} == set(map(shape_of, texts))
    for text, number, days in zip(texts, read_numbers(shapes, mark), read_dates(shapes, spelling)):
        form = number_form(shape_of(text))
        alone = read_number(text, form, mark) if form and mark in form.groups else math.nan
        np.testing.assert_equal(number, alone if math.isfinite(alone) else math.nan)
        form = date_form(shape_of(text))
        np.testing.assert_equal(days, read_date(text, form, spelling) if form else math.nan)


@quick
@given(
    near_misses | st.text() | st.floats() | st.integers() | st.booleans() | st.lists(st.integers()),
    st.sampled_from(["number", "boolean", "date", "text"]),
    st.sampled_from([PLAIN, COMMA]),
)
def test_any_value_is_read_or_refused(value, type, spelling):
    try:
        result = read_cell(value, type, spelling)
    except InputError as error:
        assert len(error.message) < 400
    else:
        assert result is None or (isinstance(result, str) if type == "text" else math.isfinite(result))
