"""From a target column to a recipe: the rows to fit, the columns to leave out, and the formula."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from olserve_core.auto.leaks import find_leaks
from olserve_core.auto.terms import Use, uses_of, with_room
from olserve_core.design.language import evaluate_weights
from olserve_core.design.ramps import off_the_globe
from olserve_core.design.training import rows_where
from olserve_core.errors import InputError, Notice, listing, row_numbers
from olserve_core.formula import quote
from olserve_core.progress import Progress
from olserve_core.recipe import Recipe
from olserve_core.screening.columns import Exclusion, likely_groups, reason_to_exclude, renames
from olserve_core.screening.profile import Profile
from olserve_core.screening.target import SetAside, set_aside, takes_log
from olserve_core.table import Table

_LEAST_ROWS = 5
_NO_ROOM = "surplus: the model has no room for it, and it shows no plain link with the target"


@dataclass(frozen=True)
class Request:
    """What is asked of an automatic model, beside the options of any fit."""

    target: str
    predictors: Sequence[str] | None = None
    exclude: Sequence[str] = ()
    time: str | None = None
    interactions: bool = True


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    excluded: tuple[Exclusion, ...]
    set_aside: SetAside
    warnings: tuple[Notice, ...]


def plan(request: Request, table: Table, options: Recipe, progress: Progress) -> Plan:
    """`options` is the recipe but for its formula."""
    target = request.target
    required = [*filter(None, [request.time]), *options.monotone]
    table.require(
        target, *(request.predictors or ()), *request.exclude, *required, *filter(None, [options.group])
    )
    rows, where, aside = _rows(target, table, options)
    profiles = {name: Profile(name, table[name].take(rows)) for name in table.names}
    price = profiles.pop(target)
    groups = [profiles.get(options.group, price)] if options.group else likely_groups([*profiles.values()])
    reasons = dict(_screened(request, options, [*profiles.values()], groups, progress))
    leaks = find_leaks(price, [each for name, each in profiles.items() if name not in reasons])
    if request.predictors is None and len(leaks) + len(reasons) < len(profiles):  # else there is no choice
        for name in leaks.keys() - required:
            reasons[name] = f"leak: {leaks.pop(name)}, so it gives the target away"
    usable = [each for name, each in profiles.items() if name not in reasons]
    is_logged = takes_log(price.column.values)
    response = np.log(price.column.values) if is_logged else price.column.values
    uses = list(uses_of(usable, response, _time(request, table, usable), options.monotone))
    taken = with_room([use for use in uses if use.terms], response, required)
    reasons |= _unused(uses, taken)
    for name in required:
        if reason := "it is the target" if name == target else reasons.get(name):
            message = f"'{name}' is named in time or monotone, but the model cannot use it ({reason})."
            raise InputError("invalid_request", message)
    terms = [term for use in taken for term in use.terms]
    formula = _formula(f"log({quote(target)})" if is_logged else quote(target), terms, request.interactions)
    warnings = *_warnings(target, aside, [] if options.group else groups, leaks), *_misplaced(taken, rows)
    excluded = tuple(Exclusion(name, reasons[name]) for name in profiles if name in reasons)
    return Plan(replace(options, formula=formula, where=where), excluded, aside, warnings)


def _rows(target: str, table: Table, options: Recipe) -> tuple[np.ndarray, str | None, SetAside]:
    """The rows to fit, the condition that they meet, and those whose target is only a placeholder."""
    column = table[target]
    if column.type != "number" or (column.reading.refusal and column.reading.suspect is None):
        raise InputError("wrong_type", column.reading.refusal or f"The target '{target}' must hold numbers.")
    rows = rows_where(options.where, table)
    if options.weights is not None:
        rows = rows[evaluate_weights(options.weights, table).values[rows] > 0]
    rows = rows[~np.isnan(column.values[rows])]
    if len(rows) < _LEAST_ROWS or np.ptp(column.values[rows]) == 0:
        message = (
            f"An automatic model needs {_LEAST_ROWS} or more rows in which '{target}' is given, and varies."
        )
        raise InputError("no_rows", message)
    aside = set_aside(target, table, rows)
    if not aside.kept:
        return rows, options.where, aside
    kept = f"is.na({quote(target)}) | {aside.kept}" if np.isnan(column.values).any() else aside.kept
    where = kept if options.where is None else f"({options.where}) & ({kept})"
    return np.intersect1d(rows, rows_where(where, table), assume_unique=True), where, aside


def _screened(
    request: Request,
    options: Recipe,
    profiles: Sequence[Profile],
    groups: Sequence[Profile],
    progress: Progress,
) -> Iterator[tuple[str, str]]:
    """The columns to leave out whatever the target is, each with its reason."""
    reserved = {
        options.group: "group: it only keeps rows together",
        options.weights: "weights: it weights the rows",
    }
    reserved |= dict.fromkeys(request.exclude, "requested: it is named in exclude")
    if request.predictors is not None:
        wanted = {*request.predictors, request.time}
        others = (profile.name for profile in profiles if profile.name not in wanted)
        reserved = dict.fromkeys(others, "requested: it is not among the predictors") | reserved
    for done, profile in enumerate(profiles):
        progress(done / len(profiles))
        twins = (group.name for group in groups if group is not profile and renames(profile, group))
        if reason := reserved.get(profile.name) or reason_to_exclude(profile):
            yield profile.name, reason
        elif twin := next(twins, None):
            yield profile.name, f"identifier: it is another name for {twin}"


def _time(request: Request, table: Table, usable: Sequence[Profile]) -> str | None:
    if request.time is None:
        dates = [profile.name for profile in usable if profile.type == "date"]
        return dates[0] if len(dates) == 1 else None
    if table[request.time].type != "date":
        message = (
            f"time names '{request.time}', which is not a date. Upload it with type={request.time}:date."
        )
        raise InputError("wrong_type", message)
    return request.time


def _unused(uses: Sequence[Use], taken: Sequence[Use]) -> dict[str, str]:
    reasons = {}
    used = {profile.name for use in taken for profile in use.profiles}
    for use in uses:
        for profile in (each for each in use.profiles if each.name not in used):
            if use.terms:
                reasons[profile.name] = _NO_ROOM
            elif profile.is_prose:
                reasons[profile.name] = "free text: no word tells some of its rows from the others"
            else:
                reasons[profile.name] = "identifier: it has very many values, and none is common"
    return reasons


def _formula(response: str, terms: Sequence[str], interactions: bool) -> str:
    """Factors alone would make a mixed model, unless `similar(FALSE)` marks them as a price model's."""
    if terms and interactions:
        terms = [*terms, "similar()"]
    elif all(term.startswith("(1 |") for term in terms):
        terms = [*terms, "similar(FALSE)"]
    return f"{response} ~ {' + '.join(terms)}"


def _misplaced(uses: Sequence[Use], rows: np.ndarray) -> Iterator[Notice]:
    for lat, lon in (use.profiles for use in uses if len(use.profiles) == 2):
        if len(found := rows[off_the_globe(lat.column.values, lon.column.values)]):
            yield Notice(
                "impossible_coordinates",
                f"'{lat.name}' and '{lon.name}' are off the globe, or both 0, in {row_numbers(found)}. "
                "They were taken as missing there.",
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
