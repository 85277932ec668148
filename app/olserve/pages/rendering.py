"""From a template to a page that is one file, and that can run and load nothing but what it holds."""

import hashlib
from base64 import b64encode
from dataclasses import dataclass
from importlib.resources import files

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from olserve.pages import formats, plots
from olserve.web.routing import context_of
from olserve.web.sessions import COOKIE

_FILES = files("olserve.pages")
_STYLE = "".join(
    (_FILES / "styles" / name).read_text("utf-8") for name in ("page.css", "controls.css", "figures.css")
)
_SCRIPTS = {
    file.name.removesuffix(".js"): Markup(file.read_text("utf-8")) for file in (_FILES / "scripts").iterdir()
}


def _source(text: str) -> str:
    return f"'sha256-{b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


# The page repeats this policy, so that a saved copy keeps it.
_POLICY = (
    f"default-src 'none'; style-src {_source(_STYLE)}; "
    f"script-src {' '.join(sorted(map(_source, _SCRIPTS.values())))}; "
    "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'self'"
)
_HEADERS = {
    "Content-Security-Policy": f"{_POLICY}; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",  # or Back would show a page after signing out
}

_templates = Environment(
    loader=PackageLoader("olserve.pages"),
    extensions=["jinja2.ext.do"],
    autoescape=True,
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= formats.FILTERS
_templates.tests["finite"] = formats.is_finite
_templates.globals |= {"style": Markup(_STYLE), "scripts": _SCRIPTS, "policy": _POLICY}
_templates.globals |= {"Axis": plots.Axis, "Chart": plots.Chart, "strip": plots.strip, "zip": zip}


@dataclass(frozen=True)
class Visit:
    """What a page takes from its request."""

    root: str
    """The way up to the front page. Links are relative, so they work behind a proxy that adds a prefix."""
    server: str
    needs_key: bool
    is_signed_in: bool

    @classmethod
    def of(cls, request: Request) -> Visit:
        depth = request.scope["raw_path"].count(b"/") - 1
        settings = context_of(request).settings
        needs_key = bool(settings.admin_keys or settings.predict_keys)
        return cls(
            root="/".join([".."] * depth) or ".",
            server=str(request.base_url).rstrip("/"),
            needs_key=needs_key,
            is_signed_in=needs_key and COOKIE in request.cookies,
        )

    def render(self, template: str, status: int = 200, **values: object) -> HTMLResponse:
        page = _templates.get_template(template).render(values, visit=self, root=self.root)
        return HTMLResponse(page, status, _HEADERS)


def warm_up() -> None:
    for name in _templates.list_templates(["html"]):
        _templates.get_template(name)
