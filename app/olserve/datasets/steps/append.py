"""Put the rows of one table under another's, matching columns by name."""

from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from olserve.datasets.arrays import TEXT, contiguous, field_of, in_open_form, type_of, without_nan
from olserve.datasets.reading import Limits
from olserve.datasets.schemas import Append
from olserve.datasets.steps.keys import compared_columns, frame_of, numbers_as_text
from olserve.datasets.steps.outcome import Outcome
from olserve_core.errors import InputError, Notice, listing
from olserve_core.spellings.words import folded
from olserve_core.table import Reading, reading_of


def append(top: pa.Table, bottom: pa.Table, step: Append, limits: Limits) -> Outcome:
    names = list(dict.fromkeys(top.column_names + bottom.column_names))
    limits.check_derived(len(top) + len(bottom), len(names))
    lopsided = set(top.column_names) ^ set(bottom.column_names)
    if len(lopsided) == len(names):
        raise InputError("invalid_step", f"Dataset '{step.dataset}' has none of this table's columns.")
    fields, arrays = [], []
    for name in names:
        upper, first = column_of(top, name)
        lower, second = column_of(bottom, name)
        both = stacked((upper, first), (lower, second))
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
        main = second if _is_empty(upper) else first
        spelling = replace(main.spelling, merged=_merged(first, second))
        levels = tuple(dict.fromkeys(first.levels + second.levels))
        fields.append(field_of(name, both.type, Reading(spelling, refusal, levels, main.is_index)))
        arrays.append(both)
    message = f"Columns that only one table has are missing in the other's rows: {listing(sorted(lopsided))}."
    warnings = [Notice("unmatched_columns", message)] if lopsided else []
    table = in_open_form(pa.table(arrays, schema=pa.schema(fields)))
    if n_repeated := _n_repeated(table, len(top)):
        message = (
            f"{n_repeated:,} of the {len(bottom):,} rows from '{step.dataset}' were in this table already. "
            'They count twice, unless you add the step {"op": "distinct"}.'
        )
        warnings.append(Notice("repeated_rows", message))
    return Outcome(table, warnings, n_repeated=n_repeated)


def _n_repeated(table: pa.Table, n_top: int) -> int:
    rows = frame_of(compared_columns(table))
    return len(rows[n_top:].join(rows[:n_top], rows.columns, "semi", nulls_equal=True))


def stacked(first: tuple[pa.Array, Reading], second: tuple[pa.Array, Reading]) -> pa.Array | None:
    """One column under the other, or None if no type holds both. Beside text, numbers become text."""
    merged = _merged(first[1], second[1])
    upper, lower = (_respelled(array, merged) for array, _ in (first, second))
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


def _merged(first: Reading, second: Reading) -> tuple[str, ...]:
    return tuple({folded(level): level for level in second.spelling.merged + first.spelling.merged}.values())


def _respelled(array: pa.Array, merged: tuple[str, ...]) -> pa.Array:
    """Two files need not agree on the commonest spelling of a level."""
    if not merged or array.type != TEXT:
        return array
    chosen = {folded(level): level for level in merged}
    levels = pa.array(
        [chosen.get(folded(level), level) for level in array.dictionary.to_pylist()], pa.string()
    )
    return pa.DictionaryArray.from_arrays(array.indices, levels)


def column_of(table: pa.Table, name: str) -> tuple[pa.Array, Reading]:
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
