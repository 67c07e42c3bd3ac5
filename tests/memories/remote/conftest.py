import pytest

from tests.api.conftest import api  # noqa: F401
from tests.remote import handle


@pytest.fixture
def mem0(mem0, project, connect):
    connect(project, mem0)
    return mem0


@pytest.fixture
def austin(mem0, project):
    """The handle of a memory that was at Mem0 before memadmin."""
    fields = {"app_id": "web", "metadata": {"tier": "gold"}, "created_at": "2025-01-01"}
    return handle(project, mem0.seed("Lives in Austin", **fields))
