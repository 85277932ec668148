"""How people write numbers, booleans and dates. Uploads and predictions read values through this package."""

from olserve_core.spellings.cells import ColumnType, Spelling, read_cell

__all__ = ["ColumnType", "Spelling", "read_cell"]
