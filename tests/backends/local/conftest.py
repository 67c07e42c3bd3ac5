import pytest

from memadmin.backends.contract import Scope
from memadmin.backends.local.store import LocalStore
from tests.backends.memories import PROJECT


def pytest_itemcollected(item):
    item.add_marker("sql")


@pytest.fixture
def store(db):
    return LocalStore([Scope(PROJECT)])
