"""From a template to a page that is one file, and that can run and load nothing but what it holds."""

import hashlib
from base64 import b64encode
from importlib.resources import files

from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from olserve.reports import formats, plots

_STYLE, _SCRIPT = (
    (files("olserve.reports") / "templates" / name).read_text("utf-8") for name in ("page.css", "pricing.js")
)


def _source(text: str) -> str:
    return f"'sha256-{b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


# The page repeats this policy, so that a saved copy keeps it.
_POLICY = (
    f"default-src 'none'; style-src {_source(_STYLE)}; script-src {_source(_SCRIPT)}; "
    "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'"
)
_HEADERS = {
    "Content-Security-Policy": f"{_POLICY}; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "private, no-cache",
}

_templates = Environment(
    loader=PackageLoader("olserve.reports"),
    autoescape=True,
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= formats.FILTERS
_templates.tests["finite"] = formats.is_finite
_templates.globals |= {"style": Markup(_STYLE), "script": Markup(_SCRIPT), "policy": _POLICY}
_templates.globals |= {"Chart": plots.Chart, "strip": plots.strip, "zip": zip}


def render(template: str, status: int = 200, root: str = "../../..", **values: object) -> HTMLResponse:
    """Links are relative to `root`, so they work behind a proxy that adds a prefix."""
    return HTMLResponse(_templates.get_template(template).render(values, root=root), status, _HEADERS)


def warm_up() -> None:
    for name in _templates.list_templates(["html"]):
        _templates.get_template(name)
