"""What calamine does not tell of a workbook: whether it is safe to load, and whether its formulas were run.

Calamine allocates the whole rectangle that a sheet's cells span, and whatever a damaged xls file
asks for. It aborts the process if it cannot.
"""

import re
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree

import pyarrow as pa
import pyarrow.compute as pc

from olserve.datasets.reading.source import Limits

_FORMULA = re.compile(
    rb'<c r="(?P<cell>\w+)"(?P<style>[^<>]*)>\s*<f\b[^<>]*(?:/>|>[^<>]*</f>)'
    rb"\s*(?:<v>(?P<value>[^<]*)|<v ?/>|</c>)"
)
_TRIAL = """
import resource, sys, python_calamine
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_DATA, (int(sys.argv[2]),) * 2)
try:
    book = python_calamine.CalamineWorkbook.from_filelike(open(sys.argv[1], "rb"))
    for name in book.sheet_names:
        book.get_sheet_by_name(name, load_merged_cells=False)
except python_calamine.CalamineError:
    pass
"""


@dataclass
class Survey:
    has_merged_cells: bool = False
    unsaved: dict[str, str] = field(default_factory=dict)
    """The sheets whose formulas have no values, each with such a cell."""


def survey(path: Path, format: str, limits: Limits) -> Survey:
    if format == "xls":
        _load_in_a_child(path, limits)
        return Survey(has_merged_cells=True)
    found = Survey()
    n_letters = n_digits = 1
    with zipfile.ZipFile(path) as archive:
        limits.check_bytes(sum(member.file_size for member in archive.infolist()))
        is_xml = "xl/workbook.xml" in archive.namelist()
        awaits_calculation = is_xml and b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
        for member in archive.namelist():
            values: dict[str, bytes] = {}
            for block in _blocks(archive, member):
                found.has_merged_cells |= _has(block, "mergeCell ")
                while n_letters < 4 and _has(block, f'r="[A-Z]{{{n_letters + 1},}}[0-9]'):
                    n_letters += 1
                while n_digits < 9 and _has(block, f'r="[A-Z]+[0-9]{{{n_digits + 1}}}'):
                    n_digits += 1
                for formula in _FORMULA.finditer(block) if _has(block, "<f[ >]") else ():
                    values.setdefault(_kind_of_result(formula), formula["cell"])
            # Some programs save 0 for every formula, and ask the next one to calculate.
            zero = values.get("zero") if awaits_calculation and "value" not in values else None
            if cell := values.get("none") or zero:
                found.unsaved[_sheet_name(archive, member)] = cell.decode()
    n_columns = sum(26**n for n in range(1, n_letters + 1))
    if not is_xml or 8 * n_columns * 10**n_digits > limits.max_bytes:
        _load_in_a_child(path, limits)
    return found


def _blocks(archive: zipfile.ZipFile, member: str) -> Iterator[bytes]:
    """They overlap, so that no tag is cut. Reading to the end also verifies the declared size."""
    block = b""
    with archive.open(member) as content:
        while more := content.read(2**19):
            yield (block := block[-256:] + more)


def _has(block: bytes, pattern: str) -> bool:
    """Arrow's search is many times as fast as Python's."""
    return pc.match_substring_regex(pa.scalar(block), pattern).as_py()


def _kind_of_result(formula: re.Match[bytes]) -> str:
    if formula["value"] == b"0":
        return "zero"
    is_cut = formula.end() == len(formula.string)
    return "value" if formula["value"] or b't="str"' in formula["style"] or is_cut else "none"


def _sheet_name(archive: zipfile.ZipFile, member: str) -> str:
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    ids = {
        link.get("Id") for link in links if link.get("Target", "").endswith("/" + PurePosixPath(member).name)
    }
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    return next((sheet.get("name", "") for sheet in sheets if ids & set(sheet.attrib.values())), "")


def _load_in_a_child(path: Path, limits: Limits) -> None:
    room = 4 * limits.max_bytes + 2**27  # a cell takes 32 bytes, and counts as 8
    child = subprocess.run([sys.executable, "-c", _TRIAL, path, str(room)], capture_output=True)
    if child.returncode < 0:
        limits.check_bytes(room)
    if child.returncode:
        raise ValueError("Calamine failed.")
