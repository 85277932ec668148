"""Results as lines of text. They read the JSON, because pandas would triple a command's start-up."""

from collections.abc import Iterable, Sequence

from olserve.cli.text import Lines, number, numbers, p_value, shortened, stars, table
from olserve.client import results
from olserve.client.predictions import NUMBERS, Explanation, Predictions
from olserve.client.records import Json
from olserve.client.results import Notice, Reference

_METRICS = {
    "rmse": "RMSE",
    "mae": "MAE",
    "mape": "MAPE%",
    "mdape": "MdAPE%",
    "bias": "Bias",
    "r_squared": "R2",
}
_RATIOS = {"median_ratio": "Median ratio", "cod": "COD", "prd": "PRD", "prb": "PRB"}
_SUBSET = {"rss": "RSS", "adj_r_squared": "Adj.R2", "cp": "Cp", "aic": "AIC", "bic": "BIC", "score": "Score"}
_PRICE_DIGITS = 6
_SCORE_DIGITS = 7


def dataset(result: results.Dataset) -> Lines:
    columns = result.json["columns"]
    yield from table(
        [
            ("<Column", _each(columns, "name")),
            ("<Type", _each(columns, "type")),
            ("Missing", _each(columns, "n_missing")),
            ("Distinct", _each(columns, "n_distinct")),
            ("<Values", map(_values, columns)),
        ]
    )
    yield from warnings(result.warnings)
    yield ""
    yield f"Dataset {result.ref}: {result.n_rows:,} rows, {len(columns):,} columns."


def _values(column: Json) -> str:
    if column["min"] is not None:
        ends = column["min"], column["max"]
        return " to ".join(end if isinstance(end, str) else number(end) for end in ends)
    return shortened(", ".join(str(level["value"]) for level in column["top_levels"] or ()), 30)


def model(result: results.Model) -> Lines:
    """As R's `summary.lm`."""
    rows, fit = result.json["coefficients"], result.fit
    aliased = sum(_each(rows, "aliased"))
    yield from ("Call:", result.formula, "")
    yield "Coefficients:" + (f" ({aliased} not defined because of singularities)" if aliased else "")
    yield from table(
        [
            ("<", _each(rows, "name")),
            ("Estimate", numbers(_each(rows, "estimate"))),
            ("Std. Error", numbers(_each(rows, "std_error"))),
            ("t value", ["NA" if t is None else f"{t:.3f}" for t in _each(rows, "t_value")]),
            ("Pr(>|t|)", map(p_value, _each(rows, "p_value"))),
            ("<", map(stars, _each(rows, "p_value"))),
        ]
    )
    yield from ("---", "Signif. codes:  0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1", "")
    yield f"Residual standard error: {number(fit.sigma)} on {round(fit.df_residual, 1)} degrees of freedom"
    if fit.n_dropped:
        yield f"  ({fit.n_dropped} observations deleted due to missingness)"
    yield f"Multiple R-squared: {number(fit.r_squared)},  Adjusted R-squared: {number(fit.adj_r_squared)}"
    if fit.f_statistic is not None:
        freedom = f"{fit.df_model} and {fit.df_residual} DF"
        yield f"F-statistic: {number(fit.f_statistic)} on {freedom},  p-value: {p_value(fit.f_p_value)}"
    if result.covariance != "classical":
        yield f"Standard errors: {result.covariance}"
    if components := result.json.get("variance_components"):
        yield ""
        yield from table(
            [("<Random effect", _each(components, "term")), ("Std.Dev.", numbers(_each(components, "sd")))]
        )
    if penalty := result.json.get("penalty"):
        yield f"Penalty: alpha {number(penalty['alpha'])}, lambda {number(penalty['lambda'])}"
    if importance := result.json.get("importance"):
        yield ""
        shares = [f"{share:.1%}" for share in _each(importance, "share")]
        yield from table([("<Column", _each(importance, "column")), ("Importance", shares)])
    if excluded := result.json["excluded"]:
        yield ""
        yield from table([("<Excluded", _each(excluded, "column")), ("<Reason", _each(excluded, "reason"))])
    if result.metrics:
        yield ""
        yield from _metrics({"Cross-validated": result.metrics.json})
    yield from warnings(result.warnings)
    yield from ("", f"Model {result.ref}")


def selection(result: results.Selection, winner: results.Model | None = None) -> Lines:
    if steps := result.json["steps"]:
        signs = {"start": "<start>", "add": "+ ", "drop": "- "}
        yield from table(
            [
                ("<Step", [signs[step["action"]] + (step["term"] or "") for step in steps]),
                ("Size", _each(steps, "size")),
                ("RSS", numbers(_each(steps, "rss"))),
                (result.criterion.upper(), numbers(_each(steps, "score"), _SCORE_DIGITS)),
            ]
        )
    else:
        subsets = result.json["subsets"]
        terms = [" + ".join(subset["terms"]) or "1" for subset in subsets]
        yield from table([("Size", _each(subsets, "size")), *_numeric(subsets, _SUBSET), ("<Terms", terms)])
        gap = f" The gap is at most {number(result.gap)}." if result.gap else ""
        yield "Proven optimal." if result.optimal else f"Not proven optimal.{gap}"
    yield from warnings([each for each in result.warnings if not winner or each not in winner.warnings])
    yield from ("", f"Selection {result.ref}", "")
    yield from model(winner) if winner else (result.selected.formula, f"Model {result.model.ref}")


def validation(result: results.Validation) -> Lines:
    rows = {"Apparent": result.apparent, "Validated": result.metrics, "Optimism": result.optimism}
    yield from _metrics({label: metrics.json for label, metrics in rows.items()})
    yield from _ratios(result.metrics.json)
    yield from _segments(result.json.get("segments"))
    if any(share < 1 for share in result.term_frequency.values()):
        shares = sorted(result.term_frequency.items(), key=lambda each: -each[1])
        yield ""
        yield from table([("Chosen", [f"{share:.0%}" for _, share in shares]), ("<Term", dict(shares))])
    yield from warnings(result.warnings)
    yield ""
    yield f"Validation {result.ref} of {result.model.ref}: {result.method}, {result.n_held_out:,} rows."


def comparison(result: results.Comparison) -> Lines:
    ranking = result.json["ranking"]
    metric = result.metric or "mse"
    gaps = [standing["differences"][metric] for standing in ranking]
    yield from table(
        [
            ("<Model", [Reference(standing["model"]).ref for standing in ranking]),
            *_numeric(_each(ranking, "metrics"), _METRICS),
            *_numeric(gaps, {"estimate": f"{metric.upper()} gap", "std_error": "Std. Error"}),
            ("<Verdict", [standing.get("verdict") or "" for standing in ranking]),
        ]
    )
    if result.test:
        yield ""
        yield from _metrics({f"{result.test.model.ref} on the test rows": result.test.metrics.json})
    yield from warnings(result.warnings)


def evaluation(result: results.Evaluation) -> Lines:
    drift = result.json["drift"]
    yield from _metrics({f"{result.model.ref} on {result.dataset.ref}": result.metrics.json})
    yield f"{result.level:.0%} intervals cover {result.coverage:.1%} of {result.n_obs:,} rows."
    yield from _ratios(result.metrics.json)
    yield from _segments(result.json.get("segments"))
    yield ""
    headings = {
        "effect": "Effect",
        "shift": "Shift",
        "missing_share": "Missing",
        "new_level_share": "New levels",
    }
    yield from table([("<Column", _each(drift, "column")), *_numeric(drift, headings, 2)])
    yield from warnings(result.warnings)


def comparables(result: results.Comparables, columns: Sequence[str]) -> Lines:
    items = result.json["items"]
    values = _each(items, "values")
    shown = [name for name in columns if name in values[0]]
    yield from table(
        [
            ("Row", _each(items, "row")),
            *_numeric(items, {"distance": "Distance"}, 2),
            *_numeric(items, {"actual": "Actual", "adjusted": "Adjusted"}),
            *((f"<{name}", [shortened(str(cell), 30) for cell in _each(values, name)]) for name in shown),
        ]
    )
    yield from warnings(result.warnings)
    yield from ("", f"Model {result.model.ref} prices the row at {number(result.value, _PRICE_DIGITS)}.")


def diagnostics(result: results.Diagnostics) -> Lines:
    for finding in result.findings:
        yield from (f"{finding.severity.capitalize()}: {finding.message}", f"  {finding.next_step}", "")
    if not result.findings:
        yield from ("No faults found.", "")
    tests = {name: test for name, test in result.tests.items() if test}
    yield from table(
        [
            ("<Test", tests),
            ("Statistic", [number(test["statistic"]) for test in tests.values()]),
            ("p-value", [p_value(test["p_value"]) for test in tests.values()]),
        ]
    )
    if vif := result.json["vif"]:
        yield ""
        yield from table(
            [("<", _each(vif, "term")), *_numeric(vif, {"gvif": "GVIF"}), ("Df", _each(vif, "df"))]
        )
    yield from warnings(result.warnings)


def predictions(result: Predictions) -> Lines:
    rows = result.json["predictions"]
    shown = {name: name for name in NUMBERS if name != "linear" and any(name in row for row in rows)}
    columns = [("row", range(1, len(rows) + 1)), *_numeric(rows, shown, _PRICE_DIGITS)]
    yield from table(
        [*columns, ("<", [f"Error: {row.error.message}" if row.error else "" for row in result])]
    )
    for place, row in enumerate(result, 1):
        yield from (f"Warning, row {place}: {warning.message}" for warning in row.warnings)
    for place, row in enumerate(result, 1):
        if row.explanation:
            yield from ("", f"Row {place}:")
            yield from _explanation(row.explanation, row.value)
    yield from ("", f"Model {result.model.ref}")


def _explanation(explanation: Explanation, value: float) -> Lines:
    parts = explanation.contributions
    labels = ["An average row", *(part.column for part in parts), "This row"]
    effects = [
        f"x {part.multiplier:.3f}" if part.amount is None else "+" * (part.amount > 0) + number(part.amount)
        for part in parts
    ]
    cells = [number(explanation.base, _PRICE_DIGITS), *effects, number(value, _PRICE_DIGITS)]
    _, *lines = table([("<", labels), ("", cells)])
    return (f"  {line}" for line in lines)


def warnings(notices: Sequence[Notice]) -> Lines:
    if notices:
        yield ""
    yield from (f"Warning: {notice.message}" for notice in notices)


def _metrics(rows: dict[str, Json]) -> Lines:
    return table([("<", rows), *_numeric(list(rows.values()), _METRICS)])


def _ratios(metrics: Json) -> Lines:
    if metrics.get("median_ratio") is not None:
        yield ", ".join(f"{heading} {number(metrics[name])}" for name, heading in _RATIOS.items())


def _segments(segments: Sequence[Json] | None) -> Lines:
    if not segments:
        return
    headings = {"mae": "MAE", "mdape": "MdAPE%", "bias": "Bias", "median_ratio": "Median ratio", "cod": "COD"}
    yield ""
    yield from table(
        [
            ("<Column", _each(segments, "column")),
            ("<Level", ["NA" if level is None else level for level in _each(segments, "level")]),
            ("Rows", _each(segments, "n_obs")),
            *_numeric(_each(segments, "metrics"), headings, 3),
            *_numeric(segments, {"coverage": "Coverage"} if "coverage" in segments[0] else {}, 2),
        ]
    )


def _numeric(rows: Sequence[Json], headings: dict[str, str], digits: int = 4) -> list[tuple[str, list[str]]]:
    return [(heading, numbers(_each(rows, name), digits)) for name, heading in headings.items()]


def _each(rows: Iterable[Json], name: str) -> list:
    return [row.get(name) for row in rows]
