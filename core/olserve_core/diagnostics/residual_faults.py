"""Faults that show in the residuals."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from olserve_core.diagnostics.assumptions import Assumptions, Bend, shape_of
from olserve_core.diagnostics.finding import CHANCE, Finding, finding
from olserve_core.diagnostics.patterns import Pattern, find_patterns, is_broad
from olserve_core.diagnostics.rows import Influence, lowest
from olserve_core.errors import row_numbers
from olserve_core.formula import Name, quote

# The least size at which each fault is reported, and the size at which it is serious.
_COOKS_DISTANCE = 0.5, 1.0
_CURVED_SHARE = 0.02, 0.1
_LOG_SPREAD = 0.15, 0.3
_CORRELATION = 0.2, 0.5
_KURTOSIS = 1.5, 10.0
_SKEWNESS = 0.75, 2.0


def residual_faults(rows: Influence, tests: Assumptions, bend: Bend) -> Iterator[Finding]:
    """In the order in which they are best mended, since one fault often brings on the later ones."""
    if rows.is_exact or rows.fit.df_residual < 2:
        return
    patterns, influential = find_patterns(rows), _influential_positions(rows)
    yield from _influential_rows(rows, influential)
    yield from _curvature(rows, tests, bend, patterns)
    yield from _unequal_spread(rows, tests, patterns)
    yield from _autocorrelation(rows, tests)
    yield from _heavy_tails(rows, tests, influential)


def _influential_positions(rows: Influence) -> np.ndarray:
    """Rows that move the fit and disagree with the others. Each gets a share of chance by its leverage."""
    large = np.flatnonzero(rows.cooks_distance > _COOKS_DISTANCE[0])
    large = large[rows.p_values(large) < CHANCE * rows.leverage[large] / rows.fit.edf]
    return large[np.argsort(-rows.cooks_distance[large])]


def _influential_rows(rows: Influence, positions: np.ndarray) -> Iterator[Finding]:
    if len(positions):
        worst = positions[0]
        distance = rows.cooks_distance[worst]
        yield finding(
            "influential_rows",
            distance > _COOKS_DISTANCE[1],
            f"The fit is pulled a long way by {row_numbers(rows.design.rows[positions])}, which the "
            f"other rows contradict. Cook's distance reaches {distance:.3g}.",
            {
                "cooks_distance": distance,
                "studentized": rows.studentized[worst],
                "leverage": rows.leverage[worst],
            },
            ["check these rows, and correct wrong ones or exclude them with where"],
            rows=rows.row[positions].tolist(),
        )


def _unequal_spread(rows: Influence, tests: Assumptions, patterns: list[Pattern]) -> Iterator[Finding]:
    large = [p for p in patterns if p.log_spread >= _LOG_SPREAD[0]]
    clear = [p for p in large if p.spread.p_value < CHANCE / (len(patterns) if p.column else 1)]
    if not clear:
        return
    # The fitted values say most about the remedy, so a column must beat them by a margin.
    worst = max(clear, key=lambda p: p.log_spread * (1 if p.column else 1.5))
    verb = {1: "grows with", -1: "shrinks with", 0: "changes with"}[worst.trend]
    subject = quote(worst.column) if worst.column else f"the fitted {rows.design.layout.blueprint.response}"
    steps = _log_step(rows) if worst.column is None and worst.trend > 0 else []
    if rows.model.recipe.covariance == "classical" and rows.fit.is_least_squares:
        kind = "HC1" if (rows.leverage == 1).any() else "HC3"
        steps.append(f'refit with "covariance": "{kind}" for standard errors that allow for it')
    yield finding(
        "unequal_spread",
        worst.log_spread > _LOG_SPREAD[1],
        f"Residual spread {verb} {subject}, by a factor of {worst.ratio:.1f}. Classical standard errors and "
        "intervals assume that the variance is constant.",
        {
            "spread_ratio": worst.ratio,
            "p_value": worst.spread.p_value,
            "breusch_pagan": tests.breusch_pagan.statistic,
        },
        steps + _calibration_step(rows),
        _terms_with(rows, worst.column),
    )


def _curvature(rows: Influence, tests: Assumptions, bend: Bend, patterns: list[Pattern]) -> Iterator[Finding]:
    share, p_value = 1 - bend.rss / rows.fit.rss, tests.reset.p_value
    bent = share >= _CURVED_SHARE[0] and p_value is not None and p_value < CHANCE
    bent = bent and is_broad(bend.explained, rows.pearson / rows.fit.rss)
    curved = [p for p in patterns if p.column and p.ordered and p.mean.share >= _CURVED_SHARE[0]]
    # Once RESET has shown a curve, less proof is needed to name its column.
    clear = [p for p in curved if p.mean.p_value < (0.01 if bent else CHANCE) / len(patterns)]
    if not (bent or clear):
        return
    worst = max(clear, key=lambda p: p.mean.share, default=None)
    column = worst.column if worst else None
    share = max(share if bent else 0, worst.mean.share if worst else 0)
    yield finding(
        "curvature",
        share > _CURVED_SHARE[1],
        f"The residuals curve along {quote(column) if column else 'the fitted values'}, so predictions "
        f"are too high in some ranges and too low in others. A curve explains {share:.0%} of their variance.",
        {"explained_share": share, "reset": tests.reset.statistic, "reset_p_value": tests.reset.p_value},
        [_curve_step(rows, column), *_log_step(rows)],
        _terms_with(rows, column),
    )


def _autocorrelation(rows: Influence, tests: Assumptions) -> Iterator[Finding]:
    statistic, p_value = tests.durbin_watson.statistic, tests.durbin_watson.p_value
    if statistic is None or p_value is None or rows.model.recipe.covariance == "cluster":
        return
    correlation = 1 - statistic / 2
    if abs(correlation) >= _CORRELATION[0] and (p_value if correlation > 0 else 1 - p_value) < CHANCE:
        group = '"group" (a period or place that neighbours share) and ' * (rows.model.recipe.group is None)
        yield finding(
            "autocorrelation",
            abs(correlation) > _CORRELATION[1],
            f"The residuals of consecutive rows are correlated ({correlation:.2f}): their order holds "
            "something that the model lacks. Standard errors assume that rows are independent.",
            {"autocorrelation": correlation, "durbin_watson": statistic, "p_value": p_value},
            [
                "add a term for what orders the rows, such as a date or place",
                f'refit with {group}"covariance": "cluster"',
            ],
        )


def _heavy_tails(rows: Influence, tests: Assumptions, influential: np.ndarray) -> Iterator[Finding]:
    """Rows that are already reported as influential are no evidence for it, though they are listed."""
    values = rows.standardized.copy()
    values[influential] = np.nan
    usable = values[~np.isnan(values)]
    if not len(usable):
        return
    skewness, kurtosis = shape_of(usable)
    if not (kurtosis >= _KURTOSIS[0] or abs(skewness) >= _SKEWNESS[0]):
        return
    # The kth largest of n normal residuals has a known law at any n, which Jarque-Bera's statistic has not.
    extreme = lowest(-np.abs(values), len(usable) // 20 + 1)
    ranks = 2 ** np.arange(len(extreme).bit_length())
    ranked = extreme[ranks - 1]
    p_values = rows.p_values(ranked) if rows.is_plain else 2 * special.ndtr(-np.abs(values[ranked]))
    chance = special.bdtrc(ranks - 1, len(usable), p_values).min() * len(ranks)
    if chance < CHANCE or _plainly_skewed(skewness, len(usable)):
        values = rows.standardized
        extreme = lowest(-np.abs(values), len(extreme))
        shape = "have heavy tails" if abs(skewness) < _SKEWNESS[0] else "are skewed, with a heavy tail"
        check = "check these rows, and exclude wrong ones with where"
        yield finding(
            "heavy_tails",
            kurtosis > _KURTOSIS[1] or abs(skewness) > _SKEWNESS[1],
            f"The residuals {shape}: outliers reach {abs(values[extreme[0]]):.1f} standard deviations, in "
            f"{row_numbers(rows.design.rows[extreme[:1]])}. Classical intervals assume normal errors.",
            {"excess_kurtosis": kurtosis, "skewness": skewness, "jarque_bera": tests.jarque_bera.statistic},
            [*(_log_step(rows) if skewness >= _SKEWNESS[0] else []), *_calibration_step(rows), check],
            rows=rows.row[extreme[np.abs(values[extreme]) >= min(3, abs(values[extreme[0]]))]].tolist(),
        )


def _plainly_skewed(skewness: float, n: int) -> bool:
    """Five standard errors, with a margin for the slow approach to normality."""
    return abs(skewness) >= max(_SKEWNESS[0], 5 * (6 / n) ** 0.5)


def _terms_with(rows: Influence, column: str | None) -> list[str]:
    return [term.label for term in rows.design.layout.terms if column in term.inputs]


def _log_step(rows: Influence) -> list[str]:
    """Only for a response that is a bare column with no negative value."""
    response, inputs = rows.design.layout.formula.response, rows.design.layout.blueprint.learned.inputs
    if not isinstance(response, Name) or inputs[response.name].type != "number":
        return []
    low = inputs[response.name].low
    return [] if low is None or low < 0 else [f"model {'log' if low else 'log1p'}({response.text})"]


def _calibration_step(rows: Influence) -> list[str]:
    if rows.model.calibration is not None:
        return []
    return ['refit with "calibrate": true and ask for calibrated intervals']


def _curve_step(rows: Influence, column: str | None) -> str:
    if column is None:
        return "add interactions between the strongest terms, as in a * b"
    if any("ns(" in label or "poly(" in label for label in _terms_with(rows, column)):
        return f"give the curve in {quote(column)} more degrees of freedom"
    return f"fit a curve, such as ns({quote(column)}, 4)"
