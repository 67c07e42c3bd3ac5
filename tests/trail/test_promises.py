"""No change without its event, and no personal text in any event."""

import json

import pytest
from django.db import DatabaseError, transaction

from memadmin.core.access import COMMAND
from memadmin.memories import people_index
from memadmin.memories.transfer import imports, row_fields
from memadmin.memories.write import edits, trash
from memadmin.memories.write.reasons import Reason
from memadmin.people import directory
from memadmin.tenants import tree
from memadmin.tenants.team import members
from memadmin.trail import chains
from memadmin.trail.models import Event
from tests.core.processes import python
from tests.factories import MemoryFactory, StaffFactory
from tests.trail.database import dump, no_room_for_events, tables_with

SECRET = "zanzibar7"  # It would pass for a code, so only the services' care keeps it out.
ROW = {"memory": SECRET, "user_id": SECRET, "run_id": SECRET, "tags": [SECRET], "metadata": {SECRET: SECRET}}
EDIT = {"memory": f"{SECRET}!", "metadata": {SECRET: 2}}
WHY = Reason("wrong", "SUP-1", SECRET)


@pytest.fixture
def acts(app):
    old = MemoryFactory(tenant=app, id=SECRET, **ROW)
    [live] = edits.update_memories(COMMAND, [(old, {"tags": []})])
    gone = trash.delete_memory(COMMAND, MemoryFactory(tenant=app, **ROW | {"agent_id": SECRET}).handle).memory
    member = StaffFactory(email=f"{SECRET}@example.com", role="viewer", tenant=app)
    return {
        "memory.added": lambda: edits.add_memories(COMMAND, app, [ROW | {"user_id": "bob"}]),
        "memory.imported": lambda: imports.store_rows(COMMAND, app, [(1, row_fields.parse_row(app, ROW))]),
        "memory.updated": lambda: edits.update_memories(COMMAND, [(live, EDIT)]),
        "memory.corrected": lambda: edits.correct_memory(COMMAND, live.handle, EDIT, reason=WHY, seen=live.fingerprint),
        "memory.reverted": lambda: edits.revert_memory(COMMAND, live.handle, number=1, seen=live.fingerprint),
        "memory.rated": lambda: edits.rate_memory(COMMAND, live, rating="NEGATIVE", reason=SECRET),
        "memory.deleted": lambda: trash.delete_memory(COMMAND, live.handle, reason=WHY),
        "memory.restored": lambda: trash.restore_memory(COMMAND, gone.handle),
        "memory.purged": lambda: trash.purge_memory(COMMAND, gone.handle),
        "person.updated": lambda: directory.save_details(
            COMMAND, directory.get_subject_digest(live), name=SECRET, email=""
        ),
        "tenant.added": lambda: tree.add_tenant(COMMAND, f"acme/{SECRET}"),
        "tenant.updated": lambda: people_index.configure_tenant(COMMAND, app, {"name_key": SECRET}),
        "staff.granted": lambda: StaffFactory(email=member.email, role="admin", tenant=app),
        "staff.removed": lambda: members.remove_roles(COMMAND, member, tenant=app),
    }


def test_a_change_whose_event_fails_leaves_every_table_as_it_was(acts):
    before = dump()
    for action, act in acts.items():
        with no_room_for_events(), pytest.raises(DatabaseError, match="disk is full"):
            act()
        assert dump() == before, action


def test_each_change_has_its_event_and_none_holds_personal_text(acts, app):
    for action, act in acts.items():
        with transaction.atomic():
            act()
            event = Event.objects.latest("pk")
            assert (event.action, event.actor, chains.verify_chain(event.chain_id).fault) == (action, "command", "")
            assert not {name for name in tables_with(SECRET) if name.startswith("trail_")}, action
            transaction.set_rollback(True)


@pytest.mark.slow
def test_writers_in_several_processes_keep_the_chain_whole_and_lose_no_edit(tmp_path):
    result = python(tmp_path, "-m", "tests.trail.writers")
    assert result.returncode == 0, result.stderr.decode()
    assert json.loads(result.stdout) == {"tags": 40, "revisions": 41, "corrections": 40, "memories": 2, "fault": ""}
