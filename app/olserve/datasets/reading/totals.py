"""A spreadsheet's closing row of totals, which would be a huge outlier in every fit."""

import re

import numpy as np
import pyarrow as pa

from olserve.datasets.arrays import type_of

_LABEL = re.compile(
    r"((grand )?totals?|sum|summe|gesamt|totaal|totale|suma|razem)\b(?P<more>.{0,20})", re.IGNORECASE
)


def total_label(table: pa.Table) -> str | None:
    """The last row's label, if it says that it is a total and one of its numbers is."""
    if len(table) < 3:
        return None
    texts = (column[-1].as_py() for column in table.columns[:5] if type_of(column.type) == "text")
    label = next(filter(None, (_LABEL.fullmatch(text or "") for text in texts)), None)
    if not label:
        return None
    numbers = (column.to_numpy() for column in table.columns if type_of(column.type) == "number")
    sums = [_ends_with_sum(values) for values in numbers if not np.isnan(values[-1])]
    may_be_a_name = any(map(str.isalpha, label["more"]))  # `Total sales`, but also `Suma Lodge`
    return label[0] if any(sums) and (all(sums) or not may_be_a_name) else None


def _ends_with_sum(values: np.ndarray) -> bool:
    """Roughly, because a sheet adds its cells before it rounds them for display."""
    parts = np.nan_to_num(values[:-1].astype(float))
    return bool(np.count_nonzero(parts) > 1 and np.isclose(parts.sum(), values[-1], rtol=1e-3))
