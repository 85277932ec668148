"""A node of the exact search gives each term a state: out, free or fixed. It stands for every subset
that has the fixed terms and any of the free ones.
"""

from typing import NamedTuple

import numpy as np

from olserve_core.selection.kernels import helper

OUT, FREE, FIXED = 0, 1, 2


class Nodes(NamedTuple):
    """A stack of `height[0]` nodes, each with a lower bound on its subsets' ratios, and its largest size."""

    states: np.ndarray
    ratios: np.ndarray
    sizes: np.ndarray
    height: np.ndarray


class Lane(NamedTuple):
    """What one thread searches with, and where it puts the subsets that it finds and the nodes it leaves.

    `needs[t, m]` says that term t needs term m. `reach[size]` is 1 / (the RSS that a subset of that size must
    beat), so RSS * reach is a ratio, and only ratios under 1 are of interest. None is, past `largest`.
    """

    vectors: np.ndarray
    edges: np.ndarray
    needs: np.ndarray
    reach: np.ndarray
    largest: int
    found: Nodes
    pending: Nodes


class Root(NamedTuple):
    """A node whose `free` terms are independent, with the size and RSS of the fit that has them all.

    With the fixed terms taken out, `cross` holds the cross-products of the free columns and the response, `v`
    the inverse of the former, and `b` their coefficients. Term t has `widths[t]` columns, from `firsts[t]`.
    """

    state: np.ndarray
    ratio: float
    size: int
    rss: float
    free: np.ndarray
    firsts: np.ndarray
    widths: np.ndarray
    v: np.ndarray
    b: np.ndarray
    cross: np.ndarray


def empty_nodes(capacity: int, n_terms: int) -> Nodes:
    states = np.empty((capacity, n_terms), np.int8)
    return Nodes(states, np.empty(capacity), np.empty(capacity, np.int64), np.zeros(1, np.int64))


@helper
def push(nodes: Nodes, state: np.ndarray, ratio: float, size: int) -> None:
    row = nodes.height[0]
    for t in range(len(state)):
        nodes.states[row, t] = state[t]
    nodes.ratios[row], nodes.sizes[row] = ratio, size
    nodes.height[0] += 1


@helper
def report(lane: Lane, state: np.ndarray, rss: float, size: int) -> None:
    """Hand in the subset of all a node's terms, if it beats its limit."""
    if rss * lane.reach[size] < 1:
        push(lane.found, state, rss * lane.reach[size], size)


@helper
def vacancies(nodes: Nodes) -> int:
    return len(nodes.ratios) - nodes.height[0]
