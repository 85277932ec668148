"""A fitted model as a value, what a reader sees of it, and its stored form."""

from olserve_core.model.fitted import FittedModel

__all__ = ["FittedModel"]
