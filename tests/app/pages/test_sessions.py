import time

import pytest

from olserve.web import sessions

PERSON = {"Accept": "text/html,application/xhtml+xml,*/*;q=0.8"}
OWN_PAGE = {"Origin": "http://localhost", "Sec-Fetch-Site": "same-origin"}


def sign_in(client, key, **headers):
    return client.post("/session", headers={"Authorization": f"Bearer {key}"} | headers)


@pytest.fixture
def client(make_client):
    client = make_client(admin_keys="other,admin", predict_keys="predict")
    sign_in(client, "admin")
    return client


def test_only_an_admin_key_starts_a_session(client):
    assert client.post("/session", headers=OWN_PAGE).status_code == 401
    client.cookies.clear()
    assert [sign_in(client, key).status_code for key in ("wrong", "predict")] == [401, 403]
    assert not client.cookies
    cookie = sign_in(client, "admin", Origin="https://localhost").headers["set-cookie"]
    assert {"HttpOnly", "SameSite=lax", "Secure"} <= set(cookie.split("; ")) and "admin" not in cookie


def test_a_person_with_no_admin_key_gets_the_sign_in_form_and_a_program_gets_json(client):
    client.cookies.clear()
    for path in ("/", "/docs", "/v1/models/m/report"):
        for auth, status in ((None, 401), (("", "predict"), 403)):
            page = client.get(path, headers=PERSON, auth=auth)
            assert (page.status_code, 'id="sign-in"' in page.text) == (status, True)
        assert client.get(path).json()["code"] == "unauthorized"
    callers = ({}, PERSON, {"Referer": "http://localhost/"})
    offers = [client.get("/", headers=each).headers["WWW-Authenticate"] for each in callers]
    assert ["Basic" in offer for offer in offers] == [True, False, False]
    java = {"Accept": "text/html, image/gif, image/jpeg, *; q=.2, */*; q=.2"}
    assert client.get("/v1/models", headers=java).json()["code"] == "unauthorized"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        (OWN_PAGE, 201),
        ({"Origin": "http://localhost"}, 201),
        ({}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://localhost:3000"}, 403),
        ({"Origin": "http://localhost", "Sec-Fetch-Site": "same-site"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
    ],
)
def test_a_session_changes_things_only_for_the_servers_own_pages(client, headers, status):
    assert client.post("/v1/datasets", content="a,b\n1,2\n", headers=headers).status_code == status
    assert len(client.get("/v1/datasets").json()["items"]) == (status == 201)


def test_a_session_works_on_any_replica_until_it_ends(client, make_client, monkeypatch):
    session = client.cookies[sessions.COOKIE]
    expiry, signature = session.split(".")

    def status(keys, cookie):
        headers = {"Cookie": f"{sessions.COOKIE}={cookie}".encode()}
        return make_client(admin_keys=keys).get("/v1/models", headers=headers).status_code

    assert (status("admin", session), status("other", session)) == (200, 401)
    assert {status("admin", forged) for forged in (f"{int(expiry) + 1}.{signature}", "", "é.é")} == {401}
    assert client.delete("/session", headers=OWN_PAGE).status_code == 204
    assert client.get("/v1/models").status_code == 401
    monkeypatch.setattr(time, "time", lambda: int(expiry) + 1)
    assert not sessions.has_session(f"{sessions.COOKIE}={session}".encode(), ["admin"])
