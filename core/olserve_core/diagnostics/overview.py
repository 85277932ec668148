"""Everything that is said about a model as a whole."""

from collections.abc import Iterator
from dataclasses import dataclass

from olserve_core.diagnostics.assumptions import Assumptions, check_assumptions, find_bend
from olserve_core.diagnostics.collinearity import Inflation, condition_number, variance_inflation
from olserve_core.diagnostics.finding import Finding, ranked
from olserve_core.diagnostics.plots import Plots, plot_data
from olserve_core.diagnostics.residual_faults import residual_faults
from olserve_core.diagnostics.rows import Influence
from olserve_core.diagnostics.term_faults import term_faults
from olserve_core.errors import Notice, listing
from olserve_core.metrics import defined
from olserve_core.model import FittedModel
from olserve_core.parallel import single_threaded_blas
from olserve_core.prediction.model import Model
from olserve_core.table import Data


@dataclass(frozen=True)
class Diagnostics:
    """`findings` are the faults worth acting on, the worst first."""

    findings: tuple[Finding, ...]
    tests: Assumptions
    vif: tuple[Inflation, ...]
    condition_number: float | None
    press: float | None
    predicted_r_squared: float | None
    n_outliers: int | None
    warnings: tuple[Notice, ...]
    plots: Plots


def diagnose(model: Model, data: Data) -> Diagnostics:
    """Check a model against the dataset that it was fitted on."""
    return diagnose_rows(Influence(model, data))


@single_threaded_blas()
def diagnose_rows(rows: Influence) -> Diagnostics:
    """As `diagnose`, for a caller that already has the rows' influence."""
    model, bend = rows.model, find_bend(rows)
    tests, undefined = check_assumptions(rows, bend)
    vif = variance_inflation(model.layout, rows.solution) if rows.is_plain else ()
    return Diagnostics(
        findings=ranked([*residual_faults(rows, tests, bend), *term_faults(rows)]),
        tests=tests,
        vif=vif,
        condition_number=defined(condition_number(rows.solution)) if rows.is_plain else None,
        press=defined(rows.press),
        predicted_r_squared=defined(1 - rows.press / model.fit.tss) if model.fit.tss else None,
        n_outliers=int(rows.outlier.sum()) if rows.is_plain else None,
        warnings=(*rows.warnings, *undefined, *_vif_warnings(model, vif)),
        plots=plot_data(rows),
    )


def _vif_warnings(model: FittedModel, vif: tuple[Inflation, ...]) -> Iterator[Notice]:
    if vif and len(model.estimate.aliased):
        names = listing([model.layout.names[column] for column in model.estimate.aliased])
        yield Notice("aliased", f"VIFs and the condition number leave out what is aliased: {names}.")
    if huge := [row.term for row in vif if row.df and row.gvif is None]:
        yield Notice("vif_overflow", f"The GVIF of {listing(huge)} is too large to hold. Read its adjusted.")
    if len(vif) > 1 and not model.layout.formula.intercept:
        yield Notice("uncentred_vif", "With no intercept, VIFs are uncentred: a large mean raises them too.")
