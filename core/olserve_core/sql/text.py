"""A text column in SQL: its levels, and the questions that `design/text.py` asks of a cell."""

import json
from functools import cached_property
from itertools import product

import numpy as np

from olserve_core.design import Input
from olserve_core.design.text import answer, compared_texts
from olserve_core.spellings.words import MISSING
from olserve_core.sql.cases import Cases, Key
from olserve_core.sql.dialects import Dialect
from olserve_core.sql.expressions import Field, Sql, sql

_SEPARATOR = "\u241f"
_LETTERS = "0-9A-Za-zª²³µ¹º¼-¾À-ÖØ-öø-ˁͰ-\u1ffc\u3041-\ud7a3"
"""Explicit, since engines and locales disagree on what is alphanumeric."""


class Text:
    def __init__(self, name: str, known: Input, dialect: Dialect) -> None:
        self._cell = sql(dialect.text, Field(name))
        self._known = known
        self._dialect = dialect
        self._missing = {"", *known.spelling.na, *(() if known.spelling.keep_na else MISSING)}

    def levels(self) -> Cases:
        numbers = {level: float(number) for number, level in enumerate(self._known.levels or ())}
        return self._cases(numbers, len(numbers))

    def test(self, test: str, argument: str) -> Cases | Sql:
        tests = [(test, argument)]
        if test in ("present", "==", "!=", "in"):
            named = {text: answer(text, tests)[0] for text in compared_texts(tests)}
            return self._cases(named, test == "!=")
        if test == "n_items":
            return sql(self._dialect.real, sql(self._dialect.n_pieces, self._items, _SEPARATOR) - 1.0)
        if test == "has":
            holds = self._has(argument)
        elif test == "has_word":
            holds = self._has_word(argument)
        else:
            holds = sql(f"({{0}} {test} {{1}})", self._given, argument)
        return sql(self._dialect.real, sql("(CASE {0} WHEN TRUE THEN 1e0 WHEN FALSE THEN 0e0 END)", holds))

    def _cases(self, values: dict[str, float], otherwise: float) -> Cases:
        values = dict.fromkeys(self._missing, np.nan) | values
        labels = sorted(values)
        return Cases(Key(self._cell, labels), np.array([*map(values.get, labels), otherwise, np.nan], float))

    @cached_property
    def _given(self) -> Sql:
        words = ", ".join(f"{{{at + 1}}}" for at in range(len(self._missing)))
        return sql(f"(CASE WHEN {{0}} NOT IN ({words}) THEN {{0}} END)", self._cell, *sorted(self._missing))

    @cached_property
    def _items(self) -> Sql:
        """The list's items, each between two separators. Those of a JSON list keep their escapes."""
        inner = sql("trim({0}, {1})", self._given, "[]{} ")
        quoted = sql("substr({0}, 2, length({0}) - 2)", inner)
        for between in ('", "', '","', "', '", "','", "\", '", "', \""):
            quoted = _replaced(quoted, between, _SEPARATOR)
        delimiter = sql(
            "(CASE WHEN {0} <= {1} AND {0} <= {2} THEN ',' WHEN {1} <= {2} THEN ';' ELSE '|' END)",
            *(sql("length({0})", _replaced(inner, each, "")) for each in ",;|"),
        )
        plain = sql("replace({0}, {1}, {2})", inner, delimiter, _SEPARATOR)
        for edge in (f"{_SEPARATOR} ", f" {_SEPARATOR}", f'{_SEPARATOR}"', f'"{_SEPARATOR}'):
            plain = _replaced(plain, edge, _SEPARATOR)
        template = "({3} || CASE WHEN substr({0}, 1, 2) IN ({4}, {5}) THEN {1} ELSE {2} END || {3})"
        plain = sql("trim({0}, {1})", plain, '"')
        return sql(template, self._cell, quoted, plain, _SEPARATOR, '["', "['")

    def _has(self, item: str) -> Sql:
        forms = dict.fromkeys([item, *(json.dumps(item, ensure_ascii=each)[1:-1] for each in (True, False))])
        found = [sql(self._dialect.position, self._items, _SEPARATOR + form + _SEPARATOR) for form in forms]
        if set(item) & set(",;|"):  # it is quoted, in a list whose other items may not be
            found.append(sql(self._dialect.position, self._given, f'"{item}"'))
        return _any([sql("({0} > 0)", each) for each in found])

    def _has_word(self, word: str) -> Sql:
        """A pattern of character classes alone means the same to GLOB and to a regular expression."""
        cased = "".join(f"[{letter}{letter.upper() if len(letter.upper()) == 1 else ''}]" for letter in word)
        edge = [f"[^{_LETTERS}]"]
        # Between digits, a point or a comma is part of a word.
        before = [f"[^{_LETTERS}.,]", "[^0-9][.,]"] if word[0].isdigit() else edge
        after = [f"[^{_LETTERS}.,]", "[.,][^0-9]"] if word[-1].isdigit() else edge
        padded = sql("('  ' || {0} || '  ')", self._given)
        return _any([sql(self._dialect.matches, padded, a + cased + b) for a, b in product(before, after)])


def _replaced(text: Sql, old: str, new: str) -> Sql:
    return sql("replace({0}, {1}, {2})", text, old, new)


def _any(conditions: list[Sql]) -> Sql:
    return sql(f"({' OR '.join(f'{{{at}}}' for at in range(len(conditions)))})", *conditions)
