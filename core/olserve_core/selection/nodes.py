"""A node of the exact search gives each term a state: out, free or fixed. It stands for every subset
that has the fixed terms and any of the free ones.

`reach[size]` is 1 / (the RSS that a subset of that size must beat). So RSS * reach is a ratio, and only
ratios under 1 are of interest.
"""

from typing import NamedTuple

import numpy as np

from olserve_core.selection.subspace import kernel

OUT, FREE, FIXED = 0, 1, 2


class Nodes(NamedTuple):
    """A stack of `height[0]` nodes, each with a lower bound on its subsets' ratios, and its largest size."""

    states: np.ndarray
    ratios: np.ndarray
    sizes: np.ndarray
    height: np.ndarray


def empty_nodes(capacity: int, n_terms: int) -> Nodes:
    states = np.empty((capacity, n_terms), np.int8)
    return Nodes(states, np.empty(capacity), np.empty(capacity, np.int64), np.zeros(1, np.int64))


@kernel
def push(nodes: Nodes, state: np.ndarray, ratio: float, size: int) -> None:
    row = nodes.height[0]
    for t in range(len(state)):
        nodes.states[row, t] = state[t]
    nodes.ratios[row], nodes.sizes[row] = ratio, size
    nodes.height[0] += 1


@kernel
def vacancies(nodes: Nodes) -> int:
    return len(nodes.ratios) - nodes.height[0]
