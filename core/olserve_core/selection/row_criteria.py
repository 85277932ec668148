"""The criteria `cv` and `boot`, which need the rows and not only their cross-products."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from olserve_core.design import Design
from olserve_core.design.groups import group_codes
from olserve_core.errors import InputError
from olserve_core.progress import Progress
from olserve_core.selection.bootstrap import bootstrap_errors
from olserve_core.selection.cross_validation import leave_group_out, leave_row_out
from olserve_core.selection.subspace import Space, Terms
from olserve_core.strategy import Criterion

ErrorEstimator = Callable[[Space, Terms, Sequence[Terms], Progress], np.ndarray]
"""Takes a space, a base model and models, and gives each model's error: infinite where it has none.

Each model contains the base or lies within it, which an estimator may use to share work.
"""


def error_estimator(
    criterion: Criterion,
    design: Design,
    seed: int,
    group: str | None = None,
    counts: np.ndarray | None = None,
) -> ErrorEstimator | None:
    """That of `cv` or `boot` on a design's rows, each taken `counts` times. Other criteria have none.

    A row's copies are left out or drawn together, and so are the rows that share a value of `group`.
    """
    if criterion not in ("cv", "boot"):
        return None
    design = design.in_memory(f"the criterion {criterion}")
    groups = shared_groups(design, group)
    if groups is not None and not groups.any():
        message = f"{criterion} needs two or more groups, and these rows have one value of {group}."
        raise InputError("undefined_criterion", message)
    if criterion == "boot":
        return partial(bootstrap_errors, design, counts, groups, seed)
    return cross_validation(design, groups, counts)


def cross_validation(
    design: Design, groups: np.ndarray | None, counts: np.ndarray | None = None
) -> ErrorEstimator:
    if groups is None:
        return partial(leave_row_out, design, counts)
    return partial(leave_group_out, design, counts, groups)


def shared_groups(design: Design, group: str | None) -> np.ndarray | None:
    """Each row's group, numbered from 0, or None if no two rows share one."""
    if group is None:
        return None
    codes = group_codes(design, group)
    return codes if codes.max() + 1 < len(codes) else None
