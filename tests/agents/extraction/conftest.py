import pytest

from memadmin.agents.extraction import configuration
from memadmin.core import outbound
from memadmin.core.access import COMMAND
from tests.fakes.chat import FakeChat


@pytest.fixture
def endpoint(settings, short_pauses, monkeypatch):
    monkeypatch.setattr(outbound, "_limiters", {})
    with FakeChat() as fake:
        settings.PRIVATE_HOSTS = [f"127.0.0.1:{fake.port}"]
        yield fake


@pytest.fixture
def chat(endpoint, project):
    """The project's extractor."""
    configuration.save_extractor(
        COMMAND, project, configuration.ExtractorSettings(endpoint.base_url, "small", "sk-secret", "Keep diets.")
    )
    endpoint.requests.clear()
    return endpoint
