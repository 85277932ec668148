"""Put the rows of one table under another's, matching columns by name."""

import pyarrow as pa
import pyarrow.compute as pc

from olserve.datasets.arrays import contiguous, field_of, in_open_form, type_of, without_nan
from olserve.datasets.reading import Limits
from olserve.datasets.schemas import Append
from olserve.datasets.steps.keys import numbers_as_text
from olserve.datasets.steps.outcome import Outcome
from olserve_core.errors import InputError, Notice, listing
from olserve_core.table import Reading, reading_of


def append(top: pa.Table, bottom: pa.Table, step: Append, limits: Limits) -> Outcome:
    names = list(dict.fromkeys(top.column_names + bottom.column_names))
    limits.check_derived(len(top) + len(bottom), len(names))
    lopsided = set(top.column_names) ^ set(bottom.column_names)
    if len(lopsided) == len(names):
        raise InputError("invalid_step", f"Dataset '{step.dataset}' has none of this table's columns.")
    fields, arrays = [], []
    for name in names:
        (upper, first), (lower, second) = _column(top, name), _column(bottom, name)
        both = stacked(upper, lower)
        refusal = first.refusal or second.refusal
        if both is None or (not refusal and _mixes_words_and_numbers(upper, lower, both)):
            raise InputError(
                "invalid_step",
                f"Column '{name}' is {type_of(upper.type)} here, but {type_of(lower.type)} in "
                f"'{step.dataset}'. Upload one of them with ?type={name}:… to match the other, or drop it.",
            )
        if len({first.spelling.unit, second.spelling.unit} - {None}) > 1:
            units = f"{first.spelling.unit} here, but in {second.spelling.unit} in '{step.dataset}'"
            raise InputError("invalid_step", f"Column '{name}' is in {units}. Convert one with `compute`.")
        spelling = (second if _is_empty(upper) else first).spelling
        fields.append(field_of(name, both.type, Reading(spelling, refusal)))
        arrays.append(both)
    message = f"Columns that only one table has are missing in the other's rows: {listing(sorted(lopsided))}."
    warnings = [Notice("unmatched_columns", message)] if lopsided else []
    return Outcome(in_open_form(pa.table(arrays, schema=pa.schema(fields))), warnings)


def stacked(upper: pa.Array, lower: pa.Array) -> pa.Array | None:
    """One column under the other, or None if no type holds both. Beside text, numbers become text."""
    if _is_empty(upper) and upper.type != lower.type and lower.type != pa.null():
        upper = pa.nulls(len(upper), lower.type)
    elif _is_empty(lower):
        lower = pa.nulls(len(lower), upper.type)
    pair, kinds = [upper, lower], {type_of(upper.type), type_of(lower.type)}
    if kinds == {"number", "text"}:
        pair = [numbers_as_text(array) if type_of(array.type) == "number" else array for array in pair]
    elif kinds == {"date"} and upper.type != lower.type:
        pair = [array.cast(pa.timestamp("us")) for array in pair]
    elif len(kinds) > 1:
        return None
    return pa.concat_arrays(pair)


def _column(table: pa.Table, name: str) -> tuple[pa.Array, Reading]:
    if table.schema.get_field_index(name) < 0:
        return pa.nulls(len(table)), Reading()
    return contiguous(table[name]), reading_of(table.schema.field(name))


def _is_empty(column: pa.Array) -> bool:
    return without_nan(column).null_count == len(column)


def _mixes_words_and_numbers(upper: pa.Array, lower: pa.Array, both: pa.Array) -> bool:
    """Ids may be numbers in one table and text in the other, but prices must not quietly become levels."""
    if type_of(both.type) != "text" or upper.type == lower.type or _is_empty(upper) or _is_empty(lower):
        return False
    return pc.match_substring_regex(both.dictionary, "^-?[0-9]+$").false_count > 0
