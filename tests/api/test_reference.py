import re

from django.contrib.staticfiles import finders
from django.urls import reverse


def test_the_page_is_public_and_loads_only_local_files(client):
    response = client.get(reverse("api:openapi-view"))
    page = response.content.decode()
    assert "unsafe" not in response["Content-Security-Policy"]
    assert "http" not in page
    files = re.findall(r'"/static/([^"]+)"', page)
    assert files
    assert all(map(finders.find, files))


def test_every_documented_route_needs_a_key(client, db):
    paths = client.get(reverse("api:openapi-json")).json()["paths"]
    assert paths.keys() >= {"/v3/memories/add/", "/v1/memories/{memory_id}/", "/v2/entities/{entity_type}/{name}/"}
    for path, methods in paths.items():
        for method in methods:
            assert client.generic(method, re.sub(r"{\w+}", "x", path)).status_code == 401


def test_the_documented_examples_work(client, api):
    schemas = client.get(reverse("api:openapi-json")).json()["components"]["schemas"]
    for name, path in [("AddIn", "add/"), ("SearchIn", "search/"), ("ListIn", "")]:
        assert "results" in api.post(f"/v3/memories/{path}", schemas[name]["examples"][0])
