"""The one error hierarchy, and the warning that travels with a result."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice
from typing import SupportsIndex


class OlserveError(Exception):
    """A failure with a stable `code` and a message that names the cause and the remedy."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message

    def __reduce__(self) -> tuple:
        """So that one which is raised on a cluster comes back as it is."""
        return Exception.__new__, (type(self),), vars(self)


class InputError(OlserveError):
    """The data or the request cannot be used as given."""


class FormulaError(InputError):
    """A fault in a formula or expression, at a `position` that counts characters from 1."""

    def __init__(self, code: str, message: str, position: int) -> None:
        super().__init__(code, f"At position {position}: {message}")
        self.position = position


@dataclass(frozen=True)
class Notice:
    """A warning: the result stands, but the reader should know this."""

    code: str
    message: str


def nearest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The known name that `name` most resembles, whatever the case."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    matches = get_close_matches(name.casefold()[:200], by_folded, n=1, cutoff=cutoff)
    return by_folded[matches[0]] if matches else None


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing when no name is near."""
    match = nearest(name, known)
    return "" if match is None else f" Did you mean '{match}'?"


def listing(items: Collection[object], most: int = 5) -> str:
    """The first few items, and how many more there are."""
    shown = ", ".join(str(item) for item in islice(items, most))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def row_numbers(indices: Collection[SupportsIndex]) -> str:
    """Name some rows, which messages count from 1."""
    return f"row{'s' * (len(indices) > 1)} {listing([int(index) + 1 for index in indices])}"
