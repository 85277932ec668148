"""The terms that an automatic model may choose from, made without looking at the target."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from olserve_core.auto.profile import Profile
from olserve_core.auto.screening import is_named_as_id
from olserve_core.design.factors import label_of
from olserve_core.design.functions import CLIP_QUANTILES, MISSING_LEVEL
from olserve_core.design.rows import spread_over
from olserve_core.design.spatial import place_bumps
from olserve_core.design.text import items_of
from olserve_core.formula import quote
from olserve_core.formula.syntax import quote_text

_MOST_COLUMNS = 2500
_MOST_LEVELS = 300
_MOST_FLAGS = 25
_MOST_ITEMS = 60
_LIST_SAMPLE = 3000
_SKEWED = 0.75
_SPLINE_DF = (2, 4, 8)
_BENDS = (0.1, 0.3, 0.5, 0.7, 0.9, 0.97)
_FEW_VALUES = 15
_BUMPS = (1, 4, 12, 40, 120, 360)
_ROWS_PER_BUMP = 15
_STEPS = False
_LATITUDE, _LONGITUDE = {"lat", "latitude"}, {"lon", "lng", "long", "longitude"}


@dataclass(frozen=True)
class Candidate:
    """When there are too many columns to search, the terms of the higher tiers go first."""

    term: str
    width: int = 1
    tier: int = 0


def candidate_terms(profiles: Sequence[Profile]) -> list[str]:
    found = [candidate for profile in profiles for candidate in _of_column(profile)]
    found += _of_position(profiles)
    found.sort(key=lambda candidate: candidate.tier)
    fits = np.cumsum([candidate.width for candidate in found]) <= _MOST_COLUMNS
    return [candidate.term for candidate, has_room in zip(found, fits) if has_room]


def _least_rows(profile: Profile) -> int:
    """The rows that a level or a flag needs to have an effect of its own."""
    return int(np.clip(profile.n_rows // 20, 2, 10))


def _of_column(profile: Profile) -> Iterator[Candidate]:
    name, least = quote(profile.name), _least_rows(profile)
    filled = f"impute({name})" if profile.n_missing else name
    if least <= profile.n_missing <= profile.n_rows - least:
        yield Candidate(f"is.na({name})")
    if profile.is_list:
        yield from _of_list(profile)
    elif profile.type == "text" or (profile.is_whole and is_named_as_id(profile)):
        yield from _of_levels(profile)
    elif len(profile.present) - profile.counts.max() < least:
        return
    elif len(profile.distinct) == 2 and profile.type != "date":
        yield Candidate(filled)
    else:
        yield from _of_quantity(profile, filled)
        if _may_be_code(profile):
            yield from (Candidate(each.term, each.width, 3) for each in _of_levels(profile))
        if profile.type == "date" and np.ptp(profile.distinct) > 300:
            yield Candidate(f"factor(month({filled}))", 11, 2)


def _may_be_code(profile: Profile) -> bool:
    """Whole numbers that recur, and that are neither years nor counts, whose frequency falls as they rise."""
    distinct = profile.distinct
    if not (profile.is_whole and 8 <= len(distinct) <= min(_MOST_LEVELS, profile.n_rows / 10)):
        return False
    years = distinct[0] >= 1700 and distinct[-1] <= 2100
    return (
        not years
        and profile.counts.max() < 0.2 * profile.n_rows
        and np.median(profile.present) >= distinct[len(distinct) // 4]
    )


def _of_quantity(profile: Profile, filled: str) -> Iterator[Candidate]:
    name, values, least = quote(profile.name), profile.present, _least_rows(profile)
    low, high = np.quantile(values, CLIP_QUANTILES)
    floor_rows = profile.counts[0]
    if profile.type == "number" and max(0.05 * len(values), least) <= floor_rows <= len(values) - least:
        yield Candidate(f"I({filled} > {label_of(profile.distinct[0].item(), 'number')})", tier=1)
    if low == high:
        return
    clipped = np.clip(values, low, high)
    skew = np.mean(((clipped - clipped.mean()) / clipped.std()) ** 3)
    # Clipping comes first, so that it learns from real values.
    form = f"impute(clip({name}))" if profile.n_missing else f"clip({name})"
    if profile.type == "number" and skew > _SKEWED and profile.distinct[0] >= 0:
        form = f"{'log' if profile.distinct[0] > 0 else 'log1p'}({form})"
    yield Candidate(form)
    filled_in = np.append(clipped, np.full(profile.n_missing, np.median(clipped)))
    for tier, df in enumerate(_SPLINE_DF, 1):
        knots = np.quantile(filled_in, np.linspace(0, 1, df + 1))
        if len(profile.distinct) > df and profile.n_rows >= 15 * df and len(np.unique(knots)) > df // 2 + 1:
            yield Candidate(f"ns({form}, {df})", df, tier)
    if profile.type == "number":
        inner = (
            np.unique(np.quantile(clipped, _BENDS, method="nearest"))
            if len(profile.distinct) > _FEW_VALUES
            else profile.distinct
        )
        for knot in inner[(inner > low) & (inner < high)].tolist():
            if min((clipped < knot).sum(), (clipped > knot).sum()) >= 2 * least:
                cut = label_of(
                    float(f"{knot:.4g}" if not profile.is_whole and (high - low) > abs(knot) / 10 else knot),
                    "number",
                )
                yield Candidate(form.replace(f"clip({name})", f"pmax(clip({name}), {cut})"), tier=2)
                if _STEPS or len(profile.distinct) <= _FEW_VALUES:
                    yield Candidate(f"I({filled} > {cut})", tier=2)


def _of_levels(profile: Profile) -> Iterator[Candidate]:
    """The whole factor, and a flag for each common level, which may earn a place where it does not."""
    name, is_text = quote(profile.name), profile.type == "text"
    labels = [
        profile.column.levels[v] if is_text else label_of(v, "number") for v in profile.distinct.tolist()
    ]
    counts = Counter(dict(zip(labels, profile.counts.tolist())) | {MISSING_LEVEL: profile.n_missing})
    ranked = counts.most_common(_MOST_LEVELS + 1)
    least = max(_least_rows(profile), ranked[-1][1] + 1 if len(ranked) > _MOST_LEVELS else 0)
    common = [level for level, n in ranked if n >= least]
    inner = name if not profile.n_missing else f"impute({name})" if is_text else f"impute(factor({name}))"
    factor = f"pool({inner})" if least == 10 else f"pool({inner}, {least})"
    if not common or ranked[0][1] > profile.n_rows - least:
        return
    yield Candidate(factor, len(common))
    if len(labels) > 2:
        for level in common[:_MOST_FLAGS]:
            if level != MISSING_LEVEL and len(level) <= 100:
                yield Candidate(f"I({factor} == {quote_text(level)})", tier=2)


def _of_list(profile: Profile) -> Iterator[Candidate]:
    name, sample = quote(profile.name), spread_over(profile.present, _LIST_SAMPLE)
    counts = Counter(
        item for code in sample.tolist() for item in sorted(items_of(profile.column.levels[code]))
    )
    least = max(_least_rows(profile), 0.02 * len(sample))
    items = sorted(
        (item for item, n in counts.items() if least <= n <= len(sample) - least and len(item) <= 100),
        key=lambda item: abs(counts[item] - len(sample) / 2),
    )
    terms = [f"n_items({name})", *(f"has({name}, {quote_text(item)})" for item in items[:_MOST_ITEMS])]
    for index, term in enumerate(terms):
        term = f"impute({term})" if profile.n_missing else term
        yield Candidate(term, tier=1) if index else Candidate(f"clip({term})")


def _of_position(profiles: Sequence[Profile]) -> Iterator[Candidate]:
    axes = [
        next(
            (
                p
                for p in profiles
                if p.type == "number"
                and not words.isdisjoint(p.words)
                and np.abs(np.median(p.present)) <= most
            ),
            None,
        )
        for words, most in ((_LATITUDE, 90), (_LONGITUDE, 360))
    ]
    if axes[0] is None or axes[1] is None or axes[0] is axes[1]:
        return
    lat, lon = (f"impute({quote(p.name)})" if p.n_missing else quote(p.name) for p in axes if p)
    points = np.array([axis.column.values for axis in axes if axis])
    points = points[:, np.isfinite(points).all(axis=0)]
    for count in _BUMPS:
        if points.shape[1] >= _ROWS_PER_BUMP * count:
            for lat0, lon0, km in place_bumps(points, count).tolist():
                yield Candidate(
                    f"near({lat}, {lon}, {lat0:.4f}, {lon0:.4f}, {km:.2g})", tier=1 if count < 100 else 2
                )
