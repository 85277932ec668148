"""A block of design rows: dense columns, and factors as codes."""

from dataclasses import dataclass

import numpy as np

from olserve_core.design.layout import Layout
from olserve_core.design.source import Registers, floats_at
from olserve_core.kernels import kernel

_UNWEIGHTED = np.empty(0)


@dataclass(frozen=True)
class Block:
    """Rows of Z = [1, X, y] - shift, at the `positions` of a design.

    `dense[j]` is column `columns[j]`. Row r also has `values[s, r]` in column `indices[s, r]`,
    unless that is -1.
    """

    positions: slice
    columns: np.ndarray
    dense: np.ndarray
    indices: np.ndarray
    values: np.ndarray

    def times(self, matrix: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """Z @ matrix, where the matrix has a row for every column of the layout."""
        result = np.matmul(self.dense.T, matrix[self.columns], out=out)
        if len(self.indices):
            _add_sparse(self.indices, self.values, np.ascontiguousarray(matrix), result)
        return result


def gather(
    layout: Layout,
    registers: Registers,
    positions: slice,
    shift: np.ndarray,
    scale: np.ndarray | None = None,
    reuse: Block | None = None,
) -> Block:
    """The block in a program's registers, with each row multiplied by its `scale`."""
    n = positions.stop - positions.start
    if reuse is not None and reuse.dense.shape[1] == n:
        dense, indices, values = reuse.dense, reuse.indices, reuse.values
    else:
        dense, values = np.empty((len(layout.dense), n)), np.empty((len(layout.sparse), n))
        indices = np.empty(values.shape, np.int32)
    _gather(
        registers.addresses,
        layout.dense,
        layout.sparse,
        shift,
        _UNWEIGHTED if scale is None else scale,
        dense,
        indices,
        values,
    )
    return Block(positions, layout.dense[:, 1], dense, indices, values)


@kernel()
def _gather(
    addresses: np.ndarray,
    dense_slots: np.ndarray,
    sparse_slots: np.ndarray,
    shift: np.ndarray,
    scale: np.ndarray,
    dense: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
) -> None:
    n, scaled = dense.shape[1], len(scale) > 0
    for j in range(len(dense_slots)):
        x, centre = floats_at(addresses[dense_slots[j, 0]], n), shift[dense_slots[j, 1]]
        for r in range(n):
            dense[j, r] = (x[r] - centre) * scale[r] if scaled else x[r] - centre
    for s in range(len(sparse_slots)):
        x, first = floats_at(addresses[sparse_slots[s, 0]], n), sparse_slots[s, 2]
        offsets = floats_at(addresses[sparse_slots[s, 1]], n)
        for r in range(n):
            indices[s, r] = np.int32(first + offsets[r] if offsets[r] >= 0 else -1.0)
        for r in range(n):
            values[s, r] = x[r] * scale[r] if scaled else x[r]


@kernel()
def _add_sparse(indices: np.ndarray, values: np.ndarray, matrix: np.ndarray, result: np.ndarray) -> None:
    for r in range(len(result)):
        for s in range(len(indices)):
            column, value = indices[s, r], values[s, r]
            if column >= 0:
                for j in range(result.shape[1]):
                    result[r, j] += value * matrix[column, j]
