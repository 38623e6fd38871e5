"""Who may call the server, and how much they may send."""

import pytest

BODY = {"prompt": "The cat", "max_tokens": 1}
PAGE = "http://page.test"


def status(served, **headers):
    return served.http.post("/v1/completions", json=BODY, headers=headers).status_code


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        *[("localhost:8000", 200), ("LOCALHOST", 200), ("[::1]:80", 200), ("127.0.0.1", 200)],
        *[("page.test", 403), ("localhost.page.test:8000", 403), ("127.0.0.1.page.test", 403)],
    ],
)
def test_only_loopback_names_are_answered(served, host, expected):
    assert status(served, host=host) == expected


def test_web_pages_are_refused(served):
    assert status(served, origin=PAGE) == status(served, origin="null") == 403
    assert status(served, **{"content-type": "text/plain"}) == 415
    preflight = {"origin": PAGE, "access-control-request-method": "POST"}
    assert served.http.options("/v1/completions", headers=preflight).status_code == 403


def test_an_allowed_page_still_needs_the_key(serve):
    served = serve(allow_origin="http://Page.test:80/", key="sesame")
    preflight = {"origin": PAGE, "access-control-request-method": "POST"}
    response = served.http.options("/v1/completions", headers=preflight)
    assert (response.status_code, response.headers["access-control-allow-origin"]) == (200, PAGE)
    assert status(served, origin=PAGE) == 401
    assert status(served, origin=PAGE, authorization="Bearer sesame") == 200
    assert status(served, origin="http://other.test", authorization="Bearer sesame") == 403


def test_a_key_guards_all_but_health(serve):
    served = serve(key="sesame")
    assert served.chat().choices
    for wrong in ("Bearer sesam", "Bearer", "sesame", "Bearer sésame".encode()):
        assert status(served, authorization=wrong) == 401
    assert served.http.get("/v1/models").json()["error"]["code"] == "invalid_api_key"
    assert served.http.get("/health").status_code == 200


@pytest.mark.parametrize("chunked", [False, True])
def test_the_body_has_a_limit(served, chunked):
    parts = [b" " * 2**16] * 17
    response = served.http.post(
        "/v1/completions",
        content=iter(parts) if chunked else b"".join(parts),
        headers={"content-type": "application/json"},
    )
    assert response.status_code == 413
    assert "--max-body" in response.json()["error"]["message"]


@pytest.mark.parametrize(("path", "expected"), [("/docs", 404), ("/v1/completions", 405)])
def test_other_routes_name_the_right_ones(served, path, expected):
    response = served.http.get(path)
    assert response.status_code == expected
    assert "POST /v1/chat/completions" in response.json()["error"]["message"]
