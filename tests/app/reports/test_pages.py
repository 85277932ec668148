import re
from html import unescape

import numpy as np
import pytest

from tests.tables import flats


def post(client, kind, **body):
    return client.post(f"/v1/{kind}s", json=body).raise_for_status().json()


def upload(client, data):
    client.post("/v1/datasets?name=d", content=data.to_csv(index=False)).raise_for_status()


def page(client, kind="model", ref="m"):
    reply = client.get(f"/v1/{kind}s/{ref}/report")
    assert (reply.status_code, reply.headers["content-type"]) == (200, "text/html; charset=utf-8")
    return reply.text


def text_of(html, section=None):
    if section:
        html = html.partition(f'<section id="{section}">')[2].partition("</section>")[0]
    return " ".join(unescape(re.sub(r"(?s)<(style|script)>.*?</\1>|<[^>]*>", " ", html)).split())


@pytest.fixture
def fitted(client):
    upload(client, flats())
    return post(client, "model", dataset="d", formula="price ~ area", name="m")


def test_an_empty_overview_shows_how_to_start(client):
    assert "curl 'http://localhost/v1/datasets?name=listings'" in text_of(client.get("/").text)


def test_the_overview_marks_the_live_version_and_pages_to_older_models(client, fitted):
    for _ in range(25):
        post(client, "model", dataset="d", formula="price ~ beds", name="m")
    front = client.get("/").text
    r_squared = flats().price.corr(flats().beds) ** 2
    assert text_of(front, "models").startswith(f"Models m@26 @1 is live 8 rows R² {r_squared:.3f}")
    assert "d@1 8 rows 5 columns" in text_of(front, "datasets")
    assert "curl" not in front and fitted["id"] not in front
    older = client.get("/" + unescape(re.search(r'href="(\?kind=model[^"]*)"', front)[1])).text
    assert text_of(older, "models").startswith("m@1 live")
    assert f'href="v1/models/{fitted["id"]}/report"' in older


def test_unfinished_work_is_listed_and_shows_its_status_to_a_browser_only(idle_client):
    upload(idle_client, flats())
    body = {"dataset": "d", "formula": "price ~ area", "name": "m"}
    location = idle_client.post("/v1/models", json=body, headers={"Prefer": "wait=0"}).headers["Location"]
    assert "m@1 model queued" in text_of(idle_client.get("/").text, "running")
    assert idle_client.get(f"{location}/report").json()["code"] == "not_ready"
    waiting = idle_client.get(f"{location}/report", headers={"Accept": "text/html"})
    assert (waiting.status_code, 'http-equiv="refresh"' in waiting.text) == (409, True)
    idle_client.post(f"{location}/cancel")
    ended = idle_client.get(f"{location}/report", headers={"Accept": "text/html"}).text
    assert "was cancelled" in ended and "refresh" not in ended


def test_failed_work_shows_why(client):
    upload(client, flats())
    body = {"dataset": "d", "formula": "log(days) ~ area"}
    location = client.post("/v1/models", json=body, headers={"Prefer": "wait=0"}).headers["Location"]
    detail = client.get(location, headers={"Prefer": "wait=60"}).json()["error"]["detail"]
    assert detail in text_of(client.get(f"{location}/report", headers={"Accept": "text/html"}).text)


def test_a_model_report_has_its_sections_in_order_and_rs_coefficients(client, fitted):
    html = page(client)
    sections = ["findings", "coefficients", "residuals", "effects", "pricing", "details"]
    assert re.findall(r'<section id="(\w+)">', html) == sections
    assert "(Intercept) 8.368 " in text_of(html) and "area 2.220 " in text_of(html)
    assert [dots.count("<circle") for dots in re.findall(r'<g class="dots">(.*?)</g>', html)] == [8] * 4
    assert client.get("/v1/models/other/report").json()["code"] == "not_found"


def test_an_imported_model_has_effects_but_no_residuals(client, fitted):
    client.post("/v1/models/import?name=copy", content=client.get("/v1/models/m/export").content)
    html = page(client, ref="copy")
    assert 'class="dots"' not in html and "need the training rows" in html
    assert text_of(html, "effects") == text_of(page(client), "effects")


@pytest.mark.parametrize(
    "formula",
    [
        "price ~ 1",
        "one ~ area",
        "price ~ factor(area)",
        "price ~ area + I(2 * area) + one",
        "price ~ 0 + zone",
    ],
)
def test_what_is_undefined_never_reaches_the_page_as_such(client, formula):
    upload(client, flats(one=1))
    post(client, "model", dataset="d", formula=formula, name="m")
    assert not re.search(r"\b(nan|inf|None)\b", page(client).partition("<main>")[2])


def test_a_huge_factor_does_not_crowd_out_the_other_terms(client):
    random = np.random.default_rng(0)
    data = flats().sample(1200, replace=True, random_state=0).assign(noise=random.normal(size=1200))
    upload(client, data.assign(g=[f"L{n % 600}" for n in range(1200)]))
    post(client, "model", dataset="d", formula="price ~ g + noise", name="m")
    table = text_of(page(client), "coefficients")
    assert "500 of the 601" in table and table.count("g[") == 498 and " noise " in table


def test_an_automatic_model_shows_what_it_left_out_and_its_honest_error(client):
    random = np.random.default_rng(0)
    data = flats().sample(200, replace=True, random_state=0)
    price = [999_999, *(data.price * random.lognormal(0, 0.1, 200)).round()[1:]]
    upload(client, data.assign(price=price, listing_id=range(200)))
    model = post(client, "model", dataset="d", target="price", name="m")
    details = text_of(page(client), "details")
    assert f"listing_id {model['excluded'][0]['reason']}" in details
    assert "Set aside as placeholders or errors: 1 row." in details
    assert f"Median error {model['metrics']['mdape']:#.3g}%" in details


def test_selections_show_their_trace_or_subsets(client):
    upload(client, flats())
    scope = {"dataset": "d", "formula": "price ~ area + zone"}
    forward = post(client, "selection", method="forward", **scope)
    assert "234.4 31.0192" in text_of(page(client, "selection", forward["id"]), "trace")
    subsets = post(client, "selection", method="all_subsets", **scope)
    assert "area 1 31.0192" in text_of(page(client, "selection", subsets["id"]), "subsets")


@pytest.mark.parametrize("options", [{"method": "loo"}, {"method": "bootstrap", "resamples": 20}])
def test_a_validation_shows_predictions_optimism_and_frequencies(client, options):
    upload(client, flats())
    post(client, "selection", dataset="d", formula="price ~ area + beds + days", method="forward", name="m")
    found = post(client, "validation", model="m", **options)
    html = page(client, "validation", found["id"])
    assert re.search(r'<g class="dots">(.*?)</g>', html)[1].count("<circle") == 8
    rmse = [f"{found[kind]['rmse']:#.4g}" for kind in ("apparent", "metrics", "optimism")]
    assert f"RMSE {' '.join(rmse)}" in text_of(html, "optimism")
    assert f"days {found['term_frequency']['days']:.0%}" in text_of(html, "frequencies")


def test_comparisons_rank_and_simulations_show_the_spread(client, fitted):
    post(client, "model", dataset="d", formula="price ~ beds", name="m")
    compared = post(client, "comparison", models=["m@2", "m@1"], method="loo")
    assert re.search(r"1\. m@1 .* 2\. m@2 ", text_of(page(client, "comparison", compared["id"])))
    study = {"formula": "price ~ area + beds", "strategies": [{"method": "backward"}], "runs": 20}
    simulated = post(client, "simulation", model="m", **study)
    estimates = text_of(page(client, "simulation", simulated["id"]), "estimates")
    assert "area Truth: 2.220 backward AIC" in estimates and "beds Truth: 0 " in estimates


def test_pages_need_an_admin_key(make_client):
    client = make_client(admin_keys="admin", predict_keys="predict")
    for path in ("/", "/v1/models/m/report"):
        assert client.get(path).status_code == 401
        assert client.get(path, auth=("", "predict")).status_code == 403
    assert "Bearer $KEY" in client.get("/", auth=("", "admin")).text
