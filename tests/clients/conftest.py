"""One server for all of these tests. Each keeps to people and agents of its own."""

import uuid

import pytest

from tests.live import Installation


def pytest_itemcollected(item):
    item.add_marker("client")


@pytest.fixture(scope="package")
def site(tmp_path_factory):
    return Installation(
        tmp_path_factory.mktemp("data"), MEMADMIN_EMBEDDING_MODEL="", MEMADMIN_PRIVATE_HOSTS="127.0.0.1"
    )


@pytest.fixture(scope="package")
def server(site):
    with site.serve() as server:
        yield server


@pytest.fixture(scope="package")
def keys(site, server):
    """`project` and `app` are ordinary keys of acme/bot. `rival` is another org's, and may wipe."""
    site.run("tenant", "add", "acme/bot/web")
    site.run("tenant", "add", "rival/bot")
    agents = {"project": ["acme/bot"], "app": ["acme/bot/web"], "rival": ["rival/bot", "--set", "allow_wipe=true"]}
    return {name: site.run("key", "add", *args, "--agent", name).strip() for name, args in agents.items()}


@pytest.fixture
def alice():
    return f"alice-{uuid.uuid4()}"


@pytest.fixture
def bob():
    return f"bob-{uuid.uuid4()}"


@pytest.fixture
def bot():
    return f"bot-{uuid.uuid4()}"
