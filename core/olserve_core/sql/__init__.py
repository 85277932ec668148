"""A model as one SQL query, written from the same program that prices a request."""

from olserve_core.sql.dialects import DialectName
from olserve_core.sql.exporting import to_sql

__all__ = ["DialectName", "to_sql"]
