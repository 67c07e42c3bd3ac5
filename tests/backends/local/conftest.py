import pytest

from memadmin.backends.contract import Scope
from memadmin.backends.local.store import LocalStore
from tests.backends.memories import PROJECT


@pytest.fixture
def store(db):
    return LocalStore([Scope(PROJECT)])
