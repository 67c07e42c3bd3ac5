import pytest

from memadmin.backends.contract import Scope
from memadmin.backends.local.store import LocalStore
from tests.backends.memories import PROJECT


@pytest.fixture(params=[LocalStore], ids=["local"])
def open_backend(request, db):
    """Opens one kind of backend on some scopes. Every opening sees the same memories."""
    return lambda *scopes: request.param(scopes)


@pytest.fixture
def backend(open_backend):
    return open_backend(Scope(PROJECT))
