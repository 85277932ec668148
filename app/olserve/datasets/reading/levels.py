"""A column of text as levels, each with one spelling."""

import re
from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from olserve.datasets.reading.collect import Cells
from olserve_core.errors import Notice, listing
from olserve_core.spellings.words import folded

_MOST_LEVELS = 20_000
_NAME_OF_CODES = re.compile(r"(?i:(^|[\W_])(id|code|key|sku|ref|token|hash|slug)s?)$|[a-z](Id|ID|Code)$")
_WORDS = re.compile(r"(?=.*[^\W\d_]{3})(?:(?:[^\W\d_]|['’.,&/()-])++ *+|\d++(?: ++|$))+")


def merge_spellings(name: str, cells: Cells) -> tuple[pa.StringArray, tuple[str, ...], list[Notice]]:
    """The texts, with words that differ only in case or spacing spelled the commonest way; and those words.

    Codes and ids stay exact: anything with under three letters in a row, with digits among its letters, or
    in a column that is mostly such, or that is named as one of codes.
    """
    if len(cells.texts) > _MOST_LEVELS or _NAME_OF_CODES.search(name) or not _has_lookalikes(cells.texts):
        return cells.texts, (), []
    texts = cells.texts.to_pylist()
    groups = defaultdict(list)
    for code in np.argsort(-cells.counts, kind="stable").tolist():
        if cells.counts[code] and texts[code]:
            groups[folded(texts[code])].append(texts[code])
    words = [group for group in groups.values() if _are_words(group)]
    merged = [group for group in words if len(group) > 1] if 2 * len(words) >= len(groups) else []
    if not merged:
        return cells.texts, (), []
    commonest = {text: group[0] for group in merged for text in group}
    changes = [f"'{text[:40]}' as '{level[:40]}'" for text, level in commonest.items() if text != level]
    message = (
        f"In column '{name}', spellings of one level were read alike: {listing(changes)}. "
        f"To keep them apart, upload with ?type={name}:text."
    )
    respelled = pa.array([commonest.get(text, text) for text in texts], pa.string())
    return respelled, tuple(sorted(group[0] for group in merged)), [Notice("levels_merged", message)]


def _has_lookalikes(texts: pa.StringArray) -> bool:
    """One call folds them all, many times as fast as a call for each."""
    short = texts.filter(pc.less(pc.binary_length(texts), 100)).to_pylist()
    return len({text.rstrip(". ") for text in folded("\0".join(short)).split("\0")}) < len(short)


def _are_words(spellings: list[str]) -> bool:
    """One spelling may have capitals of its own, as `McLean` does, but `aBcD` beside `AbcD` is a code."""
    n_odd = sum(not all(map(_has_usual_case, re.findall(r"[^\W\d_]+", text))) for text in spellings)
    is_name = n_odd == 1 and all(text.islower() or text[0].isupper() for text in spellings)
    return len(spellings[0]) < 100 and (not n_odd or is_name) and bool(_WORDS.fullmatch(folded(spellings[0])))


def _has_usual_case(word: str) -> bool:
    return word in (word.lower(), word.upper(), word.capitalize())
