"""Matching sent text to training's, whatever its case, spacing and kind of dash."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from functools import cached_property

from olserve_core.design import Input
from olserve_core.design.text import answer, compared_texts, items_of

_DASHES = re.compile("[\u2010-\u2015\u2212\u2e3a\u2e3b]")
_BETWEEN_DIGITS = re.compile(r"(?<=\d)\s+(?=\d)")
_LONGEST_MATCHED = 1000


def loosely(text: str) -> str:
    """What spellings of one level share. A space between digits counts: `1 1/2` is not `11/2`."""
    if not text.isascii():
        text = _DASHES.sub("-", unicodedata.normalize("NFKC", text))
    if text.isalnum():
        return text.casefold()
    return "".join(_BETWEEN_DIGITS.sub("\0", text).casefold().split())


class Vocabulary:
    """Its index is made when a text first fails to match exactly."""

    def __init__(self, texts: Collection[str]) -> None:
        self.texts = texts

    def match(self, text: str) -> str:
        """The known text that this is, or else the only one that it is like, or else itself."""
        if text in self.texts or len(text) > _LONGEST_MATCHED:
            return text
        return self._by_loose_form.get(loosely(text)) or text

    @cached_property
    def _by_loose_form(self) -> dict[str, str | None]:
        found: dict[str, str | None] = {}
        for text in self.texts:
            form = loosely(text)
            found[text if form == text else form] = None if form in found else text  # one string, not two
        return found


class TextTests:
    """Answers a column's tests, once its value or its items are spelled as in training."""

    def __init__(self, known: Input, tests: Sequence[tuple[str, str]]) -> None:
        self.tests = tests
        compared = compared_texts(tests)
        flagged = [argument for test, argument in tests if test == "has"]
        self._values = Vocabulary({*compared, *(known.levels or known.census.values)}) if compared else None
        self._known_items = frozenset((*flagged, *(known.census.items or ())))
        self._items = Vocabulary(self._known_items) if flagged else None
        self._knows_all_items = known.census.items is not None

    def __call__(self, text: str) -> tuple[list[float], Sequence[str]]:
        """The answers, and the items that are unseen."""
        if self._values:
            text = self._values.match(text)
        if not self._items:
            return answer(text, self.tests), ()
        items = items_of(text)
        if items <= self._known_items:
            return answer(text, self.tests, items), ()
        others = items - self._known_items
        matched = set(map(self._items.match, others))
        unseen = sorted(matched - self._known_items) if self._knows_all_items else ()
        return answer(text, self.tests, items - others | matched), unseen
