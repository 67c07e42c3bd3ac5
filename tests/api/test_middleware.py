import pytest


@pytest.mark.parametrize("path", ["/v1/ping/", "/v1/nothing/"])
def test_an_answer_is_never_cached_sniffed_or_framed_and_sets_no_cookie(api, path):
    response = api.send("GET", path)
    assert response["Content-Type"] == "application/json"
    assert "no-store" in response["Cache-Control"]
    assert (response["X-Content-Type-Options"], response["X-Frame-Options"]) == ("nosniff", "DENY")
    assert "default-src" in response["Content-Security-Policy"]
    assert not response.cookies
