"""One stepwise walk by an extended BIC, in which each term pays a toll to come in."""

from collections.abc import Sequence

import numpy as np

from olserve_core.fitting import Gram
from olserve_core.progress import Progress
from olserve_core.selection import Search, Strategy
from olserve_core.selection.criteria import yardstick
from olserve_core.selection.stepwise import rules_of, run

_MOST_SIZE, _ROWS_PER_COEFFICIENT = 400, 5
_LEAST_PENALTY = 4.0


def step_through(
    gram: Gram, widths: Sequence[int], tolls: Sequence[float], n_started: int, n_kept: int, progress: Progress
) -> list[int]:
    """The terms that are in at the end, in the order that they came in.

    The Gram is of the constant, terms of the given `widths`, and the response. The walk starts from the first
    terms, and may drop those that are not kept: a spline can replace its line, or a factor its flags.
    """
    numbers = np.arange(len(widths))
    search = Search(
        Strategy("stepwise", "bic", max_size=min(gram.n // _ROWS_PER_COEFFICIENT, _MOST_SIZE)),
        intercept=True,
        columns=np.arange(len(gram.hi)),
        edges=np.cumsum([1, *widths]),
        margins=np.empty((0, 2), np.int64),
        keep=numbers < n_kept,
    )
    rules = rules_of(search, gram.n, adds=True, drops=True)._replace(tolls=np.array(tolls, float))
    stick = yardstick("bic", search, gram)._replace(penalty=max(np.log(gram.n) / 2, _LEAST_PENALTY))
    end, log = run(search, gram, rules, stick, numbers < n_started, False, progress)
    order = dict.fromkeys([*range(n_started), *log[:, 0].astype(int).tolist()])
    return [t for t in order if end.inside[t]]
