"""Codings of a factor other than against a reference level: R's polynomial, sum and Helmert contrasts."""

from dataclasses import replace

import numpy as np

from olserve_core.design.arguments import function, quoted, whole
from olserve_core.design.compiler import Compiler, Contrasts, Value
from olserve_core.design.factors import as_factor, with_first
from olserve_core.formula import Call, Node

_NAMED: dict[str, Contrasts] = {
    "treatment": "treatment",
    "sas": "treatment",
    "poly": "poly",
    "sum": "sum",
    "helmert": "helmert",
}


def contrast_columns(kind: Contrasts, n_levels: int) -> dict[str, np.ndarray]:
    """Each column's value at every level, under R's name for the column."""
    ranks = np.arange(1, n_levels)
    if kind == "poly":
        names = [".L", ".Q", ".C", *(f"^{degree}" for degree in ranks[3:])]
        # The orthonormal polynomials on evenly spaced points are the eigenvectors of their recurrence.
        recurrence = ranks * np.sqrt((n_levels**2 - ranks**2) / (4 * ranks**2 - 1))
        vectors = np.linalg.eigh(np.diag(recurrence, -1))[1]
        vectors *= np.sign(vectors[0])
        # Exact symmetry gives the odd degrees a true 0 at a middle level.
        return dict(zip(names, (vectors[1:] + (-1) ** ranks[:, None] * vectors[1:, ::-1]) / 2))
    if kind == "sum":
        columns = np.eye(n_levels)[:-1] - np.eye(n_levels)[-1]
    else:
        columns = (np.diag(np.arange(n_levels)) - np.tri(n_levels, k=-1))[1:]
    return dict(zip(map(str, ranks), columns))


@function("C")
def _with_contrasts(
    compiler: Compiler, call: Call, /, x: Node, contr: Node | None = None, *, base: Node | None = None
) -> Value:
    value = as_factor(compiler, call, x)
    name = value.contrasts if contr is None else quoted(contr).lower().removeprefix("contr.")
    if name not in _NAMED:
        raise call.error("invalid_formula", "the contrasts of C() are treatment, SAS, sum, helmert or poly.")
    if base is not None and name != "treatment":
        raise base.error("invalid_formula", "only treatment contrasts have a base.")
    if value.levels and (base is not None or name == "sas"):
        number = len(value.levels) if base is None else whole(base, 1, len(value.levels))
        value = with_first(compiler, value, value.levels[number - 1])
    return replace(value, contrasts=_NAMED[name])
