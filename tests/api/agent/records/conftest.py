import pytest

from tests.api.caller import Caller


class Recorder(Caller):
    def remember(self, status=200, **fields):
        answer = self.post("/agent/v1/remember", fields, status)
        return answer.get("record", answer)

    def recall(self, **query):
        return self.post("/agent/v1/recall", query)["memory_results"]

    def ids(self, **query):
        return [record["id"] for record in self.recall(**query)]

    def forget(self, **fields):
        return self.post("/agent/v1/forget", fields)["last_memory_deleted?"]

    def signal(self, body, status=200):
        return self.post("/agent/v1/signals", body, status)


@pytest.fixture(params=["local", "platform", "mem0_server"])
def backend(request, project, connect):
    """Runs a test on each backend."""
    if request.param != "local":
        connect(project, fake := request.getfixturevalue(request.param))
        return fake
    return None


@pytest.fixture
def bot(app):
    return Recorder(app)
