"""Decide what one column holds, from all of its cells, and convert it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from olserve.datasets.arrays import as_levels
from olserve.datasets.reading.chunks import narrowed
from olserve.datasets.reading.collect import Cells
from olserve_core.errors import InputError, Notice, listing
from olserve_core.spellings import ColumnType, Spelling
from olserve_core.spellings.dates import date_form, read_dates
from olserve_core.spellings.numbers import Mark, NumberForm, number_form, read_numbers
from olserve_core.spellings.shapes import Shapes, shape_of
from olserve_core.spellings.words import BOOLEANS, EXACT_INTEGERS, MISSING, NO_VALUE, TRUTHS
from olserve_core.table import Column, Reading, to_arrow

_SAMPLE_SIZE = 100
_LONGEST_USUAL = 50
_MANY_LEVELS = 10


@dataclass(frozen=True)
class Typed:
    array: pa.Array | pa.ChunkedArray
    reading: Reading = field(default_factory=Reading)
    warning: Notice | None = None


@dataclass(frozen=True)
class Evidence:
    """What a column's own cells say of a convention: the decimal mark, or whether the day comes first."""

    proven: Mark | bool | None = None
    doubtful: str | None = None
    """A cell that reads either way, if the column needs the rest of the file to settle it."""


class Draft:
    """A column of text cells, on its way to a type."""

    def __init__(self, name: str, cells: Cells, forced: ColumnType | None, keep_na: bool) -> None:
        self.name, self._cells, self._forced, self._keep_na = name, cells, forced, keep_na
        self._present = ~_among(cells.texts, NO_VALUE) & (cells.counts > 0)
        self.type = forced or self._guess_type()
        self.evidence = Evidence()
        if self.type == "number":
            self.evidence = self._decimal_evidence()
        elif self.type == "date":
            self.evidence = self._order_evidence()

    def convert(self, mark: Mark, day_first: bool | None) -> Typed:
        if self.type == "text":
            return self._as_text()
        if self.type == "number":
            return self._as_numbers(mark)
        if self.type == "date":
            return self._checked(
                self._dates[bool(day_first)], Spelling(day_first=day_first if self._needs_order else None)
            )
        truths = np.array([*TRUTHS.values(), np.nan])
        positions = pc.index_in(pc.ascii_lower(self._cells.texts), pa.array(list(TRUTHS))).fill_null(-1)
        return self._checked(truths[positions.to_numpy()], Spelling())

    @cached_property
    def _shapes(self) -> Shapes:
        return Shapes(self._cells.texts)

    @cached_property
    def _numbers(self) -> list[tuple[NumberForm, np.ndarray]]:
        return [(form, at) for shape, at in self._shapes if (form := number_form(shape))]

    @cached_property
    def _dates(self) -> tuple[np.ndarray, np.ndarray]:
        """The cells with the month first, and with the day first."""
        month_first = read_dates(self._shapes, Spelling())
        return month_first, read_dates(
            self._shapes, Spelling(day_first=True)
        ) if self._needs_order else month_first

    @cached_property
    def _needs_order(self) -> bool:
        return any(form.needs_order for shape, _ in self._shapes if (form := date_form(shape)))

    def _rows(self, which: np.ndarray) -> int:
        return int(self._cells.counts[which].sum())

    def _guess_type(self) -> ColumnType:
        texts = self._cells.texts
        if not self._present.any():
            has_level = self._keep_na or self._rows(~_among(texts, MISSING))
            return "text" if has_level else "number"
        if not self._keep_na and self._is_boolean():
            return "boolean"
        if self._is_plainly_words():
            return "text"
        is_number = np.zeros(len(texts), bool)
        for _, at in self._numbers:
            is_number[at] = True
        if self._is_meant(is_number):
            return "number"
        return "date" if self._is_meant(~np.isnan(np.fmax(*self._dates))) else "text"

    def _is_boolean(self) -> bool:
        texts = self._cells.texts
        is_possible = texts[self._present.argmax()].as_py().lower() in BOOLEANS
        return is_possible and bool(_among(pc.ascii_lower(texts), BOOLEANS)[self._present].all())

    def _is_plainly_words(self) -> bool:
        """Spares free text the full scan. A column that `_is_meant` would accept cannot pass for words."""
        sample = np.flatnonzero(self._present)
        if len(sample) > _SAMPLE_SIZE:
            random, ends = np.random.default_rng(0), np.cumsum(self._cells.counts[sample])
            by_rows = sample[np.searchsorted(ends, random.integers(ends[-1], size=_SAMPLE_SIZE), "right")]
            sample = np.append(random.choice(sample, _SAMPLE_SIZE), by_rows)
        texts = self._cells.texts.take(sample).to_pylist()
        candidates = [text for text in texts if len(text) <= _LONGEST_USUAL and not text.isalpha()]
        n_values = sum(bool(number_form(shape) or date_form(shape)) for shape in map(shape_of, candidates))
        return n_values <= (_SAMPLE_SIZE // 10 if len(sample) > _SAMPLE_SIZE else 0)

    def _is_meant(self, fits: np.ndarray) -> bool:
        """Whether the cells that do not fit are strays, or else the column is a factor such as 1, 2, 3+."""
        strays = self._present & ~fits
        n_rows = self._rows(self._present)
        few_rows = self._rows(strays) <= max(n_rows / 5, min(2, n_rows / 3))
        return few_rows or bool(fits.sum() >= max(_MANY_LEVELS, strays.sum()))

    def _decimal_evidence(self) -> Evidence:
        votes: Counter[Mark] = Counter()
        for form, at in self._numbers:
            if form.proves:
                votes[form.proves] += self._rows(at)
        doubtful = [at for form, at in self._numbers if form.ambiguous]
        # One mistyped 1,5 must not turn a thousand cells like 1.234 into thousands.
        outnumbered = sum(map(self._rows, doubtful)) > votes.total()
        example = self._cells.texts[doubtful[0][0]].as_py() if outnumbered else None
        return Evidence(votes.most_common(1)[0][0] if votes else None, example)

    def _order_evidence(self) -> Evidence:
        month_first, day_first = self._dates
        lead = self._rows(~np.isnan(day_first)) - self._rows(~np.isnan(month_first))
        if lead:
            return Evidence(lead > 0)
        doubtful = np.flatnonzero(np.abs(month_first - day_first) > 0)
        return Evidence(doubtful=self._cells.texts[doubtful[0]].as_py() if len(doubtful) else None)

    def _as_numbers(self, mark: Mark) -> Typed:
        values = read_numbers(self._shapes, mark)
        forms = [(form, at) for form, at in self._numbers if mark in form.groups]
        if not self._forced:
            codes = [
                at if form.is_code else at[np.abs(values[at]) >= EXACT_INTEGERS]
                for form, at in forms
                if form.bare
            ]
            if any(map(len, codes)) and all(form.bare for form, _ in forms):
                return self._as_codes(np.concatenate(codes).min())
            if any(map(len, codes)) and all(form.unit is None for form, _ in forms):
                values[np.concatenate(codes)] = np.nan  # codes among decimals: only the user can tell which
        unit = self._main_unit(forms)
        for form, at in forms:
            if form.unit != unit and (form.unit or unit == "%"):
                values[at[values[at] != 0]] = np.nan
        return self._checked(values, Spelling(mark, any(form.groups[mark] for form, _ in forms), unit))

    def _main_unit(self, forms: list[tuple[NumberForm, np.ndarray]]) -> str | None:
        """Bare numbers may stand among amounts of one currency, but 95 and 95% cannot both be right."""
        units: Counter[str | None] = Counter()
        for form, at in forms:
            units[form.unit] += self._rows(at)
        n_bare = units.pop(None, 0)
        if units["%"] < n_bare:
            del units["%"]
        return units.most_common(1)[0][0] if units else None

    def _as_codes(self, example: int) -> Typed:
        message = (
            f"Column '{self.name}' is text, so that codes such as {self._cells.texts[example]} stay exact. "
            f"If it holds quantities, upload with ?type={self.name}:number."
        )
        return replace(self._as_text(), warning=Notice("codes_kept_as_text", message))

    def _checked(self, values: np.ndarray, spelling: Spelling) -> Typed:
        """The converted column, unless that would lose cells that the user has not agreed to lose."""
        strays = self._present & np.isnan(values)
        warning = None
        if strays.any():
            rows = np.flatnonzero(strays[self._cells.codes])
            cells = [
                f"row {row + 1} ({self._cells.texts[self._cells.codes[row]].as_py()[:40]!r})"
                for row in rows[:5]
            ]
            more = f" and {len(rows) - len(cells):,} more" if len(rows) > len(cells) else ""
            where = listing(cells) + more
            if not self._forced:
                refusal = (
                    f"Column '{self.name}' holds mostly {self.type}s, but these cells do not fit: {where}. "
                    f"Correct them, or upload with ?type={self.name}:{self.type} to read them as missing, "
                    f"or with ?type={self.name}:text to use the column as a factor."
                )
                text = self._as_text()
                return Typed(
                    text.array, replace(text.reading, refusal=refusal), Notice("stray_values", refusal)
                )
            if np.isnan(values).all():
                raise InputError(
                    "invalid_type", f"No cell of column '{self.name}' is a {self.type}: {where}."
                )
            message = f"In column '{self.name}', cells that are not {self.type}s are now missing: {where}."
            warning = Notice("stray_values", message)
        distinct = narrowed(values) if self.type == "number" else to_arrow(Column(self.type, values))
        return Typed(distinct.take(self._cells.codes), Reading(spelling), warning)

    def _as_text(self) -> Typed:
        texts = self._cells.texts
        kept = ~_among(texts, {""} if self._keep_na else MISSING) & (self._cells.counts > 0)
        array = as_levels(pa.array(self._cells.codes), texts, kept)
        levels = array.dictionary
        lists = len(levels) > 0 and all(levels[end].as_py()[0] in "[{" for end in (0, -1))
        return Typed(array, Reading(Spelling(keep_na=self._keep_na, lists=lists)))


def _among(texts: pa.StringArray, words: Iterable[str]) -> np.ndarray:
    return pc.is_in(texts, pa.array(list(words), pa.string())).to_numpy(zero_copy_only=False)
