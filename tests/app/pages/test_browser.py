"""The pages in headless browsers, against a real server that has keys."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from olserve.processes.demo import synthetic_listings
from tests.app.pages.firefox import ENTER, FIREFOX, TAB, firefox_tab
from tests.system.harness import Server
from tests.tables import flats

CHROMIUM = shutil.which("chromium")
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
KEY, PREDICT_KEY = "a-long-enough-admin-key", "a-predict-key"
MARKUP = "<img src=x onerror=alert(1)> $x^2$ & \"double\" 'single' </script>"
NAMES = {"area": f"area {MARKUP}", "zone": "long_" * 60, "beds": "__proto__", "price": "<i>price</i>"}
LEVELS = {"a": f"a {MARKUP}", "b": "W" * 300, "c": "c"}
AMENITIES = ['["Wifi", "Pool"]', '["Wifi"]', "[]", '["Pool"]'] * 2

expect.set_options(timeout=90_000)


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    folder = tmp_path_factory.mktemp("browser")
    server = Server(folder / "node", f"sqlite:///{folder}/db", admin_keys=KEY, predict_keys=PREDICT_KEY)
    try:
        server.api.headers["Authorization"] = f"Bearer {KEY}"
        yield server.ready()
    finally:
        server.kill()


@pytest.fixture(scope="module")
def stored(api):
    """The model `plain`, and one of everything called `odd`, whose columns and levels look like markup."""
    tables = {"plain": flats(amenities=AMENITIES), "odd": flats().replace(LEVELS).rename(columns=NAMES)}
    for name, table in tables.items():
        api.post(f"/v1/datasets?name={name}", content=table.to_csv(index=False)).raise_for_status()
    formula = "`{price}` ~ `{area}` + `{zone}` + `{beds}`".format(**NAMES)
    strategy = {"method": "forward"}
    for path, body in (
        ("models", {"dataset": "plain", "formula": "price ~ area + zone", "name": "plain"}),
        ("models", {"dataset": "plain", "formula": 'price ~ area + has(amenities, "Pool")', "name": "pool"}),
        ("models", {"dataset": "odd", "formula": formula}),
        ("selections", {"dataset": "odd", "formula": formula} | strategy),
        ("validations", {"model": "odd@2", "method": "loo", "by": [NAMES["zone"]]}),
        ("comparisons", {"models": ["odd@1", "odd@2"], "method": "loo"}),
        ("simulations", {"model": "odd", "formula": formula, "strategies": [strategy], "runs": 5}),
        ("models/odd/evaluations", {"dataset": "odd"}),
        ("models/odd/scores", {"dataset": "odd"}),
    ):
        reply = api.post(f"/v1/{path}", json={"name": "odd"} | body, headers={"Prefer": "wait=80"})
        assert reply.status_code == 201, reply.text


@pytest.fixture(scope="module")
def url(api):
    return str(api.base_url)


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


@pytest.fixture
def stranger(browser):
    """A phone's window in dark mode. A script error or a breach of the page's policy fails the test."""
    faults = []
    with browser.new_context(viewport={"width": 360, "height": 740}, color_scheme="dark") as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        yield page
    assert not faults


@pytest.fixture
def page(stranger, url, stored):
    stranger.request.post(f"{url}/session", headers={"Authorization": f"Bearer {KEY}"})
    return stranger


def press(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).press("Enter")


def predicted(api, ref, row):
    reply = api.post(f"/v1/models/{ref}/predict", json={"rows": [row], "unknown": "reduce"})
    return reply.json()["predictions"][0]["value"]


def export(path, seed):
    """Prices have a currency, the dates read in two ways, and one area is a code for missing."""
    listings = pd.DataFrame(synthetic_listings(240, seed))
    listings["listed"] = [f"0{1 + row % 9}/0{1 + row % 7}/2024" for row in listings.index]
    listings["price"] = listings.price.map("${:,.2f}".format)
    listings["listing_id"] = 7000 + listings.index
    listings.loc[3, "area"] = -999 if seed == 0 else 50
    listings.to_csv(path, index=False)
    return path


def test_from_a_raw_file_to_a_promoted_models_price_by_keyboard(stranger, api, url, tmp_path):
    page = stranger
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(url)
    page.get_by_label("Admin key").fill(PREDICT_KEY)
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("These pages need an admin key")
    page.keyboard.type(f"{KEY}\n")

    with page.expect_file_chooser() as chooser:
        page.get_by_label("Drop a file here").press("Enter")
    chooser.value.set_files(export(tmp_path / "june (final).csv", 0))
    press(page, "The day comes first")
    press(page, "Read -999 as empty")
    expect(page.locator("h1")).to_have_text("june _final_@2")
    assert api.get("/v1/datasets/june _final_/rows").json()["items"][7]["listed"] == "2024-01-08"

    expect(page.get_by_label("Column to predict")).to_have_value('"price"')
    page.get_by_text("From my formula").click()
    page.get_by_role("textbox", name="Formula").fill("price ~ aera")
    press(page, "Build the model")
    expect(page.get_by_role("alert")).to_contain_text("Did you mean 'area'?")
    page.get_by_role("textbox", name="Formula").fill("price ~ bedrooms")
    press(page, "Build the model")
    expect(page.locator("h1")).to_have_text("price@1 live")

    press(page, "june _final_@2", "link")
    page.get_by_text("Date, columns to leave out, and directions").press("Enter")
    page.locator(".uses").get_by_label("superhost").select_option("Leave out")
    page.locator(".uses").get_by_label("area").select_option("Only raises it")
    press(page, "Build the model")
    expect(page.locator("#unused")).to_contain_text("superhost")
    expect(page.locator("#unused")).to_contain_text("listing_id")
    assert api.get("/v1/models/price@2").json()["monotone"] == {"area": "increasing"}

    page.get_by_text("Compare it with another version").press("Enter")
    press(page, "Compare them")
    expect(page.locator("#advice, .outcome [role=alert], .failed")).to_be_visible()
    assert "Use price@2." in page.locator("main").inner_text()
    press(page, "Make price@2 live")
    expect(page.locator("#advice")).to_contain_text("price@2 is already live")
    page.locator("#advice").get_by_role("link").press("Enter")

    row = {"area": 60, "district": "harbour", "room_type": "entire home"}
    for name, value in row.items():
        page.locator("#listing").get_by_label(name).press_sequentially(str(value))
    expect(page.locator("#quote .value")).to_have_text(f"${predicted(api, 'price', row):.2f}")
    page.locator("#comparables a").first.press("Enter")
    expect(page.locator("dl")).to_contain_text("entire home")
    page.go_back()

    newer = export(tmp_path / "july.csv", 1)
    page.get_by_text("Check it on newer data").press("Enter")
    page.get_by_label("A newer file").set_input_files(newer)
    press(page, "Check it")
    press(page, "The day comes first")
    expect(page.locator("h1")).to_have_text("price@2 on july@1")
    press(page, "price@2", "link")
    page.get_by_text("Price a whole file").press("Enter")
    page.locator("#score").get_by_label("Or a stored dataset").select_option(label="july@1")
    press(page, "Price every row")
    with page.expect_download() as download:
        press(page, "Download as CSV", "link")
    prices = [float(row["value"]) for row in csv.DictReader(download.value.path().read_text().splitlines())]
    assert len(prices) == 240 and min(prices) > 0

    page.goto(f"{url}/v1/models/price@1/report")
    press(page, "Delete", "link")
    expect(page.locator("main li")).to_contain_text("comparison")
    press(page, "Delete price@1")
    expect(page.locator("h1")).to_have_text("From a file to a price")
    assert api.get("/v1/models/price@1").status_code == 404
    press(page, "Sign out")
    expect(page.locator("h1")).to_have_text("Sign in")
    page.go_back()
    expect(page.locator("h1")).to_have_text("Sign in")


def test_the_price_always_belongs_to_what_is_on_screen(page, api, url):
    page.goto(f"{url}/v1/models/pool/report")
    area, value = page.locator("#listing").get_by_label("area"), page.locator("#quote .value")
    expect(area).to_be_empty()
    area.fill("61,5")
    page.get_by_label("Pool").check()
    price = f"{predicted(api, 'pool', {'area': 61.5, 'amenities': ['Pool']}):.2f}"
    expect(value).to_have_text(price)

    with page.expect_request("**/predict"):
        held = []
        page.route("**/predict", lambda route: held.append(route), times=1)
        area.fill("100")
        assert value.count() == 0
    area.fill("61,5")
    expect(value).to_have_text(price)
    held[0].continue_()

    press(page, "Statistics", "link")
    press(page, "olserve", "link")
    expect(page.locator("h1")).to_have_text("From a file to a price")
    page.go_back()
    expect(area).to_have_value("61,5")
    expect(value).to_have_text(price)
    area.fill("sixty")
    expect(page.locator("#quote")).to_contain_text("sixty")


def test_work_is_watched_through_an_outage_and_cancelled(page, api, url):
    body = {"model": "plain", "formula": "price ~ area + beds + days", "runs": 10_000}
    strategies = [{"method": "all_subsets", "criterion": "boot"}] * 20
    job = api.post("/v1/simulations", json=body | {"strategies": strategies}, headers={"Prefer": "wait=0"})
    try:
        page.route(f"**{job.headers['Location']}", lambda route: route.abort(), times=1)
        page.goto(f"{url}{job.headers['Location']}/report")
        expect(page.locator(".status")).to_contain_text("Trying again")
        expect(page.locator(".status")).not_to_contain_text("Trying again")
        press(page, "Cancel")
        expect(page.locator("main")).to_contain_text("The work was cancelled")
        expect(page.locator("#request")).to_contain_text("price ~ area + beds + days")
    finally:
        api.delete(job.headers["Location"])


def test_users_text_stays_text_and_every_page_fits_a_phone(page, url):
    kinds = ("model", "selection", "validation", "comparison", "simulation", "evaluation", "score")
    inner = ("", "/column?number=1&target=4", "/column?number=3&target=4", "/rows", "/row?number=1")
    paths = [f"/v1/{kind}s/odd/report" for kind in kinds] + [f"/v1/datasets/odd@1/report{p}" for p in inner]
    for path in ("/", *paths):
        reply = page.goto(url + path)
        assert reply.headers["content-security-policy"].startswith("default-src 'none'; style-src 'sha256-")
        assert reply.ok and page.locator("img, i").count() == 0, path
        assert "<img src=x" in page.locator("main").text_content(), path
        page.evaluate("document.querySelectorAll('details').forEach((each) => (each.open = true))")
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
        assert page.evaluate("performance.getEntriesByType('resource').length") == 0, path
    page.goto(f"{url}/v1/datasets/odd@1/report/rows")
    expect(page.locator(".cut-off > .scroll")).to_have_attribute("tabindex", "0")


def test_odd_names_reach_the_server_from_the_form_and_from_each_copied_call(page, url):
    page.goto(f"{url}/v1/models/odd/report")
    page.locator("#listing").get_by_label("area <img").fill("68")
    page.locator("#listing").get_by_label("long_").select_option(label=LEVELS["a"])
    with page.expect_response(lambda reply: "__proto__" in (reply.request.post_data or "")) as reply:
        page.locator("#listing").get_by_label("__proto__").fill("2")
    row = {NAMES["area"]: 68, NAMES["zone"]: LEVELS["a"], NAMES["beds"]: 2}
    assert reply.value.request.post_data_json["rows"] == [row]

    runners = (["bash", "-c"], [sys.executable, "-c"], ["node", "--input-type=module", "--eval"])
    environment = {"PATH": os.environ["PATH"], "OLSERVE_KEY": PREDICT_KEY}
    for runner, code in zip(runners, page.locator("#calls pre").all_text_contents(), strict=True):
        if shutil.which(runner[0]):
            printed = subprocess.run([*runner, code], env=environment, capture_output=True, text=True)
            assert re.search(r"value\W+\d", printed.stdout), printed


def test_a_page_of_another_site_cannot_use_the_session(page, api, url):
    """Another port of the same host is the hardest case, since the browser sends it the cookie."""
    attack = f"""<form method=post enctype=text/plain action="{url}/v1/datasets?name=planted">
        <input name='a,b' value='1,2'></form><script>document.forms[0].submit()</script>"""

    class Site(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(f"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n{attack}".encode())

    with HTTPServer(("127.0.0.1", 0), Site) as site:
        threading.Thread(target=site.handle_request, daemon=True).start()
        with page.expect_response(f"{url}/v1/datasets?name=planted") as reply:
            page.goto(f"http://127.0.0.1:{site.server_port}", wait_until="commit")
    assert "olserve_session" in reply.value.request.all_headers()["cookie"]
    assert reply.value.status == 403 and api.get("/v1/datasets/planted").status_code == 404


def test_a_saved_report_is_whole_without_its_server(page, url, tmp_path):
    saved = tmp_path / "report.html"
    saved.write_bytes(page.goto(f"{url}/v1/models/plain/report").body())
    sections = page.locator("#effects, #segments, #coefficients, #residuals, #fit")
    online = sections.all_inner_texts(), page.locator("#residuals svg").first.bounding_box()["width"]
    page.context.set_offline(True)
    page.goto(saved.as_uri())
    assert (
        sections.all_inner_texts(),
        page.locator("#residuals svg").first.bounding_box()["width"],
    ) == online
    expect(page.locator("#quote")).to_contain_text("A saved copy cannot price")
    expect(page.get_by_role("link", name="Delete")).to_be_hidden()


@pytest.mark.skipif(FIREFOX is None, reason="firefox-esr is not on PATH")
def test_firefox_signs_in_prices_and_signs_out(api, url, stored, tmp_path):
    with firefox_tab(tmp_path) as tab:
        tab.goto(f"{url}/v1/models/plain/report")
        tab.type("#key", PREDICT_KEY + ENTER)
        assert "need an admin key" in tab.read("[role=alert]")
        tab.type("#key", KEY + ENTER)
        tab.type(f"[data-column='{json.dumps('area')}']", f"61,5{TAB}c")
        price = f"{predicted(api, 'plain', {'area': 61.5, 'zone': 'c'}):.2f}"
        assert tab.read("#quote .value") == price
        tab.goto(url)
        tab.back()
        assert tab.read("#quote .value") == price
        tab.type("#sign-out", ENTER)
        assert tab.read("#sign-in button") == "Sign in"
