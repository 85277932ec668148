"""Columns that cannot help to price a new row, told without looking at the target."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from olserve_core.limits import MAX_MAGNITUDE
from olserve_core.screening.profile import Profile

_ID_WORDS = {"id", "pid", "uuid", "guid", "key", "sku", "vin", "ref"}
_COUNTER_WORDS = {"no", "nr", "index", "order", "row", "rownames", "unnamed", "column", "number"}
_OWNERS = "host|owner|seller|agent|agency|dealer|landlord|user|vendor|broker|member|customer|client|account"
_THINGS = "listing|property|parcel|item|product|record|object|ad|row"
_OWNER_NAME = re.compile(f"({_OWNERS})(id|no|nr|num|number|code|key|ref)?")
_THING_NAME = re.compile(f"({_THINGS})(id|no|nr|num|number)")
_MANY_OWNERS = 30
_FEW_CODES = 100
"""An id with this many values or fewer, each of them common, names a category, such as a district."""


@dataclass(frozen=True)
class Exclusion:
    """The reason starts with its kind and a colon, as in `leak:` or `identifier:`."""

    column: str
    reason: str


def reason_to_exclude(profile: Profile) -> str | None:
    distinct, n_present = len(profile.distinct), len(profile.present)
    if profile.column.reading.refusal:
        return f"mixed: {profile.column.reading.refusal}"
    if profile.column.reading.is_index and profile.type != "date":
        return "identifier: it is the file's index"
    if not n_present:
        return "empty: it has no values"
    if distinct == 1 and not profile.n_missing:
        return "constant: it has one value"
    if profile.type != "text" and np.abs(profile.distinct).max() > MAX_MAGNITUDE:
        return "unusable: it has infinite or enormous values"
    texts = profile.texts
    if sum(text.startswith(("http://", "https://", "www.")) for text in texts) > len(texts) / 2:
        return "url: it holds web addresses"
    if is_identifier(profile):
        return "identifier: it names rows or their owners, and says nothing of a new one"
    if profile.is_varied and not profile.is_prose:
        return "identifier: nearly every value is different"
    return None


def is_identifier(profile: Profile) -> bool:
    if not (profile.is_whole or profile.type == "text"):
        return False
    distinct, n = profile.distinct, len(profile.present)
    if is_named_as_id(profile):
        return len(distinct) > min(_FEW_CODES, n / 10) or (
            _names_owner(profile) and len(distinct) >= _MANY_OWNERS
        )
    if profile.type == "text" or len(distinct) < n or n < 8:
        return False
    counts_rows = distinct[0] in (0, 1) and distinct[-1] < 1.5 * n and (np.diff(profile.present) > 0).all()
    return bool(counts_rows or _COUNTER_WORDS.issuperset(profile.words or [""]))


def is_named_as_id(profile: Profile) -> bool:
    words = profile.words or [""]
    return (
        words[-1] in _ID_WORDS
        or words[0] == "id"
        or bool(_THING_NAME.fullmatch("".join(words)))
        or _names_owner(profile)
    )


def _names_owner(profile: Profile) -> bool:
    return bool(_OWNER_NAME.fullmatch("".join(profile.words)))


def likely_groups(profiles: Sequence[Profile]) -> list[Profile]:
    """Identifiers that a good share of the rows have in common with others, the likeliest first."""
    found = [
        profile
        for profile in profiles
        if is_identifier(profile)
        and len(profile.distinct) >= 10
        and profile.counts[profile.counts > 1].sum() > 0.1 * profile.n_rows
    ]
    return sorted(found, key=lambda profile: not _names_owner(profile))


def renames(profile: Profile, group: Profile) -> bool:
    """Whether text is little more than another name for the group, as a host's name is for the host's id."""
    both = ~(profile.column.missing() | group.column.missing())
    if profile.type != "text" or len(profile.distinct) <= 20 or not both.any():
        return False
    owners = group.column.values[both]
    n_owners, n_pairs = len(np.unique(owners)), len(np.unique(owners + 1j * profile.column.values[both]))
    return n_pairs < 1.02 * n_owners and len(profile.distinct) > 0.3 * n_owners and not profile.is_list
