"""How long work reports its advance, and how it is stopped."""

from collections.abc import Callable

Progress = Callable[[float], None]
"""Takes the share done, 0 to 1. Long work calls it at least twice a second; it raises to cancel."""


def silent(share: float) -> None:
    """The default listener."""


def portion(progress: Progress, start: float, stop: float) -> Progress:
    """A listener for a stage that covers `start` to `stop` of the whole."""
    return lambda share: progress(start + share * (stop - start))
