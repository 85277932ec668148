"""How people write numbers, booleans and dates. Uploads and predictions read values through this package."""

from olserve_core.spellings.cells import read_cell
from olserve_core.spellings.conventions import ColumnType, Spelling

__all__ = ["ColumnType", "Spelling", "read_cell"]
