"""Short ways to fill the queue, and to work it."""

from memadmin.core.access import COMMAND
from memadmin.insights.review import queue, scans
from tests.memories.helpers import stored
from tests.pages import url

ALICE = {"user_id": "alice"}
CARD = "4242 4242 4242 4242"


def say(api, text, **fields):
    return api.post("/v3/memories/add/", {"messages": text, "infer": False, **ALICE, **fields})


def memory(text):
    return next(each for each in stored() if each.text == text)


def waiting():
    """Each open item's kind and texts, oldest first, once the periodic task has caught up."""
    while scans.follow_changes():
        pass
    return [
        (each.kind, *(m.wording for m in each.loaded.memories))
        for each in reversed(queue.get_page(COMMAND, by_age=True).entries)
    ]


def decide(client, decision, status=302, **typed):
    """On the newest item."""
    waiting()
    response = client.post(
        url("decide", queue.get_page(COMMAND, by_age=True).entries[0].pk), {"decision": decision, **typed}
    )
    assert response.status_code == status, response.content
    return response
