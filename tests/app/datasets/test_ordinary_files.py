"""Files as other programs save them give the plain table, or a message that says what they are."""

import bz2
import csv
import gzip
import io
import json
import lzma
import random
import zipfile
from compression import zstd
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

from olserve.datasets.reading import blocks, records
from olserve.errors import TooLarge
from olserve_core.errors import InputError
from tests.app.datasets.saving import COLUMNS, CSV, FLATS, PLAIN_FIT, ROWS, arrow, parquet, workbook, zipped

RECORDS = FLATS.to_dict("records")
POINT = bytes.fromhex("0101000000000000000000f03f0000000000000040")
GROUPS = ["Home", None, None, "Sale", None]
XLS = Path(__file__).with_name("flats.xls").read_bytes()


def as_r_writes(delimiter, quoting=csv.QUOTE_NONNUMERIC):
    rows = [ROWS[0], *([str(number), *row] for number, row in enumerate(ROWS[1:], 1))]
    csv.writer(text := io.StringIO(), delimiter=delimiter, quoting=quoting).writerows(rows)
    return text.getvalue()


SAVED = {
    "delta-encoded text": parquet(
        COLUMNS, use_dictionary=False, column_encoding={"zone": "DELTA_BYTE_ARRAY"}
    ),
    "geometry": parquet(COLUMNS | {"geometry": [POINT] * 8}),
    "far time in a struct": parquet(
        COLUMNS | {"s": pa.array([{"t": 2**62}] * 8, pa.struct({"t": pa.timestamp("us")}))}
    ),
    "far time in a list": parquet(COLUMNS | {"s": pa.array([[2**62]] * 8, pa.list_(pa.timestamp("us")))}),
    "zip": zipped({"data/flats.csv": CSV, "__MACOSX/data/._flats.csv": "x", "README.txt": "Flats"}),
    "zip of a workbook": zipped({"flats.xlsx": workbook(flats=ROWS)}),
    "bz2": bz2.compress(CSV.encode()),
    "xz": lzma.compress(CSV.encode()),
    "zstd": zstd.compress(CSV.encode()),
    "xls": XLS,
    "arrow file": arrow(COLUMNS, compression="lz4"),
    "arrow stream": arrow(COLUMNS, pa.ipc.new_stream),
    "write.table": as_r_writes(" "),
    "write.table with commas": as_r_writes(","),
    "write.table with tabs and no quotes": as_r_writes("\t", csv.QUOTE_MINIMAL),
    "printed by R": FLATS.to_string(),
    "comments": "# Flats, by zone; 2024\n#\n# a,b,c,d,e\n" + CSV,
    "many comments": "# 1,2\n" * 100 + CSV,
    "source": CSV + "Source: agency\n",
    "padded notes": CSV + ",,,,\nPrices are per night,,,,\n* estimated,,,,\n",
    "notes with commas": CSV + "\nSource: agency, June 2024\n(8 rows)",
    "notes in a sheet": workbook(flats=[*ROWS, [], ["Source: agency"]]),
    "groups over names": workbook(["A1:C1", "D1:E1"], flats=[GROUPS, *ROWS]),
    "groups that repeat": "Home,Home,Home,Sale,Sale\n" + CSV,
    "names merged down": workbook(
        ["A1:C1", "D1:D2", "E1:E2"], flats=[[*GROUPS[:3], "price", "days"], ROWS[0][:3], *ROWS[1:]]
    ),
    "units under names": workbook(flats=[ROWS[0], ["m²", "count", None, "(EUR)", "days"], *ROWS[1:]]),
    "wrapped": json.dumps({"count": 8, "next": None, "data": RECORDS}),
    "wrapped twice, with NaN": json.dumps({"took": float("nan"), "result": {"records": RECORDS}}),
    "lists": json.dumps(COLUMNS),
    **{f"pandas {way}": FLATS.to_json(orient=way) for way in ("columns", "index", "split", "table")},
}


@pytest.mark.parametrize("way", SAVED)
def test_an_ordinary_file_gives_the_plain_table(read, way):
    assert read(SAVED[way]).columns.items() >= COLUMNS.items()


@pytest.mark.parametrize("content", [SAVED["write.table"], FLATS.to_csv(), FLATS.to_json(orient="index")])
def test_row_names_are_no_predictor(fit, content):
    assert fit(content, "price ~ . - beds - zone - days") == pytest.approx(PLAIN_FIT)


def test_duckdb_s_parquet_is_read(read, tmp_path):
    duckdb = pytest.importorskip("duckdb")
    rows = "select 'flat ' || range as name, to_hours(36 * range) stay, interval 1 year lease from range(3)"
    duckdb.sql(f"copy ({rows}) to '{tmp_path}/duck' (format parquet, parquet_version v2)")
    assert read((tmp_path / "duck").read_bytes()).columns == {
        "name": ["flat 0", "flat 1", "flat 2"],
        "stay": [0, 1.5, 3],
        "lease": [365.25] * 3,
    }


def stata(version):
    FLATS.to_stata(buffer := io.BytesIO(), version=version)
    return buffer.getvalue()


def with_zeros_for_formulas(book):
    with zipfile.ZipFile(io.BytesIO(book)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    return zipped(
        {n: m.replace(b"<v />", b"<v>0</v>").replace(b"<v></v>", b"<v>0</v>") for n, m in members.items()}
    )


FORMULAS = workbook(flats=[["area", "price"], [30, "=A2*2"], [45, "=A3*2"]])
NAMED = {
    "Stata 114": (stata(114), "Stata"),
    "Stata 118": (stata(118), "Stata"),
    "SPSS": (b"$FL2@(#) SPSS DATA FILE" + bytes(200), "SPSS"),
    "SAS": (bytes(12) + bytes.fromhex("c2ea8160b31411cfbd92080009c7318c181f1011") + bytes(200), "SAS"),
    "RDS": (gzip.compress(b"X\n\0\0\0\3\0\4\2\2\0\3\5\0"), "RDS"),
    "SQLite": (b"SQLite format 3\0" + bytes(200), "SQLite"),
    "UTF-16": (CSV.encode("utf-16-be"), "encoding=utf-16-be"),
    "HTML page": ("<!DOCTYPE html>\n<html>\n<body>Not found, sorry</body>\n</html>\n", "HTML"),
    "HTML table": (FLATS.to_html(), "HTML"),
    "XML": (FLATS.to_xml(parser="etree"), "XML"),
    "XML with no declaration": (FLATS.to_xml(parser="etree", xml_declaration=False), "XML"),
    "formulas": (FORMULAS, "formulas with no saved values, as in cell B2"),
    "formulas saved as zeros": (with_zeros_for_formulas(FORMULAS), "formulas with no saved values"),
    "zip of two": (zipped({"a.csv": CSV, "b.csv": CSV}), "a.csv, b.csv"),
    "two tables in JSON": (json.dumps({"flats": RECORDS, "houses": RECORDS}), "flats, houses"),
    "cut zstd": (SAVED["zstd"][:-9], "zstd file is cut off"),
    "cut xls": (XLS[:2000], "not a whole xls"),
    "cut arrow": (SAVED["arrow file"][:-30], "Arrow file is cut off"),
    "cut in a row of text": ("city,price\nOslo,1\nRome,2\nNew Yo", "Line 4 has 1 cell"),
}


@pytest.mark.parametrize("kind", NAMED)
def test_what_is_no_table_is_named(read, kind):
    content, name = NAMED[kind]
    with pytest.raises(InputError, match=name):
        read(content)


def test_formulas_on_another_sheet_do_no_harm(read):
    assert read(workbook(flats=ROWS, sums=[["all"], ["=1+1"]])).columns == COLUMNS


@pytest.mark.parametrize(
    "content", [arrow({"a": [b"x" * 10**6] * 3}, compression="zstd"), zipped({"a": CSV * 20_000})]
)
def test_what_would_unpack_past_the_limit_is_refused(read, content):
    with pytest.raises(TooLarge):
        read(content, max_bytes=10**6)


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ('a,b\n"say \\"b\\", ok",1\n"5\\"",2\n', {"a": ['say "b", ok', '5"'], "b": [1, 2]}),
        ('"a" "b"\n"1" "5\\"" 1\n"2" "x\ny\\"" 2\n', {"column_1": [1, 2], "a": ['5"', 'x\ny"'], "b": [1, 2]}),
        ('a,b\n"C:\\dir\\",1\n"D:\\",2\n', {"a": ["C:\\dir\\", "D:\\"], "b": [1, 2]}),
        ("#,zone\n1,a\n2,b\n", {"#": [1, 2], "zone": ["a", "b"]}),
        ("<TICKER>,<CLOSE>\nA,1\n", {"<TICKER>": ["A"], "<CLOSE>": [1]}),
        ("a,b\0c\n1,2\n", {"a": [1], "bc": [2]}),
        (
            "*,^a$\n1.5,2.5\n" + "1.5,2.5\n" * 50 + "None,1\n",
            {"*": [1.5] * 51 + [None], "^a$": [2.5] * 51 + [1]},
        ),
        ('{"*": 1, "^a$": "x"}\n{"*": 2, "^a$": "y"}\n', {"*": [1, 2], "^a$": ["x", "y"]}),
        ("a,b\nx^2,1\n", {"a": ["x^2"], "b": [1]}),
        ('a,b\n1,"x\nSource: agency"\n', {"a": [1], "b": ["x\nSource: agency"]}),
        ("a,b\nOld Mill,1\nRed Barn,\n", {"a": ["Old Mill", "Red Barn"], "b": [1, None]}),
        ('[{"home": {"area": 30}, "p": 1}, {"home": null, "p": 2}]', {"home.area": [30, None], "p": [1, 2]}),
        (parquet({"home": [{"area": 30}, None]}), {"home.area": [30, None]}),
        ('{"home": {"area": 30}, "p": 1}', {"home.area": [30], "p": [1]}),
        ("2023 sales,,2024 sales,\nn,eur,n,eur\n1,2,3,4\n1,2,3,4\n", None),
    ],
)
def test_rows_and_names_are_kept(read, content, columns):
    grouped = {
        "2023 sales.n": [1, 1],
        "2023 sales.eur": [2, 2],
        "2024 sales.n": [3, 3],
        "2024 sales.eur": [4, 4],
    }
    assert read(content).columns == (columns or grouped)


@pytest.mark.parametrize(
    "content", ["x,y,z,u,v\n1,2\n" + CSV, workbook(flats=[[], [*"xyzuv"], *ROWS]), "a\nb\n" + SAVED["lists"]]
)
def test_skip_leaves_out_lines(read, content):
    assert read(content, skip=2).columns == COLUMNS


def test_an_excluded_column_is_not_even_typed(read):
    assert read("a;b;c\n1,234;1;2,5x\n", exclude={"a", "c"}).columns == {"b": [1]}
    with pytest.raises(InputError, match="Did you mean 'price'"):
        read(CSV, exclude={"prize"})


@pytest.mark.parametrize("seed", range(30))
def test_blocks_of_csv_give_the_rows_that_were_written_or_name_the_short_one(read, monkeypatch, seed):
    monkeypatch.setattr(blocks, "_BLOCK_BYTES", 64)
    draws = random.Random(seed)
    words = ["w", "é", "a,b", 'say "b"', "two\nlines", "a;b", "x^", None]
    rows = [[i, i + 0.5, draws.choice(words), draws.choice(words)] for i in range(60)]
    dialect = {"delimiter": draws.choice(",;|"), "lineterminator": draws.choice(["\n", "\r\n", "\r"])}

    def saved(rows):
        csv.writer(text := io.StringIO(), **dialect).writerows([["n", "x", "a", "b"], *rows])
        return text.getvalue()

    assert list(map(list, zip(*read(saved(rows)).columns.values()))) == rows
    short = draws.randrange(5, 60)
    line = len(saved(rows[:short]).splitlines()) + 1
    with pytest.raises(InputError, match=f"Line {line} has 3 cell"):
        read(saved([*rows[:short], rows[short][:3], *rows[short + 1 :]]))


@pytest.mark.parametrize(
    "late",
    [{"new": 1}, {"s": 1.234}, {"s": ["a"]}, {"x": 2**53 + 1}, {"x": "?"}, {"s": {"a": 1}}],
)
def test_json_lines_are_read_as_an_array_is(read, monkeypatch, late):
    monkeypatch.setattr(records, "BLOCK_BYTES", 200)
    monkeypatch.setattr(records, "_BLOCK_BYTES", 300)
    rows = [{"x": i, "s": 'a: "b"' if i % 3 else None, "t": i > 4} for i in range(40)]
    rows[30] |= late
    from_lines = read("\n".join(map(json.dumps, rows))).columns
    assert from_lines == read(json.dumps(rows)).columns
    assert len(pd.DataFrame(from_lines)) == 40
