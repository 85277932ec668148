import ast
import re
from pathlib import Path

import pytest

from olserve.errors import ServiceError
from olserve.settings import Settings

ROOT = Path(__file__).parents[2]
MAKERS = {
    "InputError",
    "FormulaError",
    "OlserveError",
    "ServiceError",
    "problem",
    "error",
    "__init__",
    "_refuse",
}
MAKERS |= {kind.__name__ for kind in ServiceError.__subclasses__()}
ROW_ERRORS = {"missing_field", "unseen_level", "out_of_domain"}
"""These are not raised: they are notices, like warnings."""


def raised_codes(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Call) and ast.unparse(node.func).split(".")[-1] in MAKERS:
            for argument in node.args[:2]:
                if isinstance(argument, ast.Constant) and re.fullmatch("[a-z_]+", str(argument.value)):
                    yield argument.value


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_setting_is_documented():
    documented = re.findall(r"`OLSERVE_(\w+)`", (ROOT / "docs/operations.md").read_text())
    assert set(documented) == {name.upper() for name in Settings.model_fields}


def test_the_documented_error_codes_are_those_of_the_source():
    sources = [*(ROOT / "app").rglob("*.py"), *(ROOT / "core").rglob("*.py")]
    cells = re.findall(r"^\|(?: \w+ \|)? (`.+?`) \|", prose(ROOT / "docs/errors.md"), re.MULTILINE)
    documented = set(re.findall(r"\w+", " ".join(cells)))
    assert documented == {code for path in sources for code in raised_codes(path)} | ROW_ERRORS


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name)
def test_relative_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
