"""Numbers and references as a reader wants them. What is undefined is a dash."""

import re
from collections.abc import Callable
from math import floor, isfinite, log10
from typing import Protocol

from jinja2 import pass_context
from jinja2.runtime import Context
from markupsafe import Markup, escape

from olserve_core.results import Metrics

UNDEFINED = "–"
CRITERIA = {
    "aic": "AIC",
    "bic": "BIC",
    "cp": "Cp",
    "adj_r2": "Adjusted R²",
    "cv": "Leave-one-out MSE",
    "boot": "Bootstrap MSE",
}
_SCHEMES = {
    "kfold": "cross-validation",
    "loo": "leave-one-out",
    "holdout": "holdout",
    "time": "forward in time",
    "bootstrap": "bootstrap",
}
_KINDS = {"score": "priced file"}
_ROUTE_ADVICE = re.compile(
    r" (?:GET /v1/\w+ lists them|/docs lists them|See (?:POST )?/\S+|POST /v1/\S+ does that)\."
)


class Named(Protocol):
    id: str
    name: str | None
    version: int | None


def is_finite(value: float | None) -> bool:
    return value is not None and isfinite(value)


def number(value: float | None, digits: int = 4) -> str:
    """To some significant digits, but with every digit before the point."""
    if value is None or not isfinite(value):
        return UNDEFINED
    if value == 0:
        return "0"
    if not 1e-4 <= abs(value) < 1e12:
        return f"{value:.{digits - 1}e}"
    return f"{value:,.{max(digits - 1 - floor(log10(abs(value))), 0)}f}"


def amount(value: float | None, unit: str | None = None) -> str:
    """A value of the response, with the unit that its file had."""
    if value is None or not isfinite(value):
        return UNDEFINED
    if unit == "%":
        return percentage(100 * value)
    text = f"{abs(value):,.2f}" if 1 <= abs(value) < 1000 else number(abs(value), 3)
    if unit:
        text = f"{unit}{text}" if unit[-1] in "$£¥€" else f"{text} {unit}"
    return f"−{text}" if value < 0 else text


def brief(value: float | str | None) -> str:
    """A figure of a column, without the digits that would only crowd it. A year keeps its look."""
    if value is None or isinstance(value, str):
        return value or UNDEFINED
    if float(value).is_integer() and abs(value) < 1e15:
        return f"{value:.0f}" if abs(value) < 1e4 else f"{value:,.0f}"
    return number(value)


def exact(value: object) -> str:
    """A cell as it would be typed."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)


def p_value(value: float | None) -> str:
    return UNDEFINED if value is None else "<0.001" if value < 0.001 else f"{value:.3f}"


def percent(share: float | None) -> str:
    """Never rounded to none or all."""
    if share is None:
        return UNDEFINED
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def percentage(value: float | None) -> str:
    """Of a number that is already in percent."""
    return UNDEFINED if value is None else f"{number(value, 3)}%"


def share(value: float | None) -> str:
    """For R² and its kin."""
    return number(value) if value is None or abs(value) >= 10 else f"{value:z.3f}"


def metric_rows(metrics: Metrics) -> list[tuple[str, str]]:
    is_rounding = metrics.bias is not None and abs(metrics.bias) < 1e-9 * abs(metrics.mae or 0)
    return [
        ("Median error", percentage(metrics.mdape)),
        ("Mean error", percentage(metrics.mape)),
        ("MAE", number(metrics.mae)),
        ("RMSE", number(metrics.rmse)),
        ("MSE", number(metrics.mse)),
        ("Bias", number(0 if is_rounding else metrics.bias)),
        ("R²", share(metrics.r_squared)),
    ]


def ratio_rows(metrics: Metrics) -> list[tuple[str, str]]:
    """The assessors' statistics, which only a positive response has."""
    if metrics.median_ratio is None:
        return []
    return [
        ("Median ratio", share(metrics.median_ratio)),
        ("Dispersion (COD)", number(metrics.cod, 3)),
        ("Price-related differential (PRD)", share(metrics.prd)),
        ("Price-related bias (PRB)", share(metrics.prb)),
    ]


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * (n != 1)}"


def breakable(name: str) -> Markup:
    """Lets a long name wrap at its underscores."""
    return escape(name).replace("_", Markup("_<wbr>")) if len(name) > 16 else escape(name)


def title_of(resource: Named) -> str:
    """The name and version, or else the kind and the start of the id."""
    if resource.version:
        return f"{resource.name}@{resource.version}"
    return resource.name or f"{noun(kind_of(resource.id))} {resource.id[-24:-18]}"


def kind_of(resource_id: str) -> str:
    return resource_id.partition("_")[0]


def noun(kind: str) -> str:
    return _KINDS.get(kind, kind)


@pass_context
def api_path(context: Context, resource: Named) -> str:
    return f"{context['root']}/v1/{kind_of(resource.id)}s/{resource.id}"


@pass_context
def page_path(context: Context, resource: Named) -> str:
    return f"{api_path(context, resource)}/report"


def for_people(message: str) -> str:
    """Without the sentences that send a program to a route."""
    return _ROUTE_ADVICE.sub("", message)


FILTERS: dict[str, Callable] = {
    each.__name__: each
    for each in (
        number,
        exact,
        p_value,
        percent,
        percentage,
        share,
        metric_rows,
        counted,
        breakable,
        title_of,
        amount,
        brief,
        ratio_rows,
        noun,
        log10,
        api_path,
        page_path,
        for_people,
    )
} | {
    "whole": "{:,}".format,
    "level": lambda level: f"{100 * level:g}%",
    "moment": lambda instant: f"{instant[:10]} {instant[11:16]} UTC",
    "criterion": CRITERIA.get,
    "scheme": _SCHEMES.get,
}
