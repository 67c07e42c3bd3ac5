"""Writes whose answer leaves it open whether Mem0 made them."""

from contextlib import contextmanager
from datetime import timedelta
from unittest.mock import patch

import pytest
import time_machine
from django.utils import timezone

from memadmin.backends.contract import Remove
from memadmin.core.access import COMMAND
from memadmin.core.errors import Conflict, Unavailable
from memadmin.insights.corrections.models import Retraction
from memadmin.memories.models import PendingChange, Redaction, Revision, Trashed
from memadmin.memories.remote import pending, reconciliation, writes
from memadmin.memories.stores import Stores
from memadmin.memories.write import edits, merges, redaction, trash
from memadmin.memories.write.commit import commit
from memadmin.memories.write.reasons import Reason
from memadmin.memories.write.revisions import Act
from memadmin.people import data_registry, directory
from memadmin.tenants.models import RemoteAdd, Tenant
from memadmin.trail.actions import Action
from memadmin.trail.models import Event
from tests.factories import MemoryFactory
from tests.fakes import ALWAYS
from tests.memories.helpers import as_role, correct, stored
from tests.memories.remote.test_writes import detail, edit, trashed
from tests.memories.write.test_legal_holds import hold
from tests.migrations import run_data_migration
from tests.pages import filled, url
from tests.remote import let_the_worker_look, lose_answer, outcomes
from tests.trail.database import tables_with

MESSAGES = [{"role": "user", "content": "Likes tea. Likes jam."}]


def work_for(**span):
    """Run the worker whenever a row is due, for a while."""
    end = timezone.now() + timedelta(**span)
    while (row := PendingChange.objects.filter(state="PENDING").order_by("check_at").first()) and row.check_at < end:
        with time_machine.travel(row.check_at + timedelta(seconds=1)):
            reconciliation.reconcile_due()


@contextmanager
def killed_after_the_call():
    with patch.object(writes, "_record_written", side_effect=SystemExit), pytest.raises(SystemExit):
        yield


def revisions():
    return list(Revision.objects.order_by("pk").values_list("action", "actor"))


def test_a_correction_that_lands_despite_an_error_is_confirmed_at_once(support, mem0, austin):
    mem0.fail(500, method="PUT", done=True)
    assert edit(support, austin)(memory="Lives in Boston").status_code == 302
    assert (outcomes("memory.corrected"), PendingChange.objects.count()) == (["intended", "done"], 0)
    assert detail(support, austin).last_editor == support.staff.email


def test_a_correction_that_lands_late_gets_its_revision_author_and_retraction(project, mem0, austin):
    access, [memory] = as_role("support", project), stored()
    lose_answer(mem0, "PUT")
    with pytest.raises(Unavailable, match="may still go through"):
        correct(memory, access, Reason("wrong", "SUP-1", "She rang", retract=True), memory="Lives in Boston")
    mem0.mend()
    let_the_worker_look()
    revision = Revision.objects.get()
    assert (revision.before, revision.after) == ({"memory": "Lives in Austin"}, {"memory": "Lives in Boston"})
    assert (revision.actor, revision.ticket, revision.note) == (access.actor.ref, "SUP-1", "She rang")
    assert (outcomes("memory.corrected"), Retraction.objects.get().text) == (["intended", "done"], "Lives in Austin")
    assert PendingChange.objects.values(*PendingChange.BLANK).get() == PendingChange.BLANK


def test_a_conflict_names_the_author_of_a_late_correction_before_the_worker_has_looked(sign_in, support, mem0, austin):
    other = sign_in()
    save, save_other = edit(support, austin), edit(other, austin)
    lose_answer(mem0, "PUT")
    save(memory="Lives in Boston")
    mem0.mend()
    assert f"{support.staff.email} changed this memory while" in save_other(memory="Lives in Denver").text


def test_a_late_edit_is_recorded_before_the_next_change(project, mem0, austin):
    access = as_role("support", project)
    lose_answer(mem0, "PUT")
    with pytest.raises(Unavailable):
        correct(stored()[0], access, memory="Lives in Boston")
    mem0.mend()
    trash.delete_memory(COMMAND, austin)
    assert revisions() == [("memory.corrected", access.actor.ref), ("memory.deleted", "command")]


def test_an_edit_that_is_repeated_gets_one_revision(mem0, austin):
    mem0.fail(500, method="PUT")
    with pytest.raises(Unavailable):
        correct(stored()[0], memory="Lives in Boston")
    correct(stored()[0], memory="Lives in Boston")
    work_for(hours=1)
    assert (len(revisions()), outcomes("memory.corrected")) == (1, ["intended", "intended", "done"])


def test_a_failed_read_before_the_write_leaves_nothing_in_doubt(mem0, austin):
    mem0.fail(500, method="GET", after=1, times=ALWAYS)
    with pytest.raises(Unavailable):
        trash.delete_memory(COMMAND, austin)
    assert (outcomes("memory.deleted"), PendingChange.objects.count()) == (["intended", "failed backend_down"], 0)


@pytest.mark.parametrize("fault", ["error", "no answer"])
def test_a_delete_that_did_not_land_is_sent_again_and_reported_until_dismissed(support, mem0, austin, fault):
    if fault == "no answer":
        mem0.drop(method="DELETE", times=ALWAYS)
    else:
        mem0.fail(500, method="DELETE")
    assert "will send it again" in support.post(url("delete", austin)).text
    assert "Delete pending" in support.get(url("memories")).text
    mem0.mend()
    reconciliation.reconcile_due()
    assert (mem0.texts(), trashed(support), outcomes("memory.deleted")) == (
        [],
        ["Lives in Austin"],
        ["intended", "done"],
    )
    assert Trashed.objects.get().actor_label == support.staff.email
    for _ in range(2):
        page = support.get(url("memories"))
        assert "The delete went through after all." in page.text
    dismissal = filled(page, "until") | {"notice": PendingChange.objects.get().pk}
    assert "after all" not in support.post(url("dismiss_notices"), dismissal, follow=True).text


def test_a_delete_that_keeps_failing_says_so_after_few_calls(support, sign_in, other_project, mem0, austin):
    mem0.fail(500, method="DELETE", times=ALWAYS)
    support.post(url("delete", austin))
    work_for(days=30)
    assert (2 < len(mem0.sent("DELETE")) <= 10, len(mem0.requests) <= 30) == (True, True)
    assert outcomes("memory.deleted") == ["intended", "failed unconfirmed"]
    stranger = sign_in("admin", other_project)
    stranger.post(url("dismiss_notices"), {"until": "2100-01-01"})
    with time_machine.travel(timezone.now() + timedelta(days=30)):
        pending.prune_ended(timedelta(days=7))
    for address in (url("memories"), url("memory", austin)):
        page = support.get(address).text
        assert ("The delete failed." in page, "Delete pending" in page) == (True, False)
    assert "The delete failed." not in stranger.get(url("memories")).text
    mem0.mend()
    assert "The delete failed." not in support.post(url("delete", austin), follow=True).text


@pytest.mark.parametrize("obstacle", ["held", "changed", "needs_delete"])
def test_a_delete_is_not_sent_again_once_it_is_forbidden(app, project, mem0, obstacle):
    memory, access = MemoryFactory(tenant=project), as_role("support", project)
    mem0.fail(500, method="DELETE")
    with pytest.raises(Unavailable):
        trash.delete_memory(access, memory.handle)
    if obstacle == "held":
        hold(project)
    elif obstacle == "changed":
        correct(memory, memory="Says something else")
    else:
        Tenant.objects.filter(pk=project.pk).update(suspended_at=timezone.now())
    work_for(hours=1)
    assert (len(mem0.sent("DELETE")), len(mem0.rows), outcomes("memory.deleted")[-1]) == (1, 1, f"failed {obstacle}")


@pytest.mark.parametrize("obstacle", ["locked", "suspended"])
def test_an_agents_delete_is_not_sent_again_past_a_lock_or_a_suspension(api, project, mem0, obstacle):
    memory = MemoryFactory(tenant=project)
    mem0.fail(500, method="DELETE")
    api.send("DELETE", f"/v1/memories/{memory.id}/")
    if obstacle == "locked":
        edits.set_locked(COMMAND, memory.handle, locked=True)
    else:
        Tenant.objects.filter(pk=project.pk).update(suspended_at=timezone.now())
    work_for(hours=1)
    assert (len(mem0.sent("DELETE")), len(mem0.rows), PendingChange.objects.get().state) == (1, 1, "FAILED")


def test_a_mem0_that_stays_down_is_not_asked_for_ever(support, mem0, austin):
    lose_answer(mem0, "PUT")
    with pytest.raises(Unavailable):
        correct(stored()[0], memory="Lives in Boston")
    work_for(days=60)
    assert (len(mem0.requests) < 30, outcomes("memory.corrected")[-1]) == (True, "failed unreadable")
    assert "The outcome of the correction is unknown." in support.get(url("memories")).text


def test_an_add_that_lands_despite_an_error_is_confirmed_at_once(app, mem0):
    mem0.fail(500, method="POST", path=mem0.ADDING, done=True)
    [outcome] = edits.add_memories(COMMAND, app, [{"memory": "Likes tea", "user_id": "alice"}])
    assert ([outcome.memory.key], outcomes("memory.added")) == (list(mem0.rows), ["intended", "done"])


@pytest.mark.parametrize("fields", [{}, {"namespace": "notes", "id": "n1"}], ids=["memory", "record"])
def test_an_add_that_lands_late_gets_its_revision(app, mem0, fields):
    access = as_role("support", app)
    lose_answer(mem0, "POST", mem0.ADDING)
    with pytest.raises(Unavailable):
        edits.add_memories(access, app, [{"memory": "Likes tea", "user_id": "alice", **fields}])
    mem0.mend()
    let_the_worker_look()
    assert (revisions(), Revision.objects.get().handle) == ([("memory.added", access.actor.ref)], stored()[0].handle)
    assert outcomes("memory.added") == ["intended", "done"]


def test_an_add_that_mem0_has_queued_is_followed_by_its_event(app, platform, connect):
    connect(app.project, platform)
    platform.fail(200, body={"status": "PENDING", "event_id": "e1"}, path=platform.ADDING, done=True)
    platform.fail(402, path="/event/")
    with pytest.raises(Unavailable, match="may still go through"):
        edits.add_memories(COMMAND, app, [{"memory": "Likes tea", "user_id": "alice"}])
    work_for(hours=1)
    assert (outcomes("memory.added"), RemoteAdd.objects.get().event) == (["intended"], "e1")
    platform.fail(200, body={"status": "SUCCEEDED", "results": []}, path="/event/")
    work_for(hours=4)
    assert (outcomes("memory.added"), RemoteAdd.objects.count()) == (["intended", "done"], 0)


def test_an_add_that_never_lands_fails_and_keeps_no_text(support, app, mem0):
    mem0.fail(500, method="POST", path=mem0.ADDING)
    with pytest.raises(Unavailable):
        edits.add_memories(COMMAND, app, [{"memory": "Likes tea", "user_id": "alice"}])
    work_for(hours=1)
    assert (outcomes("memory.added"), tables_with("Likes tea")) == (["intended", "failed unconfirmed"], set())
    assert "The add failed." in support.get(url("memories")).text


@pytest.mark.parametrize("at_once", [True, False])
def test_facts_that_mem0_extracted_unanswered_are_recorded(project, mem0, at_once):
    mem0.seed("Was here before", user_id="alice")
    like = edits.build_memory(project, {"memory": "x", "user_id": "alice"})
    if at_once:
        mem0.fail(500, method="POST", path=mem0.ADDING, done=True)
        pending.extract_facts(COMMAND, like, MESSAGES, wait=False)
    else:
        lose_answer(mem0, "POST", mem0.ADDING)
        with pytest.raises(Unavailable):
            pending.extract_facts(COMMAND, like, MESSAGES, wait=False)
        mem0.mend()
    work_for(hours=1)
    facts = {memory.handle for memory in stored() if memory.text != "Was here before"}
    assert (len(facts), set(Revision.objects.values_list("handle", flat=True))) == (2, facts)
    assert outcomes("memory.added") == ["intended", "done"]


def test_a_restore_that_lands_late_leaves_the_trash_and_keeps_its_history(support, mem0, austin):
    trash.delete_memory(COMMAND, austin)
    lose_answer(mem0, "POST", mem0.ADDING)
    with pytest.raises(Unavailable):
        trash.restore_memory(COMMAND, austin)
    mem0.mend()
    with pytest.raises(Conflict, match="pending"):
        trash.purge_memory(COMMAND, austin)
    let_the_worker_look()
    assert (trashed(support), outcomes("memory.restored")) == ([], ["intended", "done"])
    assert [version.revision.action for version in detail(support, austin).versions][1:] == [
        "memory.deleted",
        "memory.restored",
    ]


def test_a_merge_whose_delete_finally_fails_is_taken_back(project, mem0):
    kept, going = MemoryFactory(tenant=project, memory="Likes tea"), MemoryFactory(tenant=project, tags=["a"])
    stores = Stores(COMMAND)
    merges.merge_duplicate(stores, kept, going)
    mem0.fail(500, method="DELETE", times=ALWAYS)
    with pytest.raises(Unavailable):
        commit(stores, Act(Action.MEMORY_DELETED, merges.MERGE_REASON, partner=kept), [Remove(going)])
    assert stores.get(kept.handle).tags == ("a",)
    work_for(hours=1)
    assert stores.get(kept.handle).tags == ()


@pytest.mark.parametrize("has_past", [True, False])
def test_a_redaction_that_lands_late_is_finished(project, mem0, has_past):
    memory = MemoryFactory(tenant=project, memory="Her code is Zebra77")
    if has_past:
        correct(memory, reason=Reason("outdated"), memory="Her pass is Zebra77")
    lose_answer(mem0, "PUT")
    with pytest.raises(Unavailable):
        redaction.redact_memory(COMMAND, memory.handle, ["Zebra77"])
    assert "memories_pending" not in tables_with("Zebra77")
    mem0.mend()
    let_the_worker_look()
    assert (tables_with("Zebra77"), revisions()[-1]) == (set(), ("memory.redacted", "command"))
    assert Redaction.objects.filter(handle=memory.handle).exists()


@pytest.mark.parametrize("act", ["added", "corrected", "deleted"])
def test_a_write_whose_process_died_is_recorded_by_the_worker(app, mem0, austin, act):
    access, [memory] = as_role("support", app), stored()
    with killed_after_the_call():
        if act == "added":
            edits.add_memories(access, app, [{"memory": "Likes tea", "user_id": "alice"}])
        elif act == "corrected":
            correct(memory, access, memory="Lives in Boston")
        else:
            trash.delete_memory(access, austin)
    work_for(hours=1)
    assert (revisions(), outcomes(f"memory.{act}")) == ([(f"memory.{act}", access.actor.ref)], ["intended", "done"])
    assert Event.objects.filter(action=f"memory.{act}").last().actor == access.actor.ref


@pytest.mark.django_db(transaction=True)
def test_the_text_of_writes_in_doubt_is_exported_redacted_and_erased(run, project, mem0):
    memory = MemoryFactory(tenant=project, memory="Knows Zebra77")
    mem0.fail(500, method="PUT")
    mem0.fail(500, method="POST", path=mem0.ADDING)
    with pytest.raises(Unavailable):
        correct(memory, reason=Reason("wrong", note="Zebra77 rang"), memory="Knew Zebra77 in Oslo")
    with pytest.raises(Unavailable):
        edits.add_memories(COMMAND, project, [{"memory": "Met Zebra77 in Oslo", "user_id": memory.user_id}])
    who = data_registry.DataSubject(list(directory.find_subjects([memory]).values()))
    [holding] = [holding for holding in data_registry.list_data_sources() if PendingChange in holding.stores]
    exported = {holding.export(row)["memory"]["memory"] for row in holding.find(who)}
    assert exported == {"Knew Zebra77 in Oslo", "Met Zebra77 in Oslo"}
    redaction.redact_memory(COMMAND, memory.handle, ["Zebra77"])
    assert (tables_with("Zebra77"), tables_with("Oslo")) == (set(), {"memories_pending"})
    run("erase", project.path, "--user", memory.user_id, "--yes")
    assert tables_with("Oslo") == set()


def test_a_delete_that_the_first_release_left_pending_is_sent_again(project, mem0, austin):
    mem0.fail(500, method="DELETE")
    with pytest.raises(Unavailable):
        trash.delete_memory(COMMAND, austin)
    PendingChange.objects.update(kind=PendingChange.Kind.EXTRACT, code="", account="")  # The new columns' defaults.
    run_data_migration("memories", "0014_writes_in_doubt", "describe_deletes")
    work_for(hours=1)
    assert (mem0.texts(), Trashed.objects.get().memory.text) == ([], "Lives in Austin")
