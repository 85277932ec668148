"""Making a link: read every file's footer, and type and profile the columns from a sample."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from olserve.context import Context
from olserve.datasets.arrays import contiguous, in_open_form, type_of
from olserve.datasets.profiles import profile
from olserve.datasets.reading import FileFormat, Limits, Overrides
from olserve.datasets.reading.columnar import leaves_of, source_of
from olserve.datasets.reading.columns import type_columns, with_missing_codes_named
from olserve.datasets.reading.infer import Typed
from olserve.datasets.reading.source import unreadable
from olserve.datasets.schemas import ColumnProfile, DatasetSummary, Link
from olserve.links.cells import LinkedColumn, has_long_ids
from olserve.links.files import LinkedFile, Manifest, batches_of, hive_keys, opened
from olserve.links.sources import Source
from olserve.links.store import MANIFEST
from olserve.storage.catalog import Draft
from olserve_core.errors import InputError, Notice, listing
from olserve_core.spellings.cells import missing_values
from olserve_core.spellings.words import as_text
from olserve_core.table import reading_of

_SAMPLE_CELLS = 2_000_000
_MOST_SAMPLE_ROWS = 100_000
_SAMPLED_GROUPS = 64
_READERS = 8
_ESTIMATES = "n_missing", "n_distinct", "min", "max", "mean", "quantiles", "top_levels"


@dataclass(frozen=True)
class _Figures:
    """What footers say of a field. None where some row group does not say."""

    n_null: int | None = 0
    extremes: tuple[float, ...] | None = ()

    def __add__(self, other: _Figures) -> _Figures:
        n_null = None if self.n_null is None or other.n_null is None else self.n_null + other.n_null
        if self.extremes is None or other.extremes is None:
            return _Figures(n_null, None)
        ends = self.extremes + other.extremes
        return _Figures(n_null, (min(ends), max(ends)) if ends else ())


@dataclass(frozen=True)
class _Footer:
    file: LinkedFile
    schema: pa.Schema
    figures: dict[str, _Figures]


def link(context: Context, name: str, pattern: str, overrides: Overrides) -> Draft:
    settings = context.settings
    if name not in settings.sources:
        known = f"The sources are {listing(settings.sources, 20)}." if settings.sources else "There is none."
        message = f"No source is named '{name[:200]}'. {known} The operator names them in OLSERVE_SOURCES."
        raise InputError("unknown_source", message)
    source = Source(name, settings.sources[name])
    paths, warnings = source.find(pattern)
    with ThreadPoolExecutor(_READERS) as pool:
        files, schema, figures = _survey(pool.map(partial(_footer, source), paths, buffersize=4 * _READERS))
        n_rows = sum(sum(file.group_rows) for file in files)
        if not n_rows:
            raise unreadable(f"The files that match '{pattern}' have no rows.")
        Limits(settings.max_upload_bytes, settings.max_columns).check_shape(0, len(schema))
        samples = pool.map(lambda plan: _sample(source, schema, *plan), _sample_plan(files, len(schema)))
        sample = pa.concat_tables(samples)
    typed, columns, notices = _typed(sample, figures, overrides)
    profiles = [
        _profile(
            typed, column, figures.get(column.field), schema.field(column.field).type, n_rows, len(sample)
        )
        for column in columns
    ]
    if len(sample) < n_rows:
        message = (
            f"The types, and the figures that a column lists as estimated, come from {len(sample):,} of the "
            f"{n_rows:,} rows. n_distinct is that of the sample, and so a lower bound."
        )
        warnings.append(Notice("estimated_profile", message))
    n_bytes = sum(file.stamp.size for file in files)
    summary = DatasetSummary(
        n_rows=n_rows,
        columns=profiles,
        warnings=[*warnings, *notices],
        file=FileFormat("parquet", None, None, None),
        source=None,
        steps=[],
        link=Link(source=name, path=pattern, n_files=len(files), n_bytes=n_bytes, n_sampled=len(sample)),
    )
    return Draft(summary, [(MANIFEST, msgspec.json.encode(Manifest(name, tuple(files), tuple(columns))))])


def _footer(source: Source, path: str) -> _Footer:
    with opened(source, path) as (file, stamp):
        groups = list(map(file.metadata.row_group, range(file.num_row_groups)))
        figures: dict[str, _Figures] = {}
        for group in groups:
            for chunk in map(group.column, range(group.num_columns)):
                name = chunk.path_in_schema
                figures[name] = figures.get(name, _Figures()) + _figures_of(chunk)
        written = file.schema_arrow
        fields = [pa.field(leaf.name, _plain(leaf.type)) for leaf in leaves_of(written)]
        if len({field.name for field in fields}) < len(fields):
            raise InputError("duplicate_column", "Two columns have the same name. Rename one of them.")
        keys = [pa.field(key, pa.string()) for key in hive_keys(path) if key not in written.names]
        rows = tuple(group.num_rows for group in groups)
        return _Footer(LinkedFile(path, stamp, rows), pa.schema(fields + keys, written.metadata), figures)


def _plain(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def _figures_of(chunk: pq.ColumnChunkMetaData) -> _Figures:
    found = chunk.statistics
    if found is None or not found.has_null_count:
        return _Figures(None, None)
    if not found.num_values:
        return _Figures(found.null_count)
    is_number = chunk.physical_type in ("INT32", "INT64", "DOUBLE") and found.logical_type.type in (
        "NONE",
        "INT",
    )
    return _Figures(found.null_count, (found.min, found.max) if is_number and found.has_min_max else None)


def _survey(footers: Iterator[_Footer]) -> tuple[list[LinkedFile], pa.Schema, dict[str, _Figures]]:
    """The files' columns are matched by name. One that a file lacks is missing in its rows."""
    files: list[LinkedFile] = []
    schema = None
    figures: dict[str, _Figures] = {}
    n_before = 0
    for footer in footers:
        try:
            schema = pa.unify_schemas([schema or footer.schema, footer.schema], promote_options="permissive")
        except pa.ArrowException as error:
            message = f"'{footer.file.path}' does not fit the files before it ({str(error)[:200]})."
            raise InputError("mixed_column", f"{message} Give each column one type.") from None
        n_rows = sum(footer.file.group_rows)
        for name in figures.keys() | footer.figures.keys():
            absent = _Figures(None, None) if name in footer.schema.names else _Figures(n_rows)
            figures[name] = figures.get(name, _Figures(n_before)) + footer.figures.get(name, absent)
        files.append(footer.file)
        n_before += n_rows
    return files, schema, figures


def _sample_plan(files: Sequence[LinkedFile], width: int) -> list[tuple[LinkedFile, dict[int, int]]]:
    """How many rows to take from the start of some row groups: all, or else from all over the files."""
    room = min(_MOST_SAMPLE_ROWS, max(_SAMPLE_CELLS // max(width, 1), 1000))
    groups = [(file, group, n) for file in files for group, n in enumerate(file.group_rows) if n]
    sizes = np.array([n for *_, n in groups])
    if sizes.sum() <= room and len(groups) <= 1000:
        taken = dict(enumerate(sizes.tolist()))
    else:
        rows = (np.arange(_SAMPLED_GROUPS) + 0.5) / _SAMPLED_GROUPS * sizes.sum()
        hits = np.bincount(np.searchsorted(sizes.cumsum(), rows, "right")).tolist()
        taken = {index: n * room // _SAMPLED_GROUPS for index, n in enumerate(hits) if n}
    plan: dict[LinkedFile, dict[int, int]] = {}
    for index, n_rows in taken.items():
        file, group, _ = groups[index]
        plan.setdefault(file, {})[group] = n_rows
    return list(plan.items())


def _sample(source: Source, schema: pa.Schema, file: LinkedFile, taken: dict[int, int]) -> pa.Table:
    keys = hive_keys(file.path)
    batches = []
    with opened(source, file.path) as (parquet, _):
        for group, size in taken.items():
            n_rows, cells = next(batches_of(parquet, [group], schema.names, size))
            for name in schema.names:
                if name not in cells:
                    cells[name] = pa.repeat(pa.scalar(keys.get(name)), n_rows)
            batches.append(pa.record_batch([cells[each.name].cast(each.type) for each in schema], schema))
    return pa.Table.from_batches(batches, schema)


def _typed(
    sample: pa.Table, figures: dict[str, _Figures], overrides: Overrides
) -> tuple[pa.Table, list[LinkedColumn], list[Notice]]:
    """As an upload would type the sample, unless the footers or its lack of values say otherwise."""
    source = source_of("Parquet", sample.schema, sample.to_batches, set())
    fields = dict(zip(source.declared, sample.schema))
    types = {}
    for name, field in fields.items():
        ends = figures.get(field.name, _Figures()).extremes
        if pa.types.is_integer(field.type) and ends and has_long_ids(*ends):
            types[name] = type_of(pa.string())
        elif sample[field.name].null_count == len(sample) and type_of(field.type) == "text":
            types[name] = type_of(field.type)
    typed, notices = type_columns(source, replace(overrides, types=types | dict(overrides.types)))
    columns = []
    for field in typed.schema:
        written = fields[field.name]
        is_blank = sample[written.name].null_count == len(sample) and field.name not in overrides.types
        kind = type_of(written.type if is_blank else field.type)
        is_forced = field.name in overrides.types
        column = LinkedColumn(field.name, written.name, kind, reading_of(field), is_forced)
        if kind == "number" and not (is_forced or column.reading.refusal):
            column = _with_code_named(
                column, typed[field.name], figures.get(written.name, _Figures()).extremes
            )
            notices += [Notice("stray_values", column.reading.refusal)] if column.reading.refusal else []
        columns.append(column)
    return in_open_form(typed), columns, notices


def _with_code_named(
    column: LinkedColumn, sample: pa.ChunkedArray, ends: tuple[float, ...] | None
) -> LinkedColumn:
    """A code for missing, such as -999, that the sample lacks is still the least or the greatest value."""
    unnamed = np.setdiff1d(ends or (), missing_values("number", column.reading.spelling))
    values = pa.array(np.append(sample.to_numpy(), unnamed), pa.float64(), from_pandas=True)
    if (code := with_missing_codes_named(column.name, Typed(values)).reading.suspect) is None:
        return column
    refusal = (
        f"Column '{column.name}' has {as_text(code)}, which looks like a code for missing. Link it with "
        f"?na={as_text(code)} to read that as missing, or with ?type={column.name}:number if it is true."
    )
    return replace(column, reading=replace(column.reading, refusal=refusal, suspect=code))


def _profile(
    sample: pa.Table,
    column: LinkedColumn,
    figures: _Figures | None,
    written: pa.DataType,
    n_rows: int,
    n: int,
) -> ColumnProfile:
    """Counts are scaled up from the `n` rows of the sample. Footers give some figures exactly."""
    found = profile(sample.schema.field(column.name), contiguous(sample[column.name]), None)
    found.type = column.type
    found.refusal = column.reading.refusal
    if n == n_rows:
        return found
    found.n_missing = round(found.n_missing * n_rows / n)
    for level in found.top_levels or ():
        level.count = round(level.count * n_rows / n)
    exact: dict[str, object] = {}
    if figures and not column.reading.spelling.na and column.type == type_of(written) != "text":
        if figures.n_null is not None and not pa.types.is_floating(written):  # a NaN is not null
            exact["n_missing"] = figures.n_null
        if figures.extremes and np.isfinite(figures.extremes).all():
            exact |= {"min": float(figures.extremes[0]), "max": float(figures.extremes[1])}
    estimated = [name for name in _ESTIMATES if name not in exact and getattr(found, name) is not None]
    return found.model_copy(update=exact | {"estimated": estimated})
