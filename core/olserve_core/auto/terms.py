"""The terms of an automatic model: about one for each column, chosen by the kind of thing that it holds."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from olserve_core.design.flags import DEFAULT_FLAGS, LEARNING_CELLS, common_items, common_words
from olserve_core.design.ramps import bump_counts, off_the_globe
from olserve_core.formula import quote
from olserve_core.limits import MAX_FORMULA_LENGTH
from olserve_core.screening.columns import is_named_as_id
from olserve_core.screening.profile import Profile
from olserve_core.table import spread_over, texts_in

_WIDTHS = 1000, 2200
"""The room for coefficients: one for each row, within these bounds."""
_LEVELS = 350, 1000
"""The same for one factor: a level for every ten rows."""
_CURVE_WIDTH, _TIMELINE_WIDTH = 12, 50
_WORDS_OF_LEVELS, _WORDS_OF_TEXT = 60, 200
_CODE_WORDS = {"zip", "zipcode", "postcode", "postal", "plz", "code", "district", "zone", "region", "ward"}
_FALSE_SIGNAL = 0.05


@dataclass(frozen=True)
class Use:
    """The terms of a column, or of a pair of coordinates, and about how many coefficients they have."""

    profiles: tuple[Profile, ...]
    terms: tuple[str, ...]
    width: int


def uses_of(
    profiles: Sequence[Profile], response: np.ndarray, time: str | None, monotone: Collection[str]
) -> Iterator[Use]:
    """A column that can give no term has a use with none."""
    position = coordinates([profile for profile in profiles if profile.name not in monotone])
    if position:
        lat, lon = position
        width = 2 * _CURVE_WIDTH + sum(bump_counts(len(lat.present)))
        yield Use(position, (f"place({quote(lat.name)}, {quote(lon.name)})",), width)
    for profile in profiles:
        if any(profile is each for each in position or ()):
            continue
        if profile.name in monotone and profile.type != "text":
            widths = _of_quantity(profile)
        elif profile.name == time and len(profile.distinct) > 1:
            widths = {f"timeline({quote(profile.name)})": _TIMELINE_WIDTH}
        else:
            widths = _of_text(profile) if profile.type == "text" else _of_number(profile, response)
        yield Use((profile,), tuple(widths), sum(widths.values()))


def with_room(uses: Sequence[Use], response: np.ndarray, required: Collection[str | None]) -> list[Use]:
    """All the uses, or else those that there is room for, in the same order.

    First come those that plainly bear on the response, allowing for how many were tried. The rest follow in
    the table's order: choosing them by the response too would flatter the model's out-of-fold errors.
    """
    costs = np.array([(use.width, sum(len(term) + 3 for term in use.terms)) for use in uses]).reshape(-1, 2)
    room = np.array([np.clip(len(response), *_WIDTHS), 0.95 * MAX_FORMULA_LENGTH])
    if (costs.sum(axis=0) <= room).all():
        return list(uses)

    def priority(index: int) -> tuple[int, float]:
        first = uses[index].profiles[0]
        if first.name in required or len(uses[index].profiles) > 1:
            return 0, 0
        f_statistic, p_value = _association(first, response)
        return (1, -f_statistic) if p_value < _FALSE_SIGNAL / len(uses) else (2, 0)

    taken = []
    for index in sorted(range(len(uses)), key=priority):
        if (costs[index] <= room).all():
            room -= costs[index]
            taken.append(index)
    return [uses[index] for index in sorted(taken)]


def coordinates(profiles: Sequence[Profile]) -> tuple[Profile, Profile] | None:
    """Latitude and longitude, if the names and most of the values say so."""

    def named(*names: str) -> Profile | None:
        return next((p for p in profiles if p.type == "number" and not set(names).isdisjoint(p.words)), None)

    lat, lon = named("lat", "latitude"), named("lon", "lng", "long", "longitude")
    if lat is None or lon is None or lat is lon:
        return None
    north, east = lat.column.values, lon.column.values
    n_given = np.isfinite(north + east).sum()
    return (lat, lon) if off_the_globe(north, east).sum() < n_given / 2 else None


def _of_quantity(profile: Profile) -> dict[str, int]:
    return {f"curve({quote(profile.name)})": min(len(profile.distinct), _CURVE_WIDTH)}


def _of_number(profile: Profile, response: np.ndarray) -> dict[str, int]:
    if not (profile.is_whole and 2 < len(profile.distinct) <= max(profile.n_rows / 3, 10)):
        return _of_quantity(profile)
    if is_named_as_id(profile) or not _CODE_WORDS.isdisjoint(profile.words):
        return _of_levels(profile)
    return _of_quantity(profile) | (_of_levels(profile) if _acts_as_code(profile, response) else {})


def _acts_as_code(profile: Profile, response: np.ndarray) -> bool:
    """Whether it is numbered as districts or postcodes are, and the values' mean responses plainly differ,
    yet say little of the next value's."""
    distinct = profile.distinct
    is_numbered = np.ptp(distinct) < 1.5 * len(distinct) or distinct[0] > max(2 * np.ptp(distinct), 2100)
    if not (is_numbered and 8 <= len(distinct) <= profile.n_rows / 10):
        return False
    given = ~profile.column.missing()
    means = np.bincount(np.searchsorted(profile.distinct, profile.present), response[given]) / profile.counts
    steps = np.diff(means) ** 2
    chance = response.var() * (1 / profile.counts[1:] + 1 / profile.counts[:-1])
    return bool(np.median(steps / chance) > 2.5 and steps.mean() > means.var())


def _of_levels(profile: Profile) -> dict[str, int]:
    """A random factor. Past the most levels that it can have, the rarer ones are pooled."""
    factor = quote(profile.name)
    if profile.n_missing:
        factor = f"impute({factor})" if profile.type == "text" else f"impute(factor({factor}))"
    counts = np.sort([*profile.counts, *[profile.n_missing] * bool(profile.n_missing)])[::-1]
    most = int(np.clip(profile.n_rows // 10, *_LEVELS))
    if len(counts) <= most:
        return {f"(1 | {factor})": len(counts)}
    n_common = int((counts > counts[most]).sum())
    return {f"(1 | pool({factor}, {counts[most] + 1}))": n_common + 1} if n_common else {}


def _of_text(profile: Profile) -> dict[str, int]:
    name, cells = (
        quote(profile.name),
        texts_in(profile.column.take(spread_over(np.arange(profile.n_rows), LEARNING_CELLS))),
    )
    if profile.is_list:
        widths = {f"items({name})": min(len(common_items(cells)), DEFAULT_FLAGS)}
        return {term: n for term, n in widths.items() if n} | {f"curve(n_items({name}))": _CURVE_WIDTH}
    widths = {} if profile.is_prose else _of_levels(profile)
    has_phrases = len(cells) > 8 and np.mean([len(text.split()) for text in profile.texts]) > 1.5
    if (profile.is_prose or has_phrases) and (words := common_words(cells)):
        n_words = min(len(words), _WORDS_OF_TEXT if profile.is_prose else _WORDS_OF_LEVELS)
        widths[f"words({name}, {n_words})"] = n_words
    return widths


def _association(profile: Profile, response: np.ndarray) -> tuple[float, float]:
    """F and its p-value, for the response by level, or against a number's ranks."""
    given = ~profile.column.missing()
    response = response[given] - response[given].mean()
    codes = np.searchsorted(profile.distinct, profile.present)
    if profile.type == "text":
        df = len(profile.distinct) - 1
        explained = (np.bincount(codes, response) ** 2 / profile.counts).sum()
    else:
        df = 1
        ranks = (np.cumsum(profile.counts) - profile.counts / 2)[codes] - len(codes) / 2
        explained = (ranks @ response) ** 2 / (ranks @ ranks + 1e-300)
    df_residual = len(response) - 1 - df
    if min(df, df_residual) < 1:
        return 0.0, 1.0
    f_statistic = explained / df / max((response @ response - explained) / df_residual, 1e-150)
    return float(f_statistic), float(special.fdtrc(df, df_residual, f_statistic))
