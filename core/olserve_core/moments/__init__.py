"""Cross-products of a sample's rows, and the linear algebra on them. Their storage is private to this."""

from olserve_core.moments.accumulating import cross_products
from olserve_core.moments.products import Moments
from olserve_core.moments.root import Root
from olserve_core.moments.samples import Sample, Scope
from olserve_core.moments.solution import Solution, solve

__all__ = ["Moments", "Root", "Sample", "Scope", "Solution", "cross_products", "solve"]
