"""Short ways to say something again, and to see what became of it."""

from memadmin.core.access import COMMAND
from memadmin.memories.write import edits
from memadmin.memories.write.reasons import Reason
from tests.insights.review.steps import memory

ADD = "/v3/memories/add/"
ALICE = {"user_id": "alice"}
WRIST, LYON, TURIN = "Has a sprained wrist", "Lives in Lyon", "Lives in Turin"


def say(api, *texts, status=200, **fields):
    return api.post(ADD, {"messages": list(texts), "infer": False, **ALICE, **fields}, status)


def told(answer):
    """Each result's event, and then the codes of what was not applied."""
    return [
        " ".join([result["event"], *(part["code"] for part in result.get("not_applied", ()))])
        for result in answer["results"]
    ]


def newest_first(api):
    return [item["memory"] for item in api.post("/v2/memories/", {"filters": ALICE})]


def only(api):
    [item] = api.post("/v2/memories/", {"filters": ALICE})
    return item


def correct(text, **fields):
    stored = memory(text)
    return edits.correct_memory(COMMAND, stored.handle, fields, reason=Reason("other"), seen=stored.fingerprint)
