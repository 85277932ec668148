"""Questions that a formula can ask of a text cell without knowing the column's levels."""

import csv
import json
import operator
import re
from collections.abc import Callable, Sequence
from functools import lru_cache

import msgspec

_LONGEST_LIST = 1 << 17
"""The least that the csv module takes."""
_NOTHING = frozenset[str]()
_WORD = re.compile(r"(?:[^\W_]|(?<=\d)[.,](?=\d))+")
_json_list = msgspec.json.Decoder(list[str | int | float | bool | None])


@lru_cache(64)
def _listed(argument: str) -> frozenset[str]:
    return frozenset(json.loads(argument))


_COMPARISONS: dict[str, Callable[[str, str], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "in": lambda text, listed: text in _listed(listed),
}


def items_of(text: str) -> frozenset[str]:
    """The members of a list written as `["a", "b"]`, `['a', 'b']`, `{a,"b c"}`, `a, b`, `a; b` or `a|b`."""
    try:
        return frozenset(map(str, _json_list.decode(text)))
    except msgspec.DecodeError:
        inner = " ".join(text.strip("[]{} ").splitlines())[:_LONGEST_LIST]
    mark = "'" if inner.startswith("'") else '"'
    items = next(
        csv.reader([inner], delimiter=max(",;|", key=inner.count), quotechar=mark, skipinitialspace=True)
    )
    return frozenset(item.strip() for item in items) - {""}


def words_in(text: str) -> frozenset[str]:
    """The runs of letters and digits, in lower case. A decimal such as 1.6 is one word."""
    return frozenset(_WORD.findall(text.lower()))


def compared_texts(tests: Sequence[tuple[str, str]]) -> list[str]:
    """Those that the tests ask a cell to equal, or not to."""
    listed = (text for test, argument in tests if test == "in" for text in sorted(_listed(argument)))
    return [*(argument for test, argument in tests if test in ("==", "!=")), *listed]


def answer(text: str, tests: Sequence[tuple[str, str]], items: frozenset[str] | None = None) -> list[float]:
    """Each `(test, argument)` applied to a cell that is not missing. Its `items` may be known already."""
    kinds, words = dict(tests), _NOTHING
    if items is None:
        items = items_of(text) if "has" in kinds or "n_items" in kinds else _NOTHING
    if "has_word" in kinds:
        words = words_in(text)
    return [
        argument in items if test == "has"
        else argument in words if test == "has_word"
        else len(items) if test == "n_items"
        else 0.0 if test == "present"
        else _COMPARISONS[test](text, argument)
        for test, argument in tests
    ]  # fmt: skip
