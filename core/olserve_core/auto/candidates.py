"""The terms that an automatic model may choose from, made without looking at the target."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from olserve_core.design.factors import label_of
from olserve_core.design.functions import CLIP_QUANTILES, MISSING_LEVEL
from olserve_core.design.rows import spread_over
from olserve_core.design.spatial import place_bumps
from olserve_core.design.text import items_of, words_in
from olserve_core.formula import quote
from olserve_core.formula.syntax import quote_text
from olserve_core.limits import MAX_FORMULA_LENGTH
from olserve_core.screening.columns import is_named_as_id
from olserve_core.screening.profile import Profile

_MOST_COLUMNS = 2500
_MOST_LEVELS, _MOST_FLAGS, _MOST_ITEMS, _MOST_WORDS = 300, 25, 60, 30
_LONGEST_LABEL = 100
_LIST_SAMPLE = 3000
_SKEWED = 0.75
_SPLINE_DF = (2, 4, 8)
_BENDS = (0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.97)
_FEW_VALUES = 15
_BUMPS = (1, 4, 12, 40, 120, 360)
_ROWS_PER_BUMP = 6
_COUNT_WORDS = {"count", "total"}
_CODE_WORDS = {"zip", "zipcode", "postcode", "postal", "plz", "code", "district", "zone", "region", "class"}


class _Candidate(NamedTuple):
    """When there is too much to search, the terms of the higher tiers go first."""

    term: str
    tier: int
    width: int = 1


def candidate_terms(profiles: Sequence[Profile]) -> list[str]:
    found = [
        *(candidate for profile in profiles for candidate in _of_column(profile)),
        *_of_position(profiles),
    ]
    found.sort(key=lambda candidate: candidate.tier)
    fits = np.cumsum([candidate.width for candidate in found]) <= _MOST_COLUMNS
    fits &= np.cumsum([len(candidate.term) + 3 for candidate in found]) <= 0.95 * MAX_FORMULA_LENGTH
    return [candidate.term for candidate, has_room in zip(found, fits) if has_room]


def _least_rows(profile: Profile) -> int:
    """The rows that a level or a flag needs to have an effect of its own."""
    return int(np.clip(profile.n_rows // 20, 2, 10))


def _filled(profile: Profile, expression: str | None = None) -> str:
    expression = expression or quote(profile.name)
    return f"impute({expression})" if profile.n_missing else expression


def _of_column(profile: Profile) -> Iterator[_Candidate]:
    least = _least_rows(profile)
    if least <= profile.n_missing <= profile.n_rows - least:
        yield _Candidate(f"is.na({quote(profile.name)})", 0)
    if profile.is_list:
        yield from _of_list(profile)
    elif profile.type == "text" or (profile.is_whole and is_named_as_id(profile)):
        yield from _of_levels(profile, 0)
        yield from _of_words(profile)
    elif len(profile.present) - profile.counts.max() < least:
        return
    elif len(profile.distinct) == 2 and profile.type != "date":
        yield _Candidate(_filled(profile), 0)
    else:
        yield from _of_quantity(profile)
        if _may_be_code(profile):
            yield from _of_levels(profile, 1)
        if profile.type == "date" and np.ptp(profile.distinct) > 300:
            yield _Candidate(f"factor(month({_filled(profile)}))", 2, 11)


def _may_be_code(profile: Profile) -> bool:
    """Whole numbers that recur, and that are neither years nor counts, whose frequency falls as they rise."""
    distinct = profile.distinct
    if not (profile.is_whole and 8 <= len(distinct) <= min(_MOST_LEVELS, profile.n_rows / 10)):
        return False
    if not _CODE_WORDS.isdisjoint(profile.words):
        return True
    years = distinct[0] >= 1700 and distinct[-1] <= 2100
    counts = (
        not _COUNT_WORDS.isdisjoint(profile.words)
        or profile.counts.max() > 0.2 * profile.n_rows
        or np.median(profile.present) < distinct[len(distinct) // 4]
    )
    return not (years or counts)


def _of_quantity(profile: Profile) -> Iterator[_Candidate]:
    values, least, floor = profile.present, _least_rows(profile), profile.distinct[0].item()
    low, high = np.quantile(values, CLIP_QUANTILES)
    clipped, inner = np.clip(values, low, high), f"clip({quote(profile.name)})"
    deviations = (clipped - clipped.mean()) / (clipped.std() or 1)
    skewed = (
        profile.type == "number" and floor >= 0 and np.mean(deviations * deviations * deviations) > _SKEWED
    )

    def scaled(expression: str) -> str:
        """Clipping comes before imputing, so that it learns from real values."""
        filled = _filled(profile, expression)
        return f"{'log' if floor > 0 else 'log1p'}({filled})" if skewed else filled

    def step(cut: float, tier: int) -> _Candidate:
        return _Candidate(f"I({_filled(profile)} > {label_of(cut, 'number')})", tier)

    if low < high:
        yield _Candidate(scaled(inner), 0)
        filled = np.append(clipped, np.full(profile.n_missing, np.median(clipped)))
        for tier, df in enumerate(_SPLINE_DF, 1):
            n_knots = len(np.unique(np.quantile(filled, np.linspace(0, 1, df + 1))))
            if len(profile.distinct) > df and profile.n_rows >= 15 * df and n_knots > df // 2 + 1:
                yield _Candidate(f"ns({scaled(inner)}, {df})", tier, df)
    if profile.type == "date":
        return
    if max(0.05 * len(values), least) <= profile.counts[0] <= len(values) - least:
        yield step(floor, 1)  # often "has none"
    few = len(profile.distinct) <= _FEW_VALUES
    for knot in (
        profile.distinct if few else np.unique(np.quantile(clipped, _BENDS, method="nearest"))
    ).tolist():
        if low < knot < high and min((clipped < knot).sum(), (clipped > knot).sum()) >= 2 * least:
            cut = float(round(knot, 3 - int(np.floor(np.log10(min(high - low, abs(knot) or 1))))))
            yield _Candidate(scaled(f"pmax({inner}, {label_of(cut, 'number')})"), 2)
            yield step(cut, 2)


def _of_levels(profile: Profile, tier: int) -> Iterator[_Candidate]:
    """The whole factor, and a flag for each common level, which may earn a place where it does not."""
    name, is_text = quote(profile.name), profile.type == "text"
    labels = [
        profile.column.levels[v] if is_text else label_of(v, "number") for v in profile.distinct.tolist()
    ]
    counts = Counter(dict(zip(labels, profile.counts.tolist())))
    counts[MISSING_LEVEL] += profile.n_missing
    ranked = counts.most_common(_MOST_LEVELS + 1)
    least = max(_least_rows(profile), ranked[-1][1] + 1 if len(ranked) > _MOST_LEVELS else 0)
    common = [level for level, n in ranked if n >= least]
    if not common or ranked[0][1] > profile.n_rows - least:
        return
    inner = _filled(profile, name if is_text or not profile.n_missing else f"factor({name})")
    factor = f"pool({inner})" if least == 10 else f"pool({inner}, {least})"
    yield _Candidate(factor, tier, len(common))
    flagged = [level for level in common if level != MISSING_LEVEL and len(level) <= _LONGEST_LABEL]
    for level in flagged[: _MOST_FLAGS if len(labels) > 2 else 1]:
        yield _Candidate(f"I({factor} == {quote_text(level)})", tier + 2)


def _of_words(profile: Profile) -> Iterator[_Candidate]:
    """Words that several levels share, such as a car's trim. They price rare and unseen levels too."""
    if profile.type != "text":
        return
    holders: dict[str, list[int]] = defaultdict(list)
    for index, code in enumerate(profile.distinct.tolist()):
        for word in words_in(profile.column.levels[code]):
            holders[word].append(index)
    shared = {tuple(holders[word]): word for word in sorted(holders, key=lambda word: (len(word), word))}
    rows = {
        word: int(profile.counts[list(levels)].sum()) for levels, word in shared.items() if len(levels) > 1
    }
    for word in _most_even(rows, len(profile.present), _least_rows(profile))[:_MOST_WORDS]:
        yield _Candidate(_filled(profile, f"has_word({quote(profile.name)}, {quote_text(word)})"), 1)


def _most_even(counts: Mapping[str, int], n: int, least: float) -> list[str]:
    """The labels that `least` of n rows have and as many lack, from the one that splits them most evenly."""
    balance = {
        label: min(count, n - count) for label, count in counts.items() if len(label) <= _LONGEST_LABEL
    }
    return sorted((label for label in balance if balance[label] >= least), key=lambda k: (-balance[k], k))


def _of_list(profile: Profile) -> Iterator[_Candidate]:
    """The length, and the items that split the rows most evenly."""
    name, cells = quote(profile.name), spread_over(profile.present, _LIST_SAMPLE).tolist()
    counts = Counter(item for code in cells for item in items_of(profile.column.levels[code]))
    yield _Candidate(f"clip({_filled(profile, f'n_items({name})')})", 0)
    for item in _most_even(counts, len(cells), max(_least_rows(profile), 0.02 * len(cells)))[:_MOST_ITEMS]:
        yield _Candidate(_filled(profile, f"has({name}, {quote_text(item)})"), 1)


def _of_position(profiles: Sequence[Profile]) -> Iterator[_Candidate]:
    def axis(names: set[str], most: float) -> Profile | None:
        named = (each for each in profiles if each.type == "number" and not names.isdisjoint(each.words))
        return next((each for each in named if abs(np.median(each.present)) <= most), None)

    lat, lon = axis({"lat", "latitude"}, 90), axis({"lon", "lng", "long", "longitude"}, 360)
    if lat is None or lon is None or lat is lon:
        return
    points = np.array([lat.column.values, lon.column.values])
    points = points[:, np.isfinite(points).all(axis=0)]
    for count in _BUMPS:
        if points.shape[1] >= _ROWS_PER_BUMP * count:
            for lat0, lon0, km in place_bumps(points, count).tolist():
                term = f"near({_filled(lat)}, {_filled(lon)}, {lat0:.4f}, {lon0:.4f}, {km:.2g})"
                yield _Candidate(term, 1 if count < 100 else 2)
