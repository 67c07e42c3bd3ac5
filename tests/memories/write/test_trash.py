from datetime import timedelta

import pytest
from django.utils import timezone

from memadmin.backends.filters import EVERYTHING, Field, equals
from memadmin.core import limits
from memadmin.core.access import COMMAND
from memadmin.core.errors import Conflict, Invalid, NotFound
from memadmin.memories import agent_memories
from memadmin.memories.models import Trashed
from memadmin.memories.read import history
from memadmin.memories.write import edits, trash
from memadmin.memories.write.reasons import Reason
from memadmin.tenants import tree
from tests.factories import MemoryFactory
from tests.memories.helpers import add_many, correct, stored
from tests.trail.database import tables_with

ALICE = equals(Field.USER_ID, "alice")


@pytest.mark.parametrize("fields", [{}, {"namespace": "agent:bot", "content": 0, "embedding": [0.5], "memory": None}])
def test_a_delete_hides_at_once_and_a_restore_brings_back_every_field(app, fields):
    memory = MemoryFactory(tenant=app, tags=["a"], metadata={"n": [1]}, expiration_date="2040-01-31", **fields)
    trash.delete_memory(COMMAND, memory.handle)
    assert (stored(), agent_memories.search(COMMAND, "fact", ALICE, limit=5)) == ([], [])
    trash.restore_memory(COMMAND, memory.handle)
    assert (stored(), Trashed.objects.count()) == ([memory], 0)
    with pytest.raises(NotFound, match="not in the trash"):
        trash.restore_memory(COMMAND, memory.handle)


def test_a_live_memory_cannot_be_deleted_for_good(app):
    memory = MemoryFactory(tenant=app)
    with pytest.raises(NotFound):
        trash.purge_memory(COMMAND, memory.handle)
    assert len(history.list_versions(memory)) == 1


def test_an_id_in_the_trash_cannot_be_used_again(app):
    trash.delete_memory(COMMAND, MemoryFactory(tenant=app, id="m1").handle)
    with pytest.raises(Conflict, match="in the trash"):
        MemoryFactory(tenant=app, id="m1")
    assert stored() == []


def test_deleting_for_good_leaves_its_text_in_no_table(app):
    tree.configure(COMMAND, app, {"name_key": "name"})
    kept = MemoryFactory(tenant=app)
    fields = dict.fromkeys(("id", "run_id"), "exampleco") | {"tags": ["exampleco"], "user_id": "bob"}
    memory = MemoryFactory(tenant=app, memory="Works at Exampleco", metadata={"name": "Exampleco"}, **fields)
    memory = correct(memory, memory="Left Exampleco", reason=Reason("wrong", note="Exampleco wrote in.", retract=True))
    edits.rate_memory(COMMAND, memory, rating="NEGATIVE", reason="Not Exampleco")
    trash.delete_memory(COMMAND, memory.handle)
    assert len(tables_with("exampleco")) == 5
    trash.purge_memory(COMMAND, memory.handle)
    assert (tables_with("exampleco"), stored()) == (set(), [kept])


def test_a_name_taken_from_a_memory_goes_when_that_is_deleted_for_good(app):
    tree.configure(COMMAND, app, {"name_key": "name"})
    MemoryFactory(tenant=app, metadata={"name": "Alice Adler"})
    trash.purge_memory(
        COMMAND,
        trash.delete_memory(COMMAND, MemoryFactory(tenant=app, metadata={"name": "Quill"}).handle).memory.handle,
    )
    assert tables_with("quill") == set()
    assert "people_person" in tables_with("Alice Adler")


def test_the_trash_empties_after_each_apps_own_undo_window(app, other_app, monkeypatch):
    tree.configure(COMMAND, other_app, {"undo_days": 30})
    _, slow = (trash.delete_memory(COMMAND, MemoryFactory(tenant=tenant).handle).memory for tenant in (app, other_app))
    now = timezone.now()
    for days, purged in ((6, 0), (7, 1), (29, 0)):
        monkeypatch.setattr(timezone, "now", lambda days=days: now + timedelta(days=days))
        assert trash.purge_due() == purged
    assert Trashed.objects.get().handle == slow.handle


def test_deleting_one_person_takes_all_their_pages_and_nobody_elses(app):
    add_many(app, limits.CHUNK + 48)
    bobs = add_many(app, 3, user_id="bob")
    assert agent_memories.delete_all(COMMAND, ALICE).count == limits.CHUNK + 48
    assert stored() == bobs


def test_a_delete_with_no_scope_is_refused(app):
    memory = MemoryFactory(tenant=app)
    with pytest.raises(Invalid, match="whose"):
        agent_memories.delete_all(COMMAND, EVERYTHING)
    assert stored() == [memory]
