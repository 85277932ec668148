"""The pages in headless Chromium, against a server that has a key."""

import shutil
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright

from olserve.main import create_app
from olserve.settings import Settings
from tests.tables import flats

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="chromium is not on PATH")

KEY = "a-long-enough-admin-key"
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
MARKUP = "<img src=x onerror=alert(1)> $x^2$ & \"double\" 'single' </script>"
NAMES = {"area": f"area {MARKUP}", "zone": "long_" * 60, "beds": "__proto__", "price": "<i>price</i>"}
LEVELS = {"a": f"a {MARKUP}", "b": "W" * 300, "c": "c"}


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    folder = tmp_path_factory.mktemp("browser")
    settings = Settings(database_url=f"sqlite:///{folder}/db", cache_dir=folder / "cache", admin_keys=KEY)
    server = uvicorn.Server(uvicorn.Config(create_app(settings), log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        address = f"http://:{KEY}@127.0.0.1:{listener.getsockname()[1]}"
        pool.submit(server.run, [listener])
        with httpx.Client(base_url=address, timeout=90, trust_env=False) as client:
            yield client
        server.should_exit = True


@pytest.fixture(scope="module")
def url(api):
    """The model `plain`, and one of everything called `odd`, whose columns and levels look like markup."""
    for name, table in {"plain": flats(), "odd": flats().replace(LEVELS).rename(columns=NAMES)}.items():
        api.post(f"/v1/datasets?name={name}", content=table.to_csv(index=False)).raise_for_status()
    formula, strategy = "`{price}` ~ `{area}` + `{zone}` + `{beds}`".format(**NAMES), {"method": "forward"}
    for kind, body in (
        ("models", {"dataset": "plain", "formula": "price ~ area + zone", "name": "plain"}),
        ("models", {"dataset": "odd", "formula": formula}),
        ("selections", {"dataset": "odd", "formula": formula} | strategy),
        ("validations", {"model": "odd@2", "method": "loo"}),
        ("comparisons", {"models": ["odd@1", "odd@2"], "method": "loo"}),
        ("simulations", {"model": "odd", "formula": formula, "strategies": [strategy], "runs": 5}),
    ):
        assert api.post(f"/v1/{kind}", json={"name": "odd"} | body).status_code == 201
    return str(api.base_url)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


@pytest.fixture
def page(browser):
    """A phone's window. A script error or a breach of the page's policy fails the test."""
    faults = []
    with browser.new_context(viewport={"width": 360, "height": 740}) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        yield page
    assert not faults


def price(page):
    with page.expect_response("**/predict") as reply:
        page.get_by_role("button", name="Price it").click()
    return reply.value


def test_the_form_prices_and_explains_a_listing(page, url):
    page.goto(url)
    page.locator("#models").get_by_role("link", name="plain@1").click()
    page.get_by_label("area", exact=True).fill("60")
    page.locator("[name=zone]").select_option(label="c")
    (answer,) = price(page).json()["predictions"]
    expect(page.locator("#quote .value")).to_have_text("146.70")
    expect(page.locator("#quote .bounds")).to_contain_text(f"{answer['lower']:.2f} to {answer['upper']:.2f}")
    expect(page.locator("#quote th")).to_have_text(["Average listing", "area", "zone"])

    page.locator("[name=zone]").select_option("")
    price(page)
    expect(page.locator("#quote .value")).to_have_text("141.55")
    expect(page.locator("#quote li")).to_contain_text("without zone")

    page.get_by_label("area", exact=True).fill("")
    price(page)
    expect(page.locator("#quote")).to_contain_text("'area' is missing")


@pytest.mark.parametrize("kind", ["models", "selections", "validations", "comparisons", "simulations", None])
def test_users_text_stays_text_and_fits_a_phone(page, url, kind):
    reply = page.goto(f"{url}/v1/{kind}/odd/report" if kind else url)
    assert reply.headers["content-security-policy"].startswith("default-src 'none'; style-src 'sha256-")
    assert page.locator("img, i").count() == 0
    assert kind == "comparisons" or MARKUP in page.locator("main").text_content()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.evaluate("performance.getEntriesByType('resource').length") == 0


def test_odd_names_and_levels_reach_the_server_unchanged(page, url):
    page.goto(f"{url}/v1/models/odd/report")
    reply = price(page)
    row = {NAMES["area"]: 68, NAMES["zone"]: LEVELS["b"], NAMES["beds"]: 2}
    assert reply.request.post_data_json["rows"] == [row]
    assert "warnings" not in reply.json()["predictions"][0]


def test_a_saved_report_is_whole_without_its_server(page, url, tmp_path):
    saved = tmp_path / "report.html"
    saved.write_bytes(page.goto(f"{url}/v1/models/plain/report").body())
    online = page.screenshot(full_page=True)
    page.context.set_offline(True)
    page.goto(saved.as_uri())
    assert page.screenshot(full_page=True) == online
    page.get_by_role("button", name="Price it").click()
    expect(page.locator("#quote")).to_contain_text("A saved copy cannot price")
