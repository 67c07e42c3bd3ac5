import pytest

from memadmin.insights.review import change_feed
from tests.api.conftest import any_backend, api  # noqa: F401


@pytest.fixture(autouse=True)
def _bookmarks(db):
    change_feed.follow_changes()
