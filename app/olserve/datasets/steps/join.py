"""Join two tables on keys. Rows keep the left table's order, and a missing key matches nothing."""

import numpy as np
import pyarrow as pa
lazy import polars as pl

from olserve.datasets.arrays import in_open_form, type_of
from olserve.datasets.reading import Limits
from olserve.datasets.rows import as_json
from olserve.datasets.schemas import Join
from olserve.datasets.steps.append import column_of, stacked
from olserve.datasets.steps.keys import frame_of
from olserve.datasets.steps.outcome import Outcome, require_columns
from olserve_core.errors import InputError, Notice, listing
from olserve_core.table import Column, as_table


def join(left: pa.Table, right: pa.Table, step: Join, limits: Limits) -> Outcome:
    names = [step.on] if isinstance(step.on, str) else step.on
    on = names if isinstance(names, dict) else {name: name for name in names}
    require_columns(left, on)
    require_columns(right, on.values(), f"Dataset '{step.dataset}'")
    keys = frame_of(_shared_key(left, ours, right, theirs) for ours, theirs in on.items())
    ours = keys[: len(left)].with_row_index("left")
    theirs = keys[len(left) :].with_row_index("right")
    n_partners = _n_matches(ours, theirs, keys.columns)
    if not step.many_to_many and (n_partners > 1).any():
        n_alike = _n_matches(ours, ours, keys.columns)
        if (repeated := (n_partners > 1) & (n_alike > 1)).any():
            row = int(repeated.argmax())
            raise InputError(
                "many_to_many",
                f"This join is many-to-many: the key {_key_text(left, on, row)} has "
                f"{n_alike[row]:,} rows here and {n_partners[row]:,} in '{step.dataset}'. "
                'Aggregate one side first, add a key, or set "many_to_many": true.',
            )
    copies = np.maximum(n_partners, 1) if step.how == "left" else n_partners
    added = right.drop_columns(list(set(on.values())))
    limits.check_derived(int(copies.sum()), left.num_columns + added.num_columns)
    pairs = ours.join(theirs, keys.columns, step.how, maintain_order="left_right")
    table, warnings = _side_by_side(
        left.take(pairs["left"].to_arrow()), in_open_form(added.take(pairs["right"].to_arrow()))
    )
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
        n_unmatched_right=len(right) - pairs["right"].drop_nulls().n_unique(),
    )


def _n_matches(rows: pl.DataFrame, among: pl.DataFrame, keys: list[str]) -> np.ndarray:
    counted = rows.join(among.group_by(keys).len(), keys, "left", maintain_order="left")
    return counted["len"].fill_null(0).to_numpy().astype(np.int64)


def _shared_key(left: pa.Table, ours: str, right: pa.Table, theirs: str) -> Column:
    """Both tables' keys in one column, the left's first."""
    both = stacked(column_of(left, ours), column_of(right, theirs))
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
