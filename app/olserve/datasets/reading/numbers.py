"""What a column of numbers leaves open: its decimal mark, its unit, and whether it holds codes."""

import re
from collections import Counter

import numpy as np
import pyarrow.compute as pc

from olserve.datasets.reading.collect import Cells
from olserve.datasets.reading.source import Overrides
from olserve_core.errors import InputError
from olserve_core.spellings import Spelling
from olserve_core.spellings.numbers import Mark, NumberForm, is_currency, number_form, read_numbers
from olserve_core.spellings.shapes import Shapes
from olserve_core.spellings.words import EXACT_INTEGERS

_GRADE = re.compile(r"99?[KM]")
"""As in 18K gold and a term of 3M. A column of nothing else holds no amounts."""


class Numbers:
    """A column's cells, in groups that are written alike."""

    def __init__(
        self, name: str, cells: Cells, shapes: Shapes, present: np.ndarray, overrides: Overrides
    ) -> None:
        self._name = name
        self._cells = cells
        self._shapes = shapes
        self._decimal = overrides.decimal
        groups = [(shape, at[present[at]]) for shape, at in shapes if number_form(shape)]
        self._are_grades = all(_GRADE.fullmatch(shape) for shape, at in groups if len(at))
        self._forms = [(form, at) for shape, at in groups if len(at) and (form := number_form(shape))]
        self._votes: Counter[Mark] = Counter()
        for form, at in self._forms:
            if form.proves:
                self._votes[form.proves] += self._cells.n_rows(at)

    def fits(self) -> np.ndarray:
        is_number = np.zeros(len(self._cells.texts), bool)
        for _, at in self._forms:
            is_number[at] = True
        return is_number

    def proven_mark(self) -> Mark | None:
        return self._votes.most_common(1)[0][0] if self._votes else None

    def code(self) -> str | None:
        """A cell that shows that the column holds codes, which must stay as they are written."""
        if not self._are_grades and not all(form.bare or form.is_code for form, _ in self._forms):
            return None
        for form, at in self._forms:
            if form.is_code or self._are_grades:
                return self._cells.texts[at[0]].as_py()
            if form.digits.stop - form.digits.start > 15:
                texts = self._shapes.texts.take(at)
                if (is_long := np.abs(read_numbers(Shapes(texts), ".")) >= EXACT_INTEGERS).any():
                    return texts[is_long.argmax()].as_py()
        return None

    def convert(self, file_mark: Mark | None, points_are_usual: bool) -> tuple[np.ndarray, Spelling]:
        """NaN where a cell is no number, or is in another unit than the rest."""
        mark = self._settle_mark(file_mark, points_are_usual)
        values = read_numbers(self._shapes, mark)
        forms = [(form, at) for form, at in self._forms if mark in form.groups]
        unit = self._main_unit(forms)
        for form, at in forms:
            if form.unit != unit and (form.unit or unit == "%"):
                values[at[values[at] != 0]] = np.nan
        return values, Spelling(mark, any(form.groups[mark] for form, _ in forms), unit)

    def _settle_mark(self, file_mark: Mark | None, points_are_usual: bool) -> Mark:
        doubtful = [(form, at) for form, at in self._forms if form.ambiguous]
        # One mistyped 1,5 must not turn a thousand cells like 1.234 into thousands.
        if sum(self._cells.n_rows(at) for _, at in doubtful) <= self._votes.total():
            return self.proven_mark() or file_mark or "."
        if self._decimal:
            return self._decimal
        form, at = doubtful[0]
        example = self._shapes.texts[at[0]].as_py()
        separator = "," if "," in example[form.digits] else "."
        mark = file_mark
        if not mark and points_are_usual:
            # Dollars and pounds have no third decimal, and a point in anything but money is a decimal point.
            is_plain = form.unit in ("$", "£") if separator == "," else not is_currency(form.unit)
            mark = "." if is_plain else None
        if mark and (mark != separator or not self._look_like_thousands(doubtful, bool(file_mark))):
            return mark
        raise InputError(
            "ambiguous_number",
            f"In column '{self._name}', '{example}' could have a decimal mark or a thousands separator, "
            "and the other columns do not settle it. Add ?decimal=. if one and a half is 1.5, "
            "or ?decimal=, if it is 1,5.",
        )

    def _look_like_thousands(self, doubtful: list[tuple[NumberForm, np.ndarray]], has_evidence: bool) -> bool:
        """As in `850, 990, 1.100`: a program that writes decimals pads either all of them or none."""
        if self._votes or any(form.power for form, _ in doubtful):
            return False
        texts = self._shapes.texts.take(np.concatenate([at for _, at in doubtful]))
        n_padded = pc.match_substring_regex(texts, r"[.,]\d\d0").true_count
        whole = [form for form, _ in self._forms if not form.ambiguous]
        widths = {form.digits.stop - form.digits.start for form in whole}
        if widths:
            return max(widths) <= 3 and (3 in widths or n_padded > 0)
        return not has_evidence and n_padded == len(texts) > 1

    def _main_unit(self, forms: list[tuple[NumberForm, np.ndarray]]) -> str | None:
        """Bare numbers may stand among amounts of one currency, but 95 and 95% cannot both be right."""
        units: Counter[str | None] = Counter()
        for form, at in forms:
            units[form.unit] += self._cells.n_rows(at)
        n_bare = units.pop(None, 0)
        if units["%"] < n_bare:
            del units["%"]
        return units.most_common(1)[0][0] if units else None
