"""From a target column to a recipe: the rows to fit, the columns to leave out, and the candidate terms."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from olserve_core.auto.candidates import candidate_terms
from olserve_core.auto.leaks import find_leaks
from olserve_core.design.training import rows_where
from olserve_core.errors import InputError, Notice, listing
from olserve_core.formula import quote
from olserve_core.progress import Progress
from olserve_core.recipe import Recipe
from olserve_core.screening.columns import Exclusion, likely_groups, reason_to_exclude, renames
from olserve_core.screening.profile import Profile
from olserve_core.screening.target import SetAside, set_aside, takes_log
from olserve_core.table import Table

_LEAST_ROWS = 5


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    excluded: tuple[Exclusion, ...]
    set_aside: SetAside
    warnings: tuple[Notice, ...]


def plan(
    target: str,
    table: Table,
    options: Recipe,
    predictors: Sequence[str] | None,
    exclude: Sequence[str],
    progress: Progress,
) -> Plan:
    """`options` is the recipe but for its formula."""
    table.require(target, *(predictors or ()), *exclude, *filter(None, (options.group, options.weights)))
    column = table[target]
    if column.reading.refusal or column.type != "number":
        raise InputError("wrong_type", column.reading.refusal or f"The target '{target}' must hold numbers.")
    rows = rows_where(options.where, table)
    if options.weights is not None and table[options.weights].type != "text":
        rows = rows[table[options.weights].values[rows] > 0]
    rows = rows[~np.isnan(column.values[rows])]
    values = column.values[rows]
    if len(rows) < _LEAST_ROWS or values.min() == values.max():
        message = (
            f"An automatic model needs {_LEAST_ROWS} or more rows in which '{target}' is given, and varies."
        )
        raise InputError("no_rows", message)
    aside, where = set_aside(target, table, rows), options.where
    if aside.kept:
        kept = f"is.na({quote(target)}) | {aside.kept}" if np.isnan(column.values).any() else aside.kept
        where = kept if where is None else f"({where}) & ({kept})"
        rows = np.intersect1d(rows, rows_where(where, table), assume_unique=True)

    def profile(name: str) -> Profile:
        return Profile(name, table[name].take(rows))

    reserved = {options.group: "group: it only keeps rows together", options.weights: "weights"}
    reserved |= dict.fromkeys(exclude, "requested: it is named in exclude")
    others = [name for name in table.names if name != target]
    profiles = [profile(name) for name in others]
    groups = likely_groups(profiles) if options.group is None else [profile(options.group)]
    reasons: dict[str, str] = {}
    for done, each in enumerate(p for p in profiles if predictors is None or p.name in predictors):
        progress(done / len(profiles))
        twin = next((group.name for group in groups if group is not each and renames(each, group)), None)
        reason = (
            reserved.get(each.name)
            or reason_to_exclude(each)
            or (twin and f"identifier: it is another name for {twin}")
        )
        reasons[each.name] = reason or ""
    usable = [each for each in profiles if reasons.get(each.name) == ""]
    leaks = find_leaks(profile(target), usable)
    if predictors is None and len(leaks) < len(usable):  # otherwise the request leaves no choice
        reasons, leaks = (
            reasons | {name: f"leak: {how}, so it gives the target away" for name, how in leaks.items()},
            {},
        )
    terms = candidate_terms([each for each in usable if not reasons[each.name]])
    response = f"log({quote(target)})" if takes_log(values) else quote(target)
    return Plan(
        replace(options, formula=f"{response} ~ {' + '.join(terms) or 1}", where=where),
        tuple(Exclusion(name, reason) for name, reason in reasons.items() if reason),
        aside,
        tuple(_warnings(target, aside, groups if options.group is None else [], leaks)),
    )


def _warnings(
    target: str, aside: SetAside, groups: Sequence[Profile], leaks: dict[str, str]
) -> Iterator[Notice]:
    for name, how in leaks.items():
        yield Notice(
            "possible_leak", f"'{name}' was kept, though {how}. Leave it out if a new row will not have it."
        )
    if aside.n:
        yield Notice(
            "placeholders_set_aside",
            f"{aside.n:,} rows were set aside, as their {target} looks like a placeholder or an error: rows "
            f"{listing(aside.rows)}. The rest have {aside.kept}. To keep them all, fit the formula as it is.",
        )
    if groups:
        yield Notice(
            "likely_group",
            f"Many rows share their '{groups[0].name}', and are alike, so metrics and intervals are too "
            f'hopeful for a new one. Fit again with "group": "{groups[0].name}".',
        )
