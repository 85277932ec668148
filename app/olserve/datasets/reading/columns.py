"""Type all the columns of a source. What one column leaves ambiguous, the others settle."""

import re
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from olserve.datasets.arrays import field_of, give_back, type_of
from olserve.datasets.reading.collect import Cells, Collected, Converter, collect, narrowed
from olserve.datasets.reading.infer import Draft, Typed, converted_like, named_cells
from olserve.datasets.reading.source import Declared, Overrides, Source, pool_size, unreadable
from olserve.datasets.reading.totals import without_totals
from olserve_core.errors import InputError, Notice, did_you_mean, listing
from olserve_core.spellings import ColumnType, Spelling
from olserve_core.spellings.cells import missing_values
from olserve_core.spellings.words import as_text
from olserve_core.table import Reading

_INDEX_NAME = re.compile(r"Unnamed: 0|__index_level_0__")
_MISSING_CODE = re.compile(r"(-99|999)9*(\.9+)?")


def type_columns(source: Source, overrides: Overrides) -> tuple[pa.Table, list[Notice]]:
    named = [*overrides.types, *overrides.keep_na, *overrides.exclude]
    categories: dict[str, ColumnType] = {
        n: "text" for n, d in source.declared.items() if d.levels is not None
    }
    overrides = replace(overrides, types={**categories, **overrides.types})
    as_text = {name for name, kind in overrides.types.items() if kind != "number"} | overrides.keep_na
    spellings = {name: Spelling(mark, na=overrides.na) for name, mark in source.marks.items()}

    def converter_for(name: str, cells: Cells) -> Converter | None:
        first = Draft(name, cells, overrides, is_csv=False).proven()
        if first is None:
            return None
        spellings[name] = first.reading.spelling
        return partial(converted_like, first, name, overrides)

    columns, n_blank = collect(source, as_text, overrides.exclude, converter_for)
    if not columns:
        raise unreadable("The file has no data rows. Send a header and at least one row.")
    _check_names(named, columns)
    first = next(iter(columns))
    warnings = _leave_out(columns, source, overrides)
    columns, left_out = without_totals(columns)
    typed = _convert(columns, spellings, source, overrides)
    for name in source.optional:
        if name in typed and typed[name].array.null_count == len(typed[name].array) and len(typed) > 1:
            del typed[name]
    declared = dict(source.declared)
    if first in typed and (first in source.optional or _INDEX_NAME.fullmatch(first)):
        declared.setdefault(first, Declared(is_index=_could_label_rows(typed[first].array)))
    warnings += [warning for column in typed.values() for warning in column.warnings] + left_out
    if n_blank:
        warnings.append(Notice("blank_rows", f"Rows with nothing in any cell were left out: {n_blank:,}."))
    fields = [field_of(name, c.array.type, _as_declared(c, declared.get(name))) for name, c in typed.items()]
    return pa.table([column.array for column in typed.values()], schema=pa.schema(fields)), warnings


def _leave_out(columns: dict[str, Collected], source: Source, overrides: Overrides) -> list[Notice]:
    unusable = [
        f"'{name}' ({what})" for name, what in source.unusable.items() if name not in overrides.exclude
    ]
    for name in {*overrides.exclude, *source.unusable}:
        del columns[name]
    if not columns:
        cause = (
            f"These hold no numbers, dates or text: {listing(unusable)}" if unusable else "All are excluded"
        )
        raise unreadable(f"No column is left. {cause}.")
    message = f"Columns that hold no numbers, dates or text were left out: {listing(unusable)}."
    return [Notice("columns_skipped", message)] if unusable else []


def _convert(
    columns: dict[str, Collected], spellings: dict[str, Spelling], source: Source, overrides: Overrides
) -> dict[str, Typed]:
    """Empties `columns`, so that each one's cells are freed once it has its type.

    `spellings` has those that were proven before their columns were collected.
    """
    names = list(columns)
    n_rows = len(columns[names[0]])

    def draft(name: str) -> Draft:
        return Draft(name, columns.pop(name), overrides, is_csv=source.format == "csv")

    def convert(name: str) -> Typed:
        if name in drafts:
            typed = drafts.pop(name).convert(file_mark, points_are_usual, file_order)
            give_back(typed.array.nbytes)
        else:
            usual = Spelling(file_mark or ".", na=overrides.na)
            typed = _of_values(columns.pop(name), spellings.get(name, usual))
        is_open = type_of(typed.array.type) == "number" and name not in overrides.types
        return with_missing_codes_named(name, typed) if is_open else typed

    with ThreadPoolExecutor(pool_size(n_rows)) as pool:
        texts = [name for name in names if isinstance(columns[name], Cells)]
        drafts = dict(zip(texts, pool.map(draft, texts)))
        proven = {name: spellings[name] for name in columns if name in spellings}
        marks = {draft.numbers.proven_mark() for draft in drafts.values() if draft.type == "number"}
        kinds = {name: type_of(each.type) for name, each in columns.items() if not isinstance(each, Cells)}
        marks |= {spelling.decimal for name, spelling in proven.items() if kinds[name] == "number"}
        file_mark = overrides.decimal or _unanimous(marks)
        # With no decimal comma anywhere, 1.234 is what it is to any program; but semicolons hint at one.
        points_are_usual = "," not in marks and source.delimiter != ";"
        orders = {draft.dates.proven_order() for draft in drafts.values() if draft.type == "date"}
        orders |= {spelling.day_first for spelling in proven.values()}
        file_order = _unanimous(orders) if overrides.day_first is None else overrides.day_first
        return dict(zip(names, pool.map(convert, names)))


def _unanimous[T](votes: set[T | None]) -> T | None:
    cast = votes - {None}
    return cast.pop() if len(cast) == 1 else None


def _of_values(column: pa.ChunkedArray, spelling: Spelling) -> Typed:
    if type_of(column.type) == "number" and (codes := missing_values("number", spelling)):
        values = column.to_numpy().astype(float)
        column = narrowed(np.where(np.isin(values, codes), np.nan, values))
    return Typed(column, Reading(spelling))


def with_missing_codes_named(name: str, typed: Typed) -> Typed:
    """A run of nines, such as -999, is a stray if it has a sign or a size that no other number has."""
    for code in (each for each in _extremes(typed.array) if _MISSING_CODE.fullmatch(as_text(each))):
        values = np.asarray(typed.array)
        others = values[(values != values.dtype.type(code)) & ~np.isnan(values)]
        if len(others) < 2:
            continue
        low, high = float(others.min()), float(others.max())
        is_far = abs(code) > max(5 * high, -5 * low, 10 * (high - low))
        if is_far or code < 0 <= low:
            where = named_cells(np.flatnonzero(values == code), [as_text(code)] * 5)
            refusal = (
                f"Column '{name}' has cells that look like a code for missing: {where}. Upload with "
                f"?na={as_text(code)} to read them as missing, or with ?type={name}:number if they are true."
            )
            return Typed(
                typed.array,
                replace(typed.reading, refusal=refusal, suspect=float(code)),
                [Notice("stray_values", refusal)],
            )
    return typed


def _extremes(numbers: pa.Array | pa.ChunkedArray) -> tuple[float, float]:
    """Arrow's own function takes ten times as long."""
    chunks = (chunk.to_numpy(zero_copy_only=False) for chunk in getattr(numbers, "chunks", [numbers]))
    ends = [end.reduce(chunk, initial=0) for chunk in chunks for end in (np.fmin, np.fmax)]
    return float(min(ends)), float(max(ends))


def _could_label_rows(column: pa.Array | pa.ChunkedArray) -> bool:
    """As the first column does where R or pandas has saved its row names."""
    is_label = type_of(column.type) == "text" or pa.types.is_integer(column.type)
    return is_label and not column.null_count and len(column.unique()) == len(column)


def _as_declared(typed: Typed, declared: Declared | None) -> Reading:
    if declared is None:
        return typed.reading
    spelling = typed.reading.spelling
    spelling = replace(spelling, zone=declared.zone or spelling.zone, unit=declared.unit or spelling.unit)
    levels = tuple(declared.levels or ()) if type_of(typed.array.type) == "text" else ()
    return replace(typed.reading, spelling=spelling, levels=levels, is_index=declared.is_index)


def _check_names(wanted: Iterable[str], names: Collection[str]) -> None:
    for name in wanted:
        if name not in names:
            hint = did_you_mean(name, names)
            message = f"An override names '{name}', but the file has no such column.{hint}"
            raise InputError("unknown_column", message)
