"""Numbers and references as a reader wants them. What is undefined is a dash."""

from collections.abc import Callable
from math import floor, isfinite, log10
from typing import Protocol

from markupsafe import Markup, escape

from olserve_core.metrics import Metrics

UNDEFINED = "–"
_CRITERIA = {
    "aic": "AIC",
    "bic": "BIC",
    "cp": "Cp",
    "adj_r2": "Adjusted R²",
    "cv": "Leave-one-out MSE",
    "boot": "Bootstrap MSE",
}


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


def exact(value: object) -> str:
    """A cell as it would be typed."""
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


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * (n != 1)}"


def breakable(name: str) -> Markup:
    """Lets a long name wrap at its underscores."""
    return escape(name).replace("_", Markup("_<wbr>")) if len(name) > 16 else escape(name)


def title_of(resource: Named) -> str:
    """The name and version, or the start of the id."""
    return f"{resource.name}@{resource.version}" if resource.version else resource.id[:-16]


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
    )
} | {
    "whole": "{:,}".format,
    "level": lambda level: f"{100 * level:g}%",
    "moment": lambda instant: f"{instant[:10]} {instant[11:16]} UTC",
    "criterion": _CRITERIA.get,
}
