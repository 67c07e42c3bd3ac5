import pytest


@pytest.fixture
def mem0(mem0, project, connect):
    connect(project, mem0)
    return mem0
