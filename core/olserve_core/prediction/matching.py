"""Matching sent text to training's, whatever its case, spacing and kind of dash."""

import re
import unicodedata
from array import array
from collections.abc import Collection, Sequence
from functools import cached_property, lru_cache

from olserve_core.design import Input
from olserve_core.design.text import answer, compared_texts, items_of, words_in

_DASHES = re.compile("[\u2010-\u2015\u2212\u2e3a\u2e3b]")
_BETWEEN_DIGITS = re.compile(r"(?<=\d)\s+(?=\d)")
_LONGEST_MATCHED = 1000
_MEMO_SIZE, _LONGEST_LEVEL = 512, 100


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
        self._item_places = {item: n for n, (test, item) in enumerate(tests) if test == "has"}
        self._word_places = {word: n for n, (test, word) in enumerate(tests) if test == "has_word"}
        self._other_places = [n for n, (test, _) in enumerate(tests) if test not in ("has", "has_word")]
        self._other_tests = [tests[n] for n in self._other_places]
        self._zeros = array("d", [0] * len(tests))
        self._recent = lru_cache(_MEMO_SIZE)(self._answers)

    def __call__(self, text: str) -> tuple[Sequence[float], Sequence[str]]:
        """The answers, and the items that are unseen. Short text is mostly a level, which comes again."""
        return self._recent(text) if len(text) <= _LONGEST_LEVEL else self._answers(text)

    def _answers(self, text: str) -> tuple[Sequence[float], Sequence[str]]:
        """A cell has few of the items and words that are looked for, so those are found from its side."""
        if self._values:
            text = self._values.match(text)
        answers, items, unseen = self._zeros[:], None, []
        if self._items:
            items = items_of(text)
            if others := items - self._known_items:
                matched = set(map(self._items.match, others))
                unseen = sorted(matched - self._known_items) if self._knows_all_items else []
                items = items - others | matched
            for item in self._item_places.keys() & items:
                answers[self._item_places[item]] = 1
        for word in self._word_places.keys() & words_in(text) if self._word_places else ():
            answers[self._word_places[word]] = 1
        for place, value in zip(self._other_places, answer(text, self._other_tests, items)):
            answers[place] = value
        return answers, unseen
