import pytest

from memadmin.insights.review import following
from tests.agents.conftest import any_backend, api  # noqa: F401


@pytest.fixture(autouse=True)
def _bookmarks(db):
    following.follow()
