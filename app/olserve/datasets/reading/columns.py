"""Type all the columns of a source. What one column leaves ambiguous, the others settle."""

from collections.abc import Collection, Iterable
from typing import Any

import pyarrow as pa

from olserve.datasets.arrays import field_of
from olserve.datasets.reading.collect import Collector, collect
from olserve.datasets.reading.infer import Draft, Evidence, Typed
from olserve.datasets.reading.source import Overrides, Source, unreadable
from olserve.datasets.threads import map_ahead
from olserve_core.errors import InputError, Notice, did_you_mean
from olserve_core.spellings import Spelling
from olserve_core.spellings.numbers import Mark, number_form
from olserve_core.spellings.shapes import shape_of
from olserve_core.table import Reading


def type_columns(source: Source, overrides: Overrides) -> tuple[pa.Table, list[Notice]]:
    as_text = {name for name, kind in overrides.types.items() if kind != "number"} | overrides.keep_na
    collectors, n_blank = collect(source, as_text)
    if not collectors:
        raise unreadable("The file has no data rows. Send a header and at least one row.")
    _check_names([*overrides.types, *overrides.keep_na], collectors)
    typed = _convert(source, collectors, overrides)
    for name in source.unnamed:
        if typed[name].array.null_count == len(typed[name].array) and len(typed) > 1:
            del typed[name]
    warnings = [column.warning for column in typed.values() if column.warning]
    if n_blank:
        warnings.append(Notice("blank_rows", f"Rows with nothing in any cell were left out: {n_blank:,}."))
    fields = [field_of(name, column.array.type, column.reading) for name, column in typed.items()]
    return pa.table([column.array for column in typed.values()], schema=pa.schema(fields)), warnings


def _convert(source: Source, collectors: dict[str, Collector], overrides: Overrides) -> dict[str, Typed]:
    n_rows = max(column.n_rows for column in collectors.values())

    def draft_all(chosen: dict[str, Collector]) -> dict[str, Draft]:
        def draft(name: str) -> Draft:
            return Draft(name, chosen[name].cells(), overrides.types.get(name), name in overrides.keep_na)

        if again := {name for name, column in chosen.items() if column.is_respelled}:
            chosen = chosen | collect(source, again, only=again)[0]
        return dict(zip(chosen, map_ahead(draft, chosen, n_rows)))

    drafts = draft_all({name: column for name, column in collectors.items() if column.as_text})
    plain = {name: column for name, column in collectors.items() if not column.as_text}
    marks = [column.mark for column in plain.values() if column.mark_is_proven]
    marks += [draft.evidence.proven for draft in drafts.values() if draft.type == "number"]  # type: ignore[misc]
    file_mark = overrides.decimal or _unanimous(marks)
    # With no decimal comma anywhere, 1.234 is what it is to any program; but semicolons hint at one.
    points_are_usual = "," not in marks and source.delimiter != ";"
    assumed = file_mark or ("." if points_are_usual else None)
    drafts |= draft_all(
        {n: c for n, c in plain.items() if c.mark not in (None, assumed) and not c.mark_is_proven}
    )
    orders = [draft.evidence.proven for draft in drafts.values() if draft.type == "date"]
    file_order = _unanimous(orders) if overrides.day_first is None else overrides.day_first

    def convert(name: str) -> Typed:
        draft = drafts.pop(name)
        if draft.type == "date":
            return draft.convert(".", _settle_order(name, draft.evidence, file_order))
        return draft.convert(_settle_mark(name, draft.evidence, file_mark, points_are_usual), None)

    names = [name for name in collectors if name in drafts]
    typed = dict(zip(names, map_ahead(convert, names, n_rows)))
    return {
        name: typed.get(name) or Typed(column.numbers(), Reading(Spelling(column.mark or file_mark or ".")))
        for name, column in collectors.items()
    }


def _unanimous(votes: Iterable[Any]) -> Any:
    cast = set(votes) - {None}
    return cast.pop() if len(cast) == 1 else None


def _settle_mark(name: str, evidence: Evidence, file_mark: Mark | None, points_are_usual: bool) -> Mark:
    if evidence.doubtful is None:
        return _unanimous([evidence.proven]) or file_mark or "."
    if file_mark:
        return file_mark
    form = number_form(shape_of(evidence.doubtful))
    if form and points_are_usual:
        # Dollars and pounds have no third decimal, and a point in anything but money is a decimal point.
        is_money = form.unit is not None and form.unit in "$£€"
        if form.unit in ("$", "£") if "," in evidence.doubtful else not is_money:
            return "."
    raise InputError(
        "ambiguous_number",
        f"In column '{name}', '{evidence.doubtful}' could have a decimal mark or a thousands separator, "
        "and the other columns do not settle it. Add ?decimal=. if one and a half is 1.5, "
        "or ?decimal=, if it is 1,5.",
    )


def _settle_order(name: str, evidence: Evidence, file_order: bool | None) -> bool | None:
    if isinstance(evidence.proven, bool):
        return evidence.proven
    if evidence.doubtful and file_order is None:
        raise InputError(
            "ambiguous_date",
            f"In column '{name}', '{evidence.doubtful}' could have the day or the month first, and the "
            "other columns do not settle it. Add ?day_first=true or ?day_first=false.",
        )
    return file_order


def _check_names(wanted: Iterable[str], names: Collection[str]) -> None:
    for name in wanted:
        if name not in names:
            message = (
                f"An override names '{name}', but the file has no such column.{did_you_mean(name, names)}"
            )
            raise InputError("unknown_column", message)
