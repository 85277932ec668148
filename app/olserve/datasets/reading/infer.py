"""Decide what one column of text holds, from all of its cells, and convert it."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from olserve.datasets.arrays import as_levels, type_of
from olserve.datasets.reading.collect import Cells, as_cells, narrowed
from olserve.datasets.reading.dates import Dates
from olserve.datasets.reading.levels import merge_spellings
from olserve.datasets.reading.numbers import Numbers
from olserve.datasets.reading.source import Overrides
from olserve.datasets.rows import without_defusing
from olserve_core.errors import InputError, Notice, listing
from olserve_core.spellings import ColumnType, Spelling
from olserve_core.spellings.cells import missing_values
from olserve_core.spellings.dates import date_form
from olserve_core.spellings.numbers import Mark, number_form
from olserve_core.spellings.shapes import Shapes, shape_of
from olserve_core.spellings.words import BOOLEANS, MISSING, NO_VALUE, NULL_MARKERS, TRUTHS, narrow
from olserve_core.table import Column, Reading, to_arrow

_SAMPLE_SIZE = 100
_LONGEST_USUAL = 50
_MANY_LEVELS = 10
_PLACEHOLDER = (
    r"(?i)^'?([^\pL\pN]+|n[./]?[ad]\.?|k\. ?a\.|x+|unk|unknown|missing|undefined|nil|blank|empty|tb[acd]|poa"
    r"|no data|not (available|applicable|known|specified|given|stated)|#\S+[!?])$"
)
"""What people type where they have no value. However common, it does not make a factor of the numbers."""


@dataclass(frozen=True)
class Typed:
    array: pa.Array | pa.ChunkedArray
    reading: Reading = field(default_factory=Reading)
    warnings: Sequence[Notice] = ()


class Draft:
    """A column of text cells, on its way to a type."""

    def __init__(self, name: str, cells: Cells, overrides: Overrides, is_csv: bool) -> None:
        self.name = name
        self._cells = cells
        self._overrides = overrides
        self._is_csv = is_csv
        self._forced = overrides.types.get(name)
        self._keep_na = name in overrides.keep_na
        self._present = ~_among(cells.texts, {*NO_VALUE, *overrides.na}) & (cells.counts > 0)
        self.type = self._forced or self._guess_type()

    @cached_property
    def _shapes(self) -> Shapes:
        texts = self._cells.texts
        if pc.match_substring_regex(texts.filter(pc.invert(pc.string_is_ascii(texts))), "[０-９]").true_count:
            texts = pa.array(map(narrow, texts.to_pylist()), pa.string())
        return Shapes(texts)

    @cached_property
    def numbers(self) -> Numbers:
        return Numbers(self.name, self._cells, self._shapes, self._present, self._overrides)

    @cached_property
    def dates(self) -> Dates:
        return Dates(self.name, self._cells, self._shapes, self._overrides)

    def convert(self, file_mark: Mark | None, points_are_usual: bool, file_order: bool | None) -> Typed:
        if self.type == "text":
            return self._as_text(may_merge=not self._forced)
        if self.type == "date":
            return self._checked(*self.dates.convert(file_order))
        if self.type == "boolean":
            truths = np.array([*TRUTHS.values(), np.nan])
            positions = pc.index_in(pc.ascii_lower(self._cells.texts), pa.array(list(TRUTHS))).fill_null(-1)
            return self._checked(truths[positions.to_numpy()], Spelling())
        if not self._forced and (code := self.numbers.code()):
            message = (
                f"Column '{self.name}' is text, so that codes such as {code} stay exact. "
                f"If it holds quantities, upload with ?type={self.name}:number."
            )
            return replace(self._as_text(), warnings=[Notice("codes_kept_as_text", message)])
        return self._checked(*self.numbers.convert(file_mark, points_are_usual))

    def proven(self) -> Typed | None:
        """The numbers or dates, if they leave no doubt for the file's other columns to settle."""
        if self.type == "date" or (self.type == "number" and self.numbers.proven_mark()):
            with suppress(InputError):
                typed = self.convert(None, False, None)
                return None if typed.warnings else typed
        return None

    def _guess_type(self) -> ColumnType:
        if not self._present.any():
            is_missing = _among(self._cells.texts, {*MISSING, *NULL_MARKERS, *self._overrides.na})
            return "text" if self._keep_na or self._cells.n_rows(~is_missing) else "number"
        if not self._keep_na and self._is_boolean():
            return "boolean"
        if self._is_plainly_words():
            return "text"
        if self._is_meant(self.numbers.fits()):
            return "number"
        return "date" if self._is_meant(self.dates.fits()) else "text"

    def _is_boolean(self) -> bool:
        texts = self._cells.texts
        is_possible = texts[self._present.argmax()].as_py().lower() in BOOLEANS
        return is_possible and bool(_among(pc.ascii_lower(texts), BOOLEANS)[self._present].all())

    def _is_plainly_words(self) -> bool:
        """Spares free text the full scan. A column that `_is_meant` would accept cannot pass for words."""
        sample = np.flatnonzero(self._present)
        if len(sample) > _SAMPLE_SIZE:
            random = np.random.default_rng(0)
            ends = np.cumsum(self._cells.counts[sample])
            by_rows = sample[np.searchsorted(ends, random.integers(ends[-1], size=_SAMPLE_SIZE), "right")]
            sample = np.append(random.choice(sample, _SAMPLE_SIZE), by_rows)
        texts = self._cells.texts.take(sample).to_pylist()
        candidates = [narrow(text) for text in texts if len(text) <= _LONGEST_USUAL and not text.isalpha()]
        n_values = sum(bool(number_form(shape) or date_form(shape)) for shape in map(shape_of, candidates))
        return n_values <= (_SAMPLE_SIZE // 10 if len(sample) > _SAMPLE_SIZE else 0)

    def _is_meant(self, fits: np.ndarray) -> bool:
        """Whether the cells that do not fit are strays, or else the column is a factor such as 1, 2, 3+."""
        fits = fits & self._present
        strays = np.flatnonzero(self._present & ~fits)
        strays = strays[~np.asarray(pc.match_substring_regex(self._cells.texts.take(strays), _PLACEHOLDER))]
        n_rows = self._cells.n_rows(fits) + self._cells.n_rows(strays)
        few_rows = self._cells.n_rows(strays) <= max(n_rows / 5, min(2, n_rows / 3))
        return bool(fits.any() and (few_rows or fits.sum() >= max(_MANY_LEVELS, len(strays))))

    def _checked(self, values: np.ndarray, spelling: Spelling) -> Typed:
        """The converted column, unless that would lose cells that the user has not agreed to lose."""
        strays = self._present & np.isnan(values)
        warnings = []
        if strays.any():
            rows = np.flatnonzero(strays[self._cells.codes])
            where = named_cells(rows, self._cells.texts.take(self._cells.codes[rows[:5]]).to_pylist())
            if not self._forced:
                refusal = (
                    f"Column '{self.name}' holds {self.type}s, but these cells do not fit: {where}. "
                    f"Correct them, or upload with ?type={self.name}:{self.type} to read them as missing, "
                    f"or with ?type={self.name}:text to use the column as a factor."
                )
                text = self._as_text()
                reading = replace(text.reading, refusal=refusal)
                return Typed(text.array, reading, [Notice("stray_values", refusal)])
            if np.isnan(values).all():
                message = f"No cell of column '{self.name}' is a {self.type}: {where}."
                raise InputError("invalid_type", message)
            message = f"In column '{self.name}', cells that are not {self.type}s are now missing: {where}."
            warnings.append(Notice("stray_values", message))
        spelling = replace(spelling, na=self._overrides.na)
        values[~self._present | np.isin(values, missing_values(self.type, spelling))] = np.nan
        distinct = narrowed(values) if self.type == "number" else to_arrow(Column(self.type, values))
        return Typed(distinct.take(self._cells.codes), Reading(spelling), warnings)

    def _as_text(self, may_merge: bool = False) -> Typed:
        texts = self._cells.texts
        markers = [] if self._keep_na else texts.filter(_among(texts, NULL_MARKERS)).unique().to_pylist()
        na = (*self._overrides.na, *sorted(markers))
        kept = ~_among(texts, {"", *na} if self._keep_na else {*MISSING, *na}) & (self._cells.counts > 0)
        texts = without_defusing(texts) if self._is_csv else texts
        merged: tuple[str, ...] = ()
        warnings: list[Notice] = []
        if may_merge:
            present = Cells(texts, self._cells.codes, self._cells.counts * kept)
            texts, merged, warnings = merge_spellings(self.name, present)
        array = as_levels(pa.array(self._cells.codes), texts, kept)
        levels = array.dictionary
        lists = len(levels) > 0 and all(levels[end].as_py()[0] in "[{" for end in (0, -1))
        return Typed(
            array, Reading(Spelling(na=na, keep_na=self._keep_na, merged=merged, lists=lists)), warnings
        )


def converted_like(first: Typed, name: str, overrides: Overrides, texts: pa.Array) -> pa.Array | None:
    """More cells of a `proven` column, if they are all written as its first ones are."""
    spelling = first.reading.spelling
    kind = type_of(first.array.type)
    draft = Draft(name, as_cells(texts), replace(overrides, types={name: kind}), is_csv=False)
    with suppress(InputError):
        typed = draft.convert(spelling.decimal, False, spelling.day_first)
        is_alike = typed.reading.spelling in (spelling, replace(spelling, grouped=False))
        if is_alike and not typed.warnings and (kind == "number" or typed.array.type == first.array.type):
            return typed.array
    return None


def named_cells(rows: np.ndarray, first_texts: Sequence[str]) -> str:
    cells = [f"row {row + 1} ({text[:40]!r})" for row, text in zip(rows[:5], first_texts)]
    return listing(cells) + (f" and {len(rows) - len(cells):,} more" if len(rows) > len(cells) else "")


def _among(texts: pa.StringArray, words: Iterable[str]) -> np.ndarray:
    return pc.is_in(texts, pa.array(list(words), pa.string())).to_numpy(zero_copy_only=False)
