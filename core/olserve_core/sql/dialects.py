"""All that differs between the engines. Each `{0}` is an operand."""

from dataclasses import dataclass
from math import isinf, isnan
from typing import Literal

from olserve_core.errors import InputError

DialectName = Literal["postgres", "duckdb", "sqlite"]


@dataclass(frozen=True)
class Dialect:
    name: DialectName
    number: str
    days: str
    """Since 1970, of a date or a time."""
    text: str
    """Compared by code point, whatever the column's collation."""
    real: str
    """Makes floats of literals, where those are not floats already."""
    infinity: str
    position: str
    matches: str
    n_pieces: str
    """How many distinct texts lie between the separators `{1}`."""
    fence: str = ""
    """Keeps the planner from copying a subquery's expressions into each of their uses."""

    def literal(self, value: float | str) -> str:
        if isinstance(value, str):
            return self._string(value)
        if isnan(value):
            return "NULL"
        digits = self.infinity if isinf(value) else repr(abs(float(value)))
        digits += "" if isinf(value) or "e" in digits else "e0"
        return f"(-{digits})" if value < 0 else digits

    def _string(self, text: str) -> str:
        """In Postgres, `E` makes a backslash mean the same under every setting."""
        quoted = _storable(text).replace("'", "''")
        if self.name == "postgres" and "\\" in text:
            return f"E'{quoted.replace('\\', '\\\\')}'"
        return f"'{quoted}'"


def identifier(name: str) -> str:
    return f'"{_storable(name).replace('"', '""')}"'


def _storable(text: str) -> str:
    if "\0" in text:
        message = f"SQL cannot hold the NUL character in {text[:100]!r}. Correct the data, and fit again."
        raise InputError("not_exportable", message)
    return text


DIALECTS: dict[DialectName, Dialect] = {
    "postgres": Dialect(
        "postgres",
        number="NULLIF(CAST({0} AS float8), 'NaN')",
        days="(CAST(EXTRACT(EPOCH FROM CAST({0} AS timestamp)) AS float8) / 86400)",
        text='(trim(CAST({0} AS text)) COLLATE "C")',
        real="CAST({0} AS float8)",
        infinity="CAST('Infinity' AS float8)",
        position="strpos({0}, {1})",
        matches="({0} ~ {1})",
        n_pieces="(SELECT count(DISTINCT piece) FROM unnest(string_to_array({0}, {1})) AS piece)",
        fence=" OFFSET 0",
    ),
    "duckdb": Dialect(
        "duckdb",
        number="NULLIF(CAST({0} AS DOUBLE), 'NaN'::DOUBLE)",
        days="(epoch(CAST({0} AS TIMESTAMP)) / 86400)",
        text='(trim(CAST({0} AS VARCHAR)) COLLATE "C")',
        real="{0}",
        infinity="'Infinity'::DOUBLE",
        position="strpos({0}, {1})",
        matches="regexp_matches({0}, {1})",
        n_pieces="len(list_distinct(string_split({0}, {1})))",
    ),
    "sqlite": Dialect(
        "sqlite",
        # A bare cast would make 0 of any text, such as the '' of an imported CSV file.
        number="(CASE WHEN CAST({0} AS REAL) = {0} THEN CAST({0} AS REAL) END)",
        days="(round((julianday({0}) - 2440587.5) * 86400000) / 86400000)",
        text="trim(CAST({0} AS TEXT))",
        real="{0}",
        infinity="9e999",
        position="instr({0}, {1})",
        matches="({0} GLOB '*' || {1} || '*')",
        n_pieces="""(SELECT count(DISTINCT piece.value)
            FROM json_each('[' || replace(json_quote({0}), {1}, '","') || ']') AS piece)""",
        fence=" LIMIT -1 OFFSET 0",
    ),
}
