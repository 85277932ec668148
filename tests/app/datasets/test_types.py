"""A column's type comes from all its cells, and from the other columns where those leave a doubt."""

import csv
import io

import numpy as np
import pytest

from olserve_core.errors import InputError
from olserve_core.spellings import read_cell
from olserve_core.table import as_table


def text_of(delimiter=",", **columns):
    """A CSV file whose extra first column keeps rows with a blank cell from being blank."""
    rows = [["row", *columns], *(["r", *row] for row in zip(*columns.values()))]
    csv.writer(buffer := io.StringIO(), delimiter=delimiter).writerows(rows)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("cells", "type", "values"),
    [
        (["$1,234.00", " $70 ", "-$5.5", "80"], "number", [1234, 70, -5.5, 80]),
        (["$1,234", "$950"], "number", [1234, 950]),
        (["1.234,5", "2.000", "0,572"], "number", [1234.5, 2000, 0.572]),
        (["1,234,567", "1,234"], "number", [1234567, 1234]),
        (["1.234", "2.500"], "number", [1.234, 2.5]),
        (["95%", "N/A", "1.1 %", "0"], "number", [0.95, None, 0.011, 0]),
        (["45 m²", "60 m²"], "number", [45, 60]),
        (["0", "1", "NA", "None", "nan"], "number", [0, 1, None, None, None]),
        (["", "NA"], "number", [None, None]),
        (["1e20", "5"], "number", [1e20, 5]),
        (["t", "F", "", "TRUE", "no"], "boolean", [True, False, None, True, False]),
        (["20141013T000000"], "date", ["2014-10-13"]),
        (["3/25/2024 14:30", "3/4/2024 0:00"], "date", ["2024-03-25T14:30:00", "2024-03-04T00:00:00"]),
        (["01/01/2024", "02/02/2024"], "date", ["2024-01-01", "2024-02-02"]),
        (["900000000000000001", "", "900000000000000002"], "text", None),
        (["9007199254740993", "9007199254740992", "5"], "text", None),
        (["01234", "1234"], "text", None),
        (["01234", "01235", "1236", "1237", "SW1"], "text", None),
        (["Y", "N"], "text", None),
        (["1", "2", "3+"] * 4, "text", None),
        (["1Story", "2Story", "1E5"], "text", None),
        (["12-34-56", "99-99-99"], "text", None),
        (["None", "NA", "garage", "WD "], "text", ["None", None, "garage", "WD"]),
    ],
)
def test_a_column_gets_its_type_and_predictions_take_its_cells(read, cells, type, values):
    result = read(text_of(x=cells))
    assert (result.types["x"], result.readings["x"].refusal) == (type, None)
    assert result.columns["x"] == (values or [cell or None for cell in cells])
    column = as_table(result.table)["x"]
    for cell, value, is_missing in zip(cells, column.values, column.missing()):
        stored = None if is_missing else column.levels[value] if type == "text" else value
        assert read_cell(cell, type, column.reading.spelling) == stored


def test_floats_are_correctly_rounded(read):
    values = np.random.default_rng(0).normal(size=500) * 10.0 ** np.arange(-250, 250)
    cells = [f"{value:.25e}" for value in values]
    for delimiter, mark in (",.", ";,"):
        result = read(text_of(delimiter, x=[cell.replace(".", mark) for cell in cells]))
        assert result.columns["x"] == values.tolist()


@pytest.mark.parametrize(
    ("doubtful", "other", "override", "expected"),
    [
        ("1,234", "2.5", {"decimal": "."}, 1234),
        ("1,234", "2,5", {"decimal": ","}, 1.234),
        ("1.234", "2,5", {"decimal": ","}, 1234),
        ("1.234", "0.572", {"decimal": "."}, 1.234),
        ("03/04/2024", "25/04/2024", {"day_first": True}, "2024-04-03"),
        ("03/04/2024", "04/25/2024", {"day_first": False}, "2024-03-04"),
    ],
)
def test_a_doubt_is_settled_by_another_column_or_an_override(read, doubtful, other, override, expected):
    assert read(text_of(";", x=[doubtful], y=[other])).columns["x"] == [expected]
    assert read(text_of(";", x=[doubtful]), **override).columns["x"] == [expected]
    with pytest.raises(InputError, match=rf"'x', '{doubtful}'.*\?{next(iter(override))}="):
        read(text_of(";", x=[doubtful], y=["7"]))


def test_columns_that_disagree_settle_nothing(read):
    with pytest.raises(InputError, match="decimal"):
        read(text_of(x=["1.234", "2.345", "1,5"], y=["0.5"] * 3))


@pytest.mark.parametrize(
    ("cells", "named"),
    [
        ([*map(str, range(2000)), "call us"], "row 2001 ('call us')"),
        ([*map(str, range(50)), *["POA"] * 200], "row 51 ('POA')"),
        (["1.5", "inf", "2.5"], "row 2 ('inf')"),
        (["1.5", "2.5", "3,5"], "row 3 ('3,5')"),
        (["$1", "$2", "€3"], "row 3 ('€3')"),
        (["90%", "80%", "70"], "row 3 ('70')"),
        (["2024-01-01", "2024-01-02", "2024-02-30"], "row 3 ('2024-02-30')"),
    ],
)
def test_stray_cells_are_named_and_kept(read, cells, named):
    result = read(text_of(x=cells))
    assert result.columns["x"] == cells[-1000:]
    assert named in result.warnings["stray_values"]
    assert "?type=x:" in result.readings["x"].refusal


def test_a_type_override_resolves_strays_either_way(read):
    text = text_of(x=["1", "2", "ask"])
    as_numbers, as_text = read(text, types={"x": "number"}), read(text, types={"x": "text"})
    assert as_numbers.columns["x"] == [1, 2, None]
    assert "'ask'" in as_numbers.warnings["stray_values"]
    assert (as_text.columns["x"], as_text.readings["x"].refusal) == (["1", "2", "ask"], None)


def test_other_type_overrides(read):
    text = text_of(zip=["01234", "5"], flag=["1", "N"], day=["20240325", "20240326"])
    assert read(text, types={"zip": "number", "flag": "boolean", "day": "date"}).columns == {
        "row": ["r", "r"],
        "zip": [1234, 5],
        "flag": [True, False],
        "day": ["2024-03-25", "2024-03-26"],
    }


def test_keep_na_makes_na_a_level_in_that_column_only(read):
    result = read(text_of(x=["NA", "NO", ""], y=["NA", "a", "b"]), keep_na=frozenset("x"))
    assert (result.columns["x"], result.columns["y"]) == (["NA", "NO", None], [None, "a", "b"])


def test_an_odd_cell_far_into_the_file_decides_the_type(read):
    result = read("a,b,c,d\n" + "7,1.50,7,1.234\n" * 200_000 + '007,x,0.5,"1,234.5"\n')
    assert len(result.table) == 200_001
    last = {name: values[-2:] for name, values in result.columns.items()}
    assert last == {"a": ["7", "007"], "b": ["1.50", "x"], "c": [7, 0.5], "d": [1.234, 1234.5]}
