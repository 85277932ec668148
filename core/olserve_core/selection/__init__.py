"""Choosing terms: stepwise paths and exact subset searches, from cross-products."""

from olserve_core.selection.choice import choose
from olserve_core.selection.search import Search
from olserve_core.strategy import Strategy

__all__ = ["Search", "Strategy", "choose"]
