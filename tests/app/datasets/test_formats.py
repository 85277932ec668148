"""One table, saved in every way, is read as the same table."""

import gzip
import json
import math
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from olserve_core.errors import InputError
from tests.app.datasets.saving import parquet, workbook

TABLE = {
    "area": [30.5, 45, 1050.25],
    "zone": ["Liège, €", 'say "b"', "c"],
    "day": ["2024-03-25", "2024-03-04", "2023-12-01"],
    "lift": [True, False, None],
}
FRAME = pd.DataFrame(TABLE)
CSV = FRAME.to_csv(index=False, lineterminator="\n")
LINES = CSV.splitlines(keepends=True)
EUROPEAN = FRAME.to_csv(index=False, sep=";", decimal=",", lineterminator="\n")
ROWS = [list(TABLE), *map(list, zip(*TABLE.values()))]
RECORDS = [dict(zip(TABLE, row)) for row in ROWS[1:]]


SAVED = {
    "plain": CSV,
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "pipes": FRAME.to_csv(index=False, sep="|"),
    "decimal commas": EUROPEAN,
    "all quoted": FRAME.to_csv(index=False, quoting=1),
    "crlf": CSV.replace("\n", "\r\n"),
    "cr": CSV.replace("\n", "\r"),
    "mixed line ends": CSV.replace("\n", "\r\n", 2),
    "no last line end": CSV.rstrip(),
    "bom": CSV.encode("utf-8-sig"),
    "utf-16": CSV.encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CSV).encode("utf-16-be"),
    "cp1252": EUROPEAN.encode("cp1252"),
    "decomposed accents": CSV.replace("è", "e\u0300"),
    "sep line": "sep=;\r\n" + EUROPEAN,
    "title": "Flats for sale\n" + CSV,
    "title with commas": "Flats, June, 2024\n\n" + EUROPEAN,
    "title with as many commas as the header": "Flats, Liège, June, 2024\n" + CSV,
    "title with as many commas as a row": "Flats, Liège, June\n" + EUROPEAN,
    "spaces": FRAME.to_csv(index=False, sep=" ", na_rep="NA"),
    "padded title": "Flats;;;\nExported;2024-06-01;;\n;;;\n" + EUROPEAN,
    "empty rows": "\n" + "".join(LINES[:2]) + "\n   \n,,,\n , , , \n" + "".join(LINES[2:]) + ",,\n\n",
    "padded": FRAME.to_csv(index=False, sep="|", quoting=2).replace("|", ", "),
    "empty last column": CSV.replace("\n", ",\n"),
    "delimiter after the header only": CSV.replace("\n", ",\n", 1),
    "delimiter after the rows only": LINES[0] + "".join(LINES[1:]).replace("\n", ",\n"),
    "total row": CSV + "1125.75,Total,,\n",
    "spelled": (
        'area,zone,day,lift\n$30.50,"Liège, €",25/03/2024,yes\n'
        '$45,"say ""b""",04/03/2024,No\n"$1,050.25",c,1/12/2023,N/A\n'
    ),
    "gzip": gzip.compress(CSV.encode()),
    "json": json.dumps(RECORDS, indent=2),
    "json lines": "\n".join(map(json.dumps, RECORDS)),
    "json of text": json.dumps([{key: str(value) for key, value in row.items()} for row in RECORDS]),
    "gzipped utf-16 json": gzip.compress(json.dumps(RECORDS).encode("utf-16")),
    "parquet": parquet(TABLE),
    "typed parquet": parquet(
        TABLE
        | {
            "area": [Decimal("30.50"), Decimal("45.00"), Decimal("1050.25")],
            "zone": pa.array(TABLE["zone"]).dictionary_encode(),
            "day": pa.array(map(datetime.fromisoformat, TABLE["day"]), pa.timestamp("ns", "UTC")),
        }
    ),
    "gzipped parquet of text": gzip.compress(parquet(TABLE | {"area": ["$30.5", "45", "$1,050.25"]})),
    "xlsx": workbook(flats=ROWS),
    "xlsx with a cover and a title": workbook(
        cover=[["Flats"], ["by the sea"]],
        flats=[[], ["Flats"], [], ROWS[0], ["$30.50", ROWS[1][1], date(2024, 3, 25), "t"], [], *ROWS[2:]],
    ),
}


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_same_table(read, way):
    result = read(SAVED[way])
    assert result.columns == TABLE
    assert list(result.types.values()) == ["number", "text", "date", "boolean"]


@pytest.mark.parametrize("text", ["price\na,1\nb,2\nc,3\n", 'name\tn\n"big\t1\nmid\t2\nsmall"\t3\n'])
def test_rows_are_not_lost_to_a_short_header_or_stray_quotes(read, text):
    with pytest.raises(InputError, match=r"[Ll]ine 2"):
        read(text)


def test_what_is_left_out_is_reported(read):
    assert "Flats for sale" in read(SAVED["title"]).warnings["title_skipped"]
    assert "blank_rows" in read(SAVED["empty rows"]).warnings
    assert "total_skipped" in read(SAVED["total row"]).warnings
    assert read(CSV).warnings == {}


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("a,b\nNA,NA\n1,2\n", {"a": [None, 1], "b": [None, 2]}),
        ("brand,price\nEsso,1\nBP,2\nTotal,4\n", {"brand": ["Esso", "BP", "Total"], "price": [1, 2, 4]}),
        (",price\n\na,1\nb,2\n", {"column_1": ["a", "b"], "price": [1, 2]}),
        (
            "id,,price\na,b,ask\nd,e,sold\n",
            {"id": ["a", "d"], "column_2": ["b", "e"], "price": ["ask", "sold"]},
        ),
        ("Prices,,\nid,2023,2024\na,1,2\n", {"id": ["a"], "2023": [1], "2024": [2]}),
        ('n , zone\n30 , "a, b" \n40 , "c"\n', {"n": [30, 40], "zone": ["a, b", "c"]}),
        ("n, zone\n" + "1, a\n" * 50 + '2, "b"\n', {"n": [1] * 50 + [2], "zone": ["a"] * 50 + ["b"]}),
        (
            "name,beds,price\nA,1,50\nB,2,90\nSuma Lodge,3,120\n",
            {"name": ["A", "B", "Suma Lodge"], "beds": [1, 2, 3], "price": [50, 90, 120]},
        ),
        (",a\nx,y\nz,w\n", {"column_1": ["x", "z"], "a": ["y", "w"]}),
        ("a,,c\n1,x,y\n2,z,w\n", {"a": [1, 2], "column_2": ["x", "z"], "c": ["y", "w"]}),
        ("a,a,a_2, a \n1,2,3,4\n", {"a": [1], "a_3": [2], "a_2": [3], "a_4": [4]}),
        ("Sales\nregion,2023,2024\nx,1,2\n", {"region": ["x"], "2023": [1], "2024": [2]}),
        ('a,b\n"two\nlines",5" nail\n', {"a": ["two\nlines"], "b": ['5" nail']}),
        ("a,b\nx;y,1\nz;w,2\n", {"a": ["x;y", "z;w"], "b": [1, 2]}),
        ("a, b\nx,y\nz,w\n", {"a": ["x", "z"], "b": ["y", "w"]}),
        ('[{"a": 1}, {}]', {"a": [1, None]}),
        ("price\n1\n2\n", {"price": [1, 2]}),
    ],
)
def test_rows_and_names_are_kept(read, text, columns):
    assert read(text).columns == columns


@pytest.mark.parametrize(
    "text",
    [
        '"zone name" "price"\n"a, b" 1.5\n"c, d" NA\n',
        '  "zone name"  price  spare\n  "a, b"   1.5  1 \n  "c, d"    NA 22\n',
        '"zone name" , "price"\r"a, b" , 1.5\r"c, d" , ""\r',
    ],
)
def test_spaces_may_separate_or_pad_quoted_cells(read, text):
    assert read(text).columns.items() >= {"zone name": ["a, b", "c, d"], "price": [1.5, None]}.items()


def test_a_padded_header_is_no_title_to_a_first_row_of_quoted_text(read):
    result = read('name, city, price\n"Bob", "Paris", ""\n"Al", "Rome", 12\n"Cy", "Oslo", 13\n')
    assert result.columns["price"] == [None, 12, 13]


def test_a_padded_file_may_have_delimiters_and_line_breaks_in_a_cell(read):
    assert read('id, note\n1, "one\ntwo, three"\n2, x\n').columns["note"] == ["one\ntwo, three", "x"]


def test_columns_that_are_lined_up_may_grow_wider(read):
    assert read("x  y  z\n" + "1  2  3\n" * 50 + '10 "" 3\n').columns["x"] == [1] * 50 + [10]


def test_a_missing_header_is_pointed_out(read):
    assert "header_looks_like_data" in read("1,2\n3,4\n").warnings


def test_overrides_choose_the_delimiter_encoding_and_sheet(read):
    assert read("a b\n1 2\n", delimiter=" ").columns == {"a": [1], "b": [2]}
    assert read("city\nŁódź\n".encode("cp1250"), encoding="cp1250").columns == {"city": ["Łódź"]}
    book = workbook(flats=ROWS, other=[["x"], [1]])
    assert read(book, sheet="other").columns == {"x": [1]}
    assert "other" in read(book).warnings["other_sheets"]


def test_typed_formats_keep_ids_and_lists(read):
    ids, lists = [900000000000000001, None, 7], [["Wifi", "TV"], [], None]
    expected = {"id": ["900000000000000001", None, "7"], "has": ['["Wifi", "TV"]', "[]", None]}
    assert read(parquet({"id": ids, "has": lists})).columns == expected
    result = read(json.dumps([{"id": id, "has": has} for id, has in zip(ids, lists)]))
    assert result.columns == expected
    assert result.readings["has"].spelling.lists


def test_a_json_key_may_first_appear_late(read):
    result = read(json.dumps([{"a": 1}] * 60_000 + [{"b": "x", "a": float("nan")}]))
    assert len(result.table) == 60_001
    assert (result.columns["a"][-2:], result.columns["b"][-2:]) == ([1, None], [None, "x"])


@pytest.mark.parametrize("layout", ["array", "indented", "lines"])
def test_long_json_is_read_whole_whatever_its_cells_hold(read, layout):
    notes = ["}, {", "}\n{", [{"a": 1}, {"b": 2}], "é"]
    records = [{"n": i if i % 9000 else math.nan, "note": notes[i % 4]} for i in range(1, 20_001)]
    text = json.dumps(records, indent=1 if layout == "indented" else None)
    table = read("\n".join(map(json.dumps, records)) if layout == "lines" else text).table
    np.testing.assert_array_equal(table["n"], [record["n"] for record in records])
    assert table["note"].to_pylist() == ["}\n{", '[{"a": 1}, {"b": 2}]', "é", "}, {"] * 5000


def test_a_true_number_is_never_read_with_a_thousands_point(read):
    result = read(json.dumps([{"a": 1.234, "b": "1,5"}, {"a": "2", "b": "2,5"}]))
    assert result.columns == {"a": [1.234, 2], "b": [1.5, 2.5]}


def test_a_spreadsheet_error_is_a_stray_cell(read):
    result = read(workbook(flats=[["a", "b"], [1, 1], [2, 2], ["#DIV/0!", 3]]))
    assert "row 3 ('#DIV/0!')" in result.readings["a"].refusal


def test_a_row_longer_than_a_block_is_read(read):
    result = read("a,b\n" + "1,x\n" * 300_000 + f"2,{'y' * 3_000_000}\n3,z\n")
    assert len(result.table) == 300_002
    assert result.columns["a"][-3:] == [1, 2, 3]


@pytest.mark.parametrize("shift", range(4))
def test_a_block_may_end_inside_a_character(read, shift):
    levels = read("a,b\n" + "1" * shift + "1,😀😀😀😀😀😀😀😀\n" * 70_000).table["b"].chunk(0).dictionary
    assert levels.to_pylist() == ["😀" * 8]


def test_the_only_accent_may_come_late(read):
    assert read(("a,b\n" + "1,x\n" * 100_000 + "2,é\n").encode("cp1252")).columns["b"][-1] == "é"
