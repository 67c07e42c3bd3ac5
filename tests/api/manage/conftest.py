import pytest

from tests.api.caller import Manager


def pytest_itemcollected(item):
    item.add_marker("sql")


@pytest.fixture
def admin(project):
    return Manager("admin", project.org)


@pytest.fixture
def officer(project):
    return Manager("privacy", project.org)
