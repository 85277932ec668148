"""Join two tables on keys. Rows keep the left table's order, and a missing key matches nothing."""

import numpy as np
import pyarrow as pa

from olserve.datasets.arrays import contiguous, type_of
from olserve.datasets.reading import Limits
from olserve.datasets.rows import as_json
from olserve.datasets.schemas import Join
from olserve.datasets.steps.append import stacked
from olserve.datasets.steps.keys import group_numbers
from olserve.datasets.steps.outcome import Outcome, require_columns, take_rows
from olserve_core.errors import InputError, Notice, listing
from olserve_core.table import Column, as_table


def join(left: pa.Table, right: pa.Table, step: Join, limits: Limits) -> Outcome:
    names = [step.on] if isinstance(step.on, str) else step.on
    on = names if isinstance(names, dict) else {name: name for name in names}
    require_columns(left, on)
    require_columns(right, on.values(), f"Dataset '{step.dataset}'")
    keys = [_shared_key(left, ours, right, theirs) for ours, theirs in on.items()]
    groups, n_groups = group_numbers(keys, len(left) + len(right))
    left_groups, right_groups = groups[: len(left)], groups[len(left) :]
    left_counts, right_counts = (np.bincount(g, minlength=n_groups) for g in (left_groups, right_groups))
    for key in keys:
        left_counts[groups[key.missing()]] = right_counts[groups[key.missing()]] = 0
    n_partners = right_counts[left_groups]
    if not step.many_to_many and (repeated := (n_partners > 1) & (left_counts[left_groups] > 1)).any():
        row = int(repeated.argmax())
        raise InputError(
            "many_to_many",
            f"This join is many-to-many: the key {_key_text(left, on, row)} has "
            f"{left_counts[left_groups[row]]:,} rows here and {n_partners[row]:,} in '{step.dataset}'. "
            'Aggregate one side first, add a key, or set "many_to_many": true.',
        )
    copies = np.maximum(n_partners, 1) if step.how == "left" else n_partners
    added = right.drop_columns(list(set(on.values())))
    limits.check_derived(int(copies.sum()), left.num_columns + added.num_columns)
    left_rows = np.repeat(np.arange(len(left)), copies)
    nth_partner = np.arange(len(left_rows)) - (np.cumsum(copies) - copies)[left_rows]
    by_group = np.argsort(right_groups, kind="stable")
    first_partner = np.searchsorted(right_groups[by_group], np.arange(n_groups))[left_groups]
    positions = np.where(n_partners[left_rows] > 0, first_partner[left_rows] + nth_partner, -1)
    right_rows = np.append(by_group, -1)[positions]
    table, warnings = _side_by_side(take_rows(left, left_rows), take_rows(added, right_rows))
    unmatched = np.flatnonzero(n_partners == 0)
    if len(unmatched):
        fate = "have missing values in its columns" if step.how == "left" else "were dropped"
        message = (
            f"{len(unmatched):,} of {len(left):,} rows have no partner in '{step.dataset}', and {fate}. "
            f"The first has the key {_key_text(left, on, unmatched[0])}."
        )
        warnings.append(Notice("unmatched_rows", message))
    return Outcome(
        table,
        warnings,
        n_dropped=len(unmatched) if step.how == "inner" else 0,
        n_unmatched_left=len(unmatched),
        n_unmatched_right=int((left_counts[right_groups] == 0).sum()),
    )


def _shared_key(left: pa.Table, ours: str, right: pa.Table, theirs: str) -> Column:
    """Both tables' keys in one column, the left's first."""
    both = stacked(contiguous(left[ours]), contiguous(right[theirs]))
    if both is None:
        raise InputError(
            "invalid_step",
            f"The key '{ours}' is {type_of(left[ours].type)}, but '{theirs}' is "
            f"{type_of(right[theirs].type)}. Upload one of them with ?type= to match the other.",
        )
    return as_table(pa.table({"key": both}))["key"]


def _key_text(table: pa.Table, on: dict[str, str], row: int) -> str:
    return as_json(table.select(list(on)).slice(row, 1)).decode()[1:-1][:200]


def _side_by_side(left: pa.Table, right: pa.Table) -> tuple[pa.Table, list[Notice]]:
    left_names = set(left.column_names)
    taken, fields, renamed = left_names | set(right.column_names), list(left.schema), []
    for field in right.schema:
        name = field.name
        if name in left_names:
            while name in taken:
                name += "_right"
            taken.add(name)
            renamed.append(f"'{name}'")
        fields.append(field.with_name(name))
    message = f"Where both tables have a column, the second's is renamed: {listing(renamed)}."
    table = pa.table(left.columns + right.columns, schema=pa.schema(fields))
    return table, [Notice("columns_renamed", message)] if renamed else []
