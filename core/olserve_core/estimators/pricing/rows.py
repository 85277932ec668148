"""The rows that a price model learns from, held in memory in single precision."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from zlib import crc32

import numpy as np
from scipy import sparse

from olserve_core.design import Block, Design
from olserve_core.design.groups import group_codes

GROUP_VARIANCE = 2.0
"""Of an effect that a group's rows share, as a multiple of the rows' own."""
_MOST_ROWS, _MOST_CELLS = 50_000, 40_000_000


@dataclass(frozen=True)
class Rows:
    """Shifted design rows with the response last, in an order that their values alone decide.

    Whatever is learned from the first few then hardly changes when rows are added, or shuffled.
    """

    positions: np.ndarray
    matrix: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None

    @classmethod
    def of(cls, design: Design, group: str | None) -> Rows:
        """All of a design's rows, or a sample of a large one."""
        most = min(_MOST_ROWS, _MOST_CELLS // design.layout.width)
        positions = np.argsort(_hashes(design), kind="stable")[:most]
        design = design.take(positions)
        matrix = np.zeros((len(design), design.layout.width), np.float32)
        design.map(partial(_write, matrix), design.shift)
        weights = np.ones(len(design)) if design.weights is None else design.weights / design.weights.mean()
        groups = None if group is None else group_codes(design, group)
        return cls(positions, matrix, weights, groups)

    def residuals(self, coefficients: np.ndarray) -> np.ndarray:
        return (self.matrix[:, -1] - self.matrix @ coefficients.astype(np.float32)).astype(float)

    def beside(self, columns: np.ndarray) -> Rows:
        """With more columns before the response."""
        return replace(self, matrix=np.hstack([self.matrix[:, :-1], columns, self.matrix[:, -1:]]))

    def within_groups(self, weights: np.ndarray) -> np.ndarray:
        """The matrix less part of each group's mean, so that least squares allows for a shared effect."""
        if self.groups is None:
            return self.matrix
        parts = 1 - 1 / np.sqrt(1 + GROUP_VARIANCE * np.bincount(self.groups, weights))
        shared = means_by(self.groups, self.matrix, weights) * parts[:, None].astype(np.float32)
        return self.matrix - shared[self.groups]


def means_by(members: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted mean of the rows of values that have each number."""
    shares = weights / np.bincount(members, weights)[members]
    return sparse.csr_array((shares.astype(values.dtype), (members, np.arange(len(members))))) @ values


def _write(matrix: np.ndarray, blocks: Iterator[Block]) -> None:
    for block in blocks:
        rows = matrix[block.positions]
        rows[:, block.columns] = block.dense.T
        for columns, values in zip(block.indices, block.values):
            (filled,) = (columns >= 0).nonzero()
            rows[filled, columns[filled]] = values[filled]


def _hashes(design: Design) -> np.ndarray:
    """Of each row's inputs and response."""
    hashes = np.zeros(len(design), np.uint64)
    for name in sorted(design.layout.blueprint.learned.inputs):
        column = design.source.table[name].take(design.rows)
        if column.type == "text":
            hashes += np.array([*(crc32(text.encode()) for text in column.levels), 0], np.uint64)[
                column.values
            ]
        else:
            hashes += np.nan_to_num(column.values).view(np.uint64)
        for _ in range(2):
            hashes ^= hashes >> 31
            hashes *= 0x9E3779B97F4A7C15
    return hashes
