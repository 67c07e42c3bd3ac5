import pytest

from memadmin.insights.review import scans
from tests.api.conftest import any_backend, api  # noqa: F401


@pytest.fixture(autouse=True)
def _bookmarks(db):
    scans.follow_changes()
