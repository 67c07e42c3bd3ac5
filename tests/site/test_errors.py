import pytest


@pytest.mark.parametrize(("path", "kind"), [("/v1/ping/", "application/json"), ("/memories/", "text/html")])
def test_an_unknown_host_is_named_in_the_form_that_the_caller_reads(client, db, path, kind):
    response = client.get(path, headers={"Host": "elsewhere.example"})

    assert (response.status_code, response["Content-Type"].partition(";")[0]) == (400, kind)
    assert "MEMADMIN_BASE_URL" in response.text
