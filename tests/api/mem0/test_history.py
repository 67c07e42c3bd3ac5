import json

from memadmin.core.access import COMMAND
from memadmin.memories.write import trash
from memadmin.trail.models import Event
from tests.factories import MemoryFactory

STORY = [("ADD", None, "Lives in Austin"), ("UPDATE", "Lives in Austin", "Lives in Boston")]
STORY += [("DELETE", "Lives in Boston", None)]


def live_and_die(api):
    path = f"/v1/memories/{api.add('Lives in Austin', user_id='alice')}/"
    api.put(path, {"text": "Lives in Boston"})
    api.delete(path)
    return path


def told(changes):
    return [(change["event"], change["old_memory"], change["new_memory"]) for change in changes]


def test_history_is_oldest_first_and_outlives_a_delete(api):
    assert told(api.get(f"{live_and_die(api)}history/")) == STORY


def test_the_changes_to_all_memories_are_newest_first(api):
    live_and_die(api)
    page = api.get("/v1/memories/events/?page=1&limit=2")
    assert (page["count"], told(page["results"])) == (3, STORY[:0:-1])


def test_history_goes_when_a_memory_is_deleted_for_good(api, project):
    memory = MemoryFactory(tenant=project)
    api.delete(f"/v1/memories/{memory.id}/")
    trash.purge_memory(COMMAND, memory.handle)
    api.get(f"/v1/memories/{memory.id}/history/", 404)


def test_the_audit_log_has_each_act_and_nothing_personal(api, run):
    live_and_die(api)
    api.post("/v2/memories/", {"filters": {"alice": "Austin"}}, 400)
    events = Event.objects.filter(actor__startswith="key:").order_by("pk")
    assert [event.action for event in events] == ["memory.added", "memory.updated", "memory.deleted", "request.refused"]
    log = json.dumps([event.body() for event in Event.objects.all()])
    assert not [word for word in ("alice", "Austin", "Boston", api.key) if word in log]
    run("audit", "verify", "acme")
