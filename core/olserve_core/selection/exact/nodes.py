"""A node of the exact search gives each term a state: out, free or fixed. It stands for every subset
that has the fixed terms and any of the free ones.

A subset's ratio is its RSS over the limit that a subset of its size must beat. Only ratios under 1 matter.
"""

from typing import NamedTuple

import numpy as np

from olserve_core.selection.kernels import inlined

OUT, FREE, FIXED = 0, 1, 2


class Nodes(NamedTuple):
    """A list of nodes, in arrays of a fixed capacity."""

    states: np.ndarray  # (capacity, terms)
    ratios: np.ndarray  # (capacity,) a lower bound on the ratios of the node's subsets
    sizes: np.ndarray  # (capacity,) the size of its largest subset
    length: np.ndarray  # (1,) the rows in use


class Task(NamedTuple):
    """What one thread searches with in one round, and where it puts its results."""

    vectors: np.ndarray  # as in `Space`
    edges: np.ndarray  # as in `Space`
    tolerance: float  # as in `Space`
    needs: np.ndarray  # (terms, terms) whether the row's term needs the column's
    inverse_limits: np.ndarray  # (columns + 1,) by size; infinite where no subset can win
    largest: int  # the largest size at which one can
    found: Nodes  # subsets that beat their limit, each as the node that has all its terms
    pending: Nodes  # nodes left for a later round


class Root(NamedTuple):
    """A node whose free terms are independent. Their p columns have the fixed terms taken out of them."""

    state: np.ndarray  # (terms,)
    ratio: float
    size: int  # of the fit with all its terms
    rss: float  # likewise
    free: np.ndarray  # the numbers of the free terms
    firsts: np.ndarray  # (terms,) a free term's first column
    widths: np.ndarray  # (terms,) its number of columns
    v: np.ndarray  # (p, p) the inverse of the columns' cross-products
    b: np.ndarray  # (p,) their coefficients
    cross: np.ndarray  # (p + 1, p + 1) the cross-products of the columns and the response


def empty_nodes(capacity: int, n_terms: int) -> Nodes:
    states = np.empty((capacity, n_terms), np.int8)
    return Nodes(states, np.empty(capacity), np.empty(capacity, np.int64), np.zeros(1, np.int64))


def join(lists: list[Nodes]) -> Nodes:
    states = np.concatenate([nodes.states[: nodes.length[0]] for nodes in lists])
    ratios = np.concatenate([nodes.ratios[: nodes.length[0]] for nodes in lists])
    sizes = np.concatenate([nodes.sizes[: nodes.length[0]] for nodes in lists])
    return Nodes(states, ratios, sizes, np.array([len(ratios)]))


@inlined
def push(nodes: Nodes, state: np.ndarray, ratio: float, size: int) -> None:
    row = nodes.length[0]
    for term in range(len(state)):
        nodes.states[row, term] = state[term]
    nodes.ratios[row] = ratio
    nodes.sizes[row] = size
    nodes.length[0] += 1


@inlined
def record(task: Task, state: np.ndarray, rss: float, size: int) -> None:
    """Add the subset of all a node's terms to those found, if it beats its limit."""
    ratio = rss * task.inverse_limits[size]
    if ratio < 1:
        push(task.found, state, ratio, size)


@inlined
def free_rows(nodes: Nodes) -> int:
    return len(nodes.ratios) - nodes.length[0]
