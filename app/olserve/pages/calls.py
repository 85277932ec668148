"""A call that prices one listing, to copy into a shell, Python or JavaScript."""

import json
import shlex
from pprint import pformat
from urllib.parse import quote

from olserve.pages.rendering import Visit


def calls(visit: Visit, ref: str, body: dict[str, object]) -> dict[str, tuple[str, str]]:
    """By language, the text before and after the server's address, which a browser knows best."""
    path = f"/v1/models/{quote(ref, safe='@')}/predict"
    return {
        "curl": _curl(path, body, visit.needs_key),
        "Python": _python(path, body, visit.needs_key),
        "JavaScript": _javascript(path, body, visit.needs_key),
    }


def _curl(path: str, body: dict[str, object], needs_key: bool) -> tuple[str, str]:
    key = '  -H "Authorization: Bearer $OLSERVE_KEY" \\\n' if needs_key else ""
    return "curl '", f"{path}' \\\n{key}  -d {shlex.quote(json.dumps(body))}"


def _python(path: str, body: dict[str, object], needs_key: bool) -> tuple[str, str]:
    key = 'request.add_header("Authorization", "Bearer " + os.environ["OLSERVE_KEY"])\n' if needs_key else ""
    before = f'import json, {"os, " if needs_key else ""}urllib.request\n\nurl = "'
    after = (
        f'{path}"\n'
        f"body = {pformat(body, sort_dicts=False, width=70, indent=4, expand=True)}\n"
        "request = urllib.request.Request(url, json.dumps(body).encode())\n"
        f"{key}"
        'print(json.load(urllib.request.urlopen(request))["predictions"][0])'
    )
    return before, after


def _javascript(path: str, body: dict[str, object], needs_key: bool) -> tuple[str, str]:
    key = "  headers: { Authorization: `Bearer ${process.env.OLSERVE_KEY}` },\n" if needs_key else ""
    # In a literal, only a computed `__proto__` is an ordinary field.
    literal = json.dumps(body, indent=2).replace(' "__proto__":', ' ["__proto__"]:')
    after = (
        f'{path}";\n'
        f"const body = {literal};\n"
        "const reply = await fetch(url, {\n"
        '  method: "POST",\n'
        f"{key}"
        "  body: JSON.stringify(body),\n"
        "});\n"
        "console.log((await reply.json()).predictions[0]);"
    )
    return 'const url = "', after
