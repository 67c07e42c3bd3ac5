"""Tenants never mix, people never mix, and a role does no more than it may."""

import pytest

from memadmin.backends.filters import Field, Not, all_of, any_of, equals, present
from memadmin.core.access import COMMAND
from memadmin.core.errors import Forbidden, NotFound
from memadmin.memories import agent_memories
from memadmin.memories.read import search
from memadmin.memories.transfer import exports
from memadmin.memories.write import edits, trash
from memadmin.people.directory import get_subject_digest
from memadmin.trail.models import Event
from tests.factories import MemoryFactory
from tests.memories.helpers import as_role, correct, stored
from tests.trail.database import dump


@pytest.fixture(params=["other_app", "other_project", "project"])
def elsewhere(request, app):
    return request.getfixturevalue(request.param)


def changes(access, live, gone):
    return [
        lambda: correct(live, access, memory="Changed"),
        lambda: edits.revert_memory(access, live.handle, number=1, seen=live.fingerprint),
        lambda: edits.update_memories(access, [(live, {"memory": "Changed"})]),
        lambda: edits.rate_memory(access, live, rating="POSITIVE"),
        lambda: trash.delete_memory(access, live.handle),
        lambda: agent_memories.delete(access, [live]),
        lambda: trash.restore_memory(access, gone.handle),
        lambda: trash.purge_memory(access, gone.handle),
    ]


def test_every_read_keeps_to_the_tenant(app, elsewhere):
    ours, theirs = (MemoryFactory(tenant=tenant, memory="Likes tea") for tenant in (app, elsewhere))
    access, wide = as_role("admin", app), any_of(present(Field.USER_ID), Not(equals(Field.APP_ID, "web")))
    assert agent_memories.list_memories(access, wide, limit=9).memories == [ours]
    assert [hit.memory for hit in agent_memories.search(access, "tea", wide, limit=9)] == [ours]
    assert [row["id"] for row in exports.export_rows(access, search.SearchQuery(where=wide))] == [ours.id]
    for text in ("", "tea", "alice"):
        results = search.find_memories(access, search.SearchQuery(text))
        assert ([row.memory for row in results.rows], results.total.value) == ([ours], 1)
    for read in (agent_memories.get, agent_memories.get_with_versions):
        with pytest.raises(NotFound):
            read(access, theirs.id)


def test_another_tenants_memory_answers_every_change_as_a_missing_one(app, elsewhere):
    live, gone = (
        MemoryFactory(tenant=elsewhere),
        trash.delete_memory(COMMAND, MemoryFactory(tenant=elsewhere).handle).memory,
    )
    access, before = as_role("admin", app), dump()
    for change in changes(access, live, gone):
        with pytest.raises(NotFound):
            change()
    assert dump() == before


def test_a_viewer_changes_nothing(app):
    live, gone = MemoryFactory(tenant=app), trash.delete_memory(COMMAND, MemoryFactory(tenant=app).handle).memory
    access, before = as_role("viewer", app), dump()
    for change in [*changes(access, live, gone), lambda: edits.add_memories(access, app, [{"memory": "New"}])]:
        with pytest.raises(Forbidden):
            change()
    assert dump() == before


def test_an_app_cannot_write_into_its_neighbour(app, other_app):
    with pytest.raises(Forbidden, match="another app"):
        MemoryFactory(tenant=app, app_id=other_app.app_id)
    assert stored() == []


def test_naming_a_person_never_gives_what_another_told_the_same_agent(app):
    MemoryFactory(tenant=app, user_id="alice", agent_id="bot")
    bobs, own = MemoryFactory(tenant=app, user_id="bob"), MemoryFactory(tenant=app, user_id=None, agent_id="bot")
    named = equals(Field.USER_ID, "bob"), equals(Field.AGENT_ID, "bot")
    assert agent_memories.list_memories(COMMAND, any_of(*named), limit=9).memories == [own, bobs]
    assert agent_memories.list_memories(COMMAND, all_of(*named), limit=9).memories == []


def test_a_read_names_everyone_shown_on_their_own_tenants_chain(app, other_app):
    memories = {tenant.chain: MemoryFactory(tenant=tenant) for tenant in (app, other_app)}
    search.find_memories(COMMAND, search.SearchQuery())
    assert {
        event.chain_id: (event.people, event.memories) for event in Event.objects.filter(action="memory.listed")
    } == {chain: ([get_subject_digest(memory)], [memory.handle]) for chain, memory in memories.items()}
