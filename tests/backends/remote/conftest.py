import pytest

from memadmin.backends.contract import Scope
from memadmin.backends.remote.store import RemoteStore
from tests.backends.memories import PROJECT, client_of


@pytest.fixture
def store_on(db):
    """`store_on(fake, "web")` is a new store over a fake, for some apps or, with none named, the whole project."""

    def store_on(fake, *apps, brief=False):
        scope = Scope(PROJECT, frozenset(apps) or None)
        return RemoteStore(scope, client_of(fake.kind, fake.url, fake.key), brief=brief)

    return store_on
