"""A column on the rows to be fitted, as the automatic model's rules look at it."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from olserve_core.design.text import items_of
from olserve_core.spellings import ColumnType
from olserve_core.table import Column


@dataclass(frozen=True)
class Profile:
    """`column` holds just those rows."""

    name: str
    column: Column

    @property
    def type(self) -> ColumnType:
        return self.column.type

    @property
    def n_rows(self) -> int:
        return len(self.column.values)

    @cached_property
    def present(self) -> np.ndarray:
        return self.column.values[~self.column.missing()]

    @property
    def n_missing(self) -> int:
        return self.n_rows - len(self.present)

    @cached_property
    def _tally(self) -> tuple[np.ndarray, np.ndarray]:
        return np.unique(self.present, return_counts=True)

    @property
    def distinct(self) -> np.ndarray:
        return self._tally[0]

    @property
    def counts(self) -> np.ndarray:
        return self._tally[1]

    @cached_property
    def is_whole(self) -> bool:
        return self.type == "number" and bool((self.distinct == np.floor(self.distinct)).all())

    @cached_property
    def texts(self) -> list[str]:
        """Some of a text column's distinct values."""
        if self.type != "text":
            return []
        return [self.column.levels[code] for code in self.distinct[:: len(self.distinct) // 200 + 1].tolist()]

    @cached_property
    def words(self) -> list[str]:
        return words_of(self.name)

    @cached_property
    def is_list(self) -> bool:
        """Whether the cells are lists: in brackets, or a few items that recur in many combinations."""
        texts = self.texts
        if not texts or sum(text[:1] + text[-1:] in ("[]", "{}") for text in texts) > 0.9 * len(texts):
            return bool(texts)
        cells = [items_of(text) for text in texts]
        n_items = sum(map(len, cells))
        return n_items > 2 * len(cells) and len(frozenset().union(*cells)) < min(n_items / 5, len(cells))

    @cached_property
    def is_varied(self) -> bool:
        """Whether it is text in which nearly every value is different, or a sentence."""
        if not self.texts or self.is_list:
            return False
        n_distinct = len(self.distinct)
        has_sentences = np.mean([len(text) for text in self.texts]) > 60 and n_distinct > 20
        return bool(has_sentences or n_distinct > max(len(self.present) / 2, 10))

    @cached_property
    def is_prose(self) -> bool:
        """Whether it is such text of several words, as titles and descriptions are."""
        return self.is_varied and bool(np.mean([" " in text for text in self.texts]) > 0.5)


def words_of(name: str) -> list[str]:
    """`hostId`, `host_id` and `Host ID` are all the words host and id."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
