import pytest

from tests.api.caller import Caller


@pytest.fixture
def api(project):
    """A project's key."""
    return Caller(project)


@pytest.fixture
def app_api(app):
    return Caller(app)


@pytest.fixture
def wiper(project):
    return Caller(project, allow_wipe=True)


@pytest.fixture(params=["local", "platform", "mem0_server"])
def any_backend(request, project, connect):
    """Runs a test with each backend behind the project."""
    if request.param != "local":
        connect(project, request.getfixturevalue(request.param))
