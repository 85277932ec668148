"""Broken and oversized files are refused with their cause."""

import gzip
import io
import json
import random
import zipfile

import openpyxl
import pytest

from olserve.errors import TooLarge
from olserve_core.errors import InputError, OlserveError
from tests.app.datasets.saving import parquet
from tests.app.datasets.test_formats import SAVED

MANY = "a,b\n" + "1,x\n" * 300_000
FAULTS = {
    "short row": ("a,b\n1,2\n3\n4,5\n", "Line 3 has 1 cell"),
    "long row": ("Title\n\na,b\n1,2\n3,4,5\n6,7\n", "Line 5 has 3 cell"),
    "row after a line break": ('a,b\n"x\ny",2\n3\n', "Line 4 has"),
    "late short row": (MANY + "2", "Line 300002 has"),
    "row names without a header cell": ("a,b\n1,x,3\n2,y,4\n", "Line 2 has 3 cell"),
    "cut inside quotes": ('a,b\n1,"x"\n2,"y', "Line 3 has a quoted cell"),
    "quote that swallows rows": ('a,b\n1,"x\n2,y\n3,z\n', "Line 2 has a quoted cell"),
    "two stray quotes": ('a,b\n1,"x\n2,y\n3,"z\n4,w\n', "Line 2 has a quoted cell"),
    "open quote in the header": ('a,"b\n1,2\n3,4\n', "Line 1 has a quoted cell"),
    "late short row, old Mac line ends": (MANY.replace("\n", "\r") + "2", "Line 300002 has"),
    "stray quote after a space": (
        "a,b,c\n1,x,2\n" + '2, "Sunny,1\n3,ok,5\n4,TV 32",2\n',
        "Line 3 .*takes in",
    ),
    "binary": (random.Random(0).randbytes(5000), "Line 1 .*binary"),
    "mixed encodings": (b"a,b\n1,\xc3\xa9\n" + b"1,x\n" * 100_000 + b"2,\xe9\n", "Line 100003 is not utf-8"),
    "empty": ("", "empty"),
    "header only": ("a,b\n", "no data rows"),
    "cut gzip": (gzip.compress(MANY.encode())[:-500], "gzip file is cut off .* line"),
    "cut parquet": (SAVED["parquet"][:-20], "Parquet file is cut off"),
    "cut xlsx": (SAVED["xlsx"][:-100], "not a whole xlsx"),
    "cut json": ('[\n{"a": 1},\n{"a": 2}', "line 3 .*cut off"),
    "bad json line": ('{"a": 1}\n{"a": }\n', "line 2"),
    "late bad json line": ('{"a": 1}\n' * 50_000 + '{"a": }\n{"a": 2}\n', "line 50001 "),
    "json under a comment": ('// flats\n{"a": 1, "b": 2}\n{"a": 3, "b": 4}\n', "line 1 of the JSON"),
    "json of uneven columns": ('{"a": [1, 2], "b": [3]}', "not records"),
    "json of lists": ("[[1, 2], [3, 4]]", "a record should start"),
    "deep json": ('{"a": ' * 100_000, "too deep"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_broken_file_is_refused_with_its_cause(read, fault):
    content, cause = FAULTS[fault]
    with pytest.raises(InputError, match=cause):
        read(content)


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"encoding": "klingon"}, "not an encoding"),
        ({"encoding": "zlib"}, "not an encoding"),
        ({"encoding": "ascii"}, "Line 2 is not ascii"),
        ({"delimiter": "||"}, "cannot be the delimiter"),
        ({"types": {"zoen": "text"}}, "Did you mean 'zone'"),
        ({"types": {"zone": "number"}}, "No cell of column 'zone' is a number"),
    ],
)
def test_a_wrong_override_is_refused(read, overrides, cause):
    with pytest.raises(InputError, match=cause):
        read(SAVED["plain"], **overrides)


def test_small_files_that_expand_past_the_limit_are_refused(read):
    with zipfile.ZipFile(book := io.BytesIO(SAVED["xlsx"]), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", " " * 2_000_000)
    sparse = openpyxl.Workbook()
    sparse.active["A1"] = sparse.active["ZZ1000000"] = 1
    sparse.save(corners := io.BytesIO())
    for content in (
        gzip.compress(MANY.encode()),
        book.getvalue(),
        corners.getvalue(),
        parquet({"a": [1] * 200_000}),
        json.dumps([{f"key{i}": 1} for i in range(1000)]),
    ):
        with pytest.raises(TooLarge, match="1,000,000 bytes"):
            read(content, max_bytes=1_000_000)


@pytest.mark.parametrize("way", ["plain", "json", "parquet", "xlsx"])
def test_too_many_columns_are_refused(read, way):
    with pytest.raises(TooLarge, match="4 columns"):
        read(SAVED[way], max_columns=3)


@pytest.mark.parametrize("way", ["spelled", "padded", "utf-16", "gzip", "json", "typed parquet", "xlsx"])
def test_a_damaged_file_is_read_or_refused_without_a_path(read, tmp_path, way):
    original = SAVED[way].encode() if isinstance(SAVED[way], str) else SAVED[way]
    draws = random.Random(0)
    for _ in range(40):
        damaged = bytearray(original)
        for _ in range(draws.randint(1, 3)):
            damaged[draws.randrange(len(damaged))] = draws.choice(b'\0\n\r",; {[\\09\x81\xff')
        try:
            assert len(read(bytes(damaged)).table) > 0
        except OlserveError as error:
            assert tmp_path.name not in error.message
