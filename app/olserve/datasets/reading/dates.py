"""What a column of dates leaves open: the order of its fields, its century and its zone."""

import datetime
from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow.compute as pc

from olserve.datasets.reading.collect import Cells
from olserve.datasets.reading.source import Overrides
from olserve_core.errors import InputError
from olserve_core.spellings import Spelling
from olserve_core.spellings.dates import SERIAL, date_form, read_dates, read_serial
from olserve_core.spellings.shapes import Shapes

_YEARS_AHEAD = 10
_MONTH_FIRST, _DAY_FIRST = Spelling(day_first=False), Spelling(day_first=True)
_YEAR_FIRST = Spelling(year_first=True)


class Dates:
    """A column's cells, as dates under each order that they could have."""

    def __init__(self, name: str, cells: Cells, shapes: Shapes, overrides: Overrides) -> None:
        self._name = name
        self._cells = cells
        self._overrides = overrides
        self._forms = [(form, at) for shape, at in shapes if (form := date_form(shape))]
        self._read = cache(lambda spelling: read_dates(shapes, spelling))
        self._orders = [Spelling()]
        if any(form.needs_order for form, _ in self._forms):
            self._orders = [_MONTH_FIRST, _DAY_FIRST]
            if all(form.is_short for form, _ in self._forms if form.needs_order):
                self._orders.append(_YEAR_FIRST)

    def fits(self) -> np.ndarray:
        return ~np.isnan([self._read(order) for order in self._orders]).all(axis=0)

    def proven_order(self) -> bool | None:
        """Whether the day comes first, if the cells show it."""
        likeliest = self._likeliest()
        return likeliest[0].day_first if len(likeliest) == 1 else None

    def convert(self, file_order: bool | None) -> tuple[np.ndarray, Spelling]:
        spelling = self._order(file_order)
        if any(form.width("year") == 2 for form, _ in self._forms):
            spelling = replace(spelling, last_year=self._last_year(spelling))
        in_utc = self._read(spelling)
        as_written = replace(spelling, zone=None)
        days = self._read(as_written) if any(form.zone_sign for form, _ in self._forms) else in_utc
        if days is in_utc or not np.array_equal(days, in_utc, equal_nan=True):
            spelling = as_written
        if self._overrides.types.get(self._name) == "date":
            serials = np.flatnonzero(pc.match_substring_regex(self._cells.texts, f"^{SERIAL}$"))
            days[serials] = list(map(read_serial, self._cells.texts.take(serials).to_pylist()))
            spelling = replace(spelling, serial=len(serials) > 0)
        return days, spelling

    def _likeliest(self) -> list[Spelling]:
        """The orders that fit the most rows. The year is not first if that spreads the dates far wider."""
        n_rows = {order: self._cells.n_rows(~np.isnan(self._read(order))) for order in self._orders}
        best = [order for order in self._orders if n_rows[order] == max(n_rows.values())]
        if len(best) > 1 and best[-1] == _YEAR_FIRST:
            spans = [np.fmax.reduce(days) - np.fmin.reduce(days) for days in map(self._read, best)]
            return best[:-1] if spans[-1] > 2 * min(spans[:-1]) else best
        return best

    def _order(self, file_order: bool | None) -> Spelling:
        if self._overrides.year_first and _YEAR_FIRST in self._orders:
            return _YEAR_FIRST
        best = self._likeliest()
        if len(best) == 1:
            return best[0]
        is_settled = self._overrides.day_first is not None or _YEAR_FIRST not in best
        if is_settled and file_order is not None and Spelling(day_first=file_order) in best:
            return Spelling(day_first=file_order)
        differ = np.flatnonzero(np.ptp([self._read(order) for order in best], axis=0) > 0)
        if not len(differ):
            return _YEAR_FIRST if best[-1] == _YEAR_FIRST else Spelling()
        firsts, remedy = "the day or the month", "?day_first=true or ?day_first=false"
        if _YEAR_FIRST in best:
            firsts, remedy = "the year, the day or the month", f"?year_first=true, {remedy}"
        raise InputError(
            "ambiguous_date",
            f"In column '{self._name}', '{self._cells.texts[differ[0]]}' could have {firsts} first, and the "
            f"other columns do not settle it. Add {remedy}.",
        )

    def _last_year(self, order: Spelling) -> int:
        """Two digits may look some years ahead, but not in a column that reaches back before 1969."""
        this_year = datetime.date.today().year
        ahead = replace(order, last_year=this_year + _YEARS_AHEAD)
        reaches_back = (self._read(ahead) < self._read(order)).any()
        return this_year + 1 if reaches_back else ahead.last_year
