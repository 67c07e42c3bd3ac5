import pytest

from memadmin.backends.contract import Scope
from memadmin.backends.local.store import LocalStore
from memadmin.tenants.models import Tenant
from tests.backends.memories import PROJECT


def pytest_itemcollected(item):
    item.add_marker("sql")


@pytest.fixture
def store(db):
    return LocalStore([Scope(PROJECT)])


@pytest.fixture
def stores_project(db):
    """The tenant that `store` writes to, for work that locks it."""
    return Tenant.objects.create(pk=PROJECT, parent=Tenant.objects.create(pk=PROJECT + 1, path="acme"), path="acme/bot")
