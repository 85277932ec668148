"""Telling groups and folds apart in any partition, without knowing what the others hold."""

from dataclasses import dataclass, replace
from hashlib import blake2b

import numpy as np

from olserve_core.errors import InputError, row_numbers
from olserve_core.table import Table


def group_keys(batch: Table, name: str | None, rows: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each row's value. With no column, or no value, a row is a group of its own."""
    own = mixed(~(batch.places(rows)).astype(np.uint64))
    if name is None:
        return own
    column = batch[name].take(rows)
    if column.type == "text":
        digests = b"".join(blake2b(level.encode(), digest_size=8).digest() for level in (*column.levels, ""))
        keys = np.frombuffer(digests, "<u8")[column.values]
    else:
        keys = mixed((column.values + 0.0).view(np.uint64))
    return np.where(column.missing(), mixed(own), keys)


def mixed(keys: np.ndarray) -> np.ndarray:
    """One to one, with every bit depending on every other: SplitMix64's last step."""
    keys = (keys ^ keys >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ keys >> 27) * np.uint64(0x94D049BB133111EB)
    return keys ^ keys >> 31


@dataclass(frozen=True)
class Folds:
    """Deals rows, or whole groups, at random. `edges` are where each fold but the last ends, from 0 to 1.

    Those whose keys are `dealt` already, which ascend, keep the folds that they were `given`.
    """

    edges: tuple[float, ...]
    seed: tuple[int, ...]
    group: str | None = None
    dealt: np.ndarray | None = None
    given: np.ndarray | None = None
    is_column: bool = False
    """The `group` names each row's fold, so all must be dealt."""

    @classmethod
    def even(cls, n: int, seed: tuple[int, ...], group: str | None) -> Folds:
        return cls(tuple(fold / n for fold in range(1, n)), seed, group)

    def __len__(self) -> int:
        return len(self.edges) + 1

    def following(self, table: Table, rows: np.ndarray, folds: np.ndarray) -> Folds:
        """The same, except that some rows and their groups have these folds."""
        dealt, firsts = np.unique(group_keys(table, self.group, rows), return_index=True)
        return replace(self, dealt=dealt, given=folds[firsts])

    def of(self, batch: Table, rows: np.ndarray) -> np.ndarray:
        """The fold of each row, from 0."""
        keys = group_keys(batch, self.group, rows)
        salt = np.random.SeedSequence(self.seed).generate_state(1, np.uint64)
        folds = np.searchsorted(self.edges, mixed(keys ^ salt) / 2.0**64, "right")
        if self.dealt is None or self.given is None:
            return folds
        nearest = np.searchsorted(self.dealt, keys).clip(max=len(self.dealt) - 1)
        is_dealt = self.dealt[nearest] == keys
        if self.is_column and not is_dealt.all():
            named = row_numbers(batch.places(rows[~is_dealt]))
            raise InputError("invalid_request", f"fold_column '{self.group}' is missing or rare in {named}.")
        return np.where(is_dealt, self.given[nearest], folds)
