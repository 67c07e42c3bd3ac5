"""Repeats beside undo, holds, rules, quotas, imports and other writers."""

import json
from datetime import timedelta
from functools import partial

import pytest
from django.utils import timezone

from memadmin.core import limits
from memadmin.core.access import COMMAND
from memadmin.core.errors import Conflict
from memadmin.insights.review import rules, scans
from memadmin.memories import people_index
from memadmin.memories.models import Revision
from memadmin.memories.read import history
from memadmin.memories.transfer import exports
from memadmin.memories.write import commit, edits, trash
from memadmin.memories.write.reasons import UNTRUE, Reason
from memadmin.people.models import Person
from memadmin.tenants import tree
from tests.api.mem0.repeats.steps import ADD, ALICE, LYON, TURIN, WRIST, newest_first, only, say, told
from tests.core.group_commit import together
from tests.insights.review.steps import CARD, decide, memory
from tests.insights.test_undo import confirm, preview
from tests.pages import url
from tests.privacy.erasure.test_erasure import start
from tests.privacy.erasure.test_hold_waits import hold, resumed, stopped_by_hold
from tests.privacy.retention.test_rules import apply


@pytest.mark.parametrize("by", ["agent", "run"])
def test_undo_takes_back_what_a_repeat_changed(any_backend, api, project, support, by):
    rows = [{**ALICE, "memory": text, "run_id": "r1", "expiration_date": "2990-01-01"} for text in (LYON, TURIN)]
    edits.add_memories(COMMAND, project, rows)
    before = memory(LYON)
    say(api, LYON, run_id="r1", metadata={"a": 1})

    confirm(
        support, preview(support, **({"run": "r1"} if by == "run" else {"who": f"agent:{project.agents.get().pk}"}))
    )

    after = memory(LYON)
    assert (after.created_at, after.expiration_date, after.metadata) == (before.created_at, before.expiration_date, {})
    assert newest_first(api) == [TURIN, LYON]


def test_under_a_legal_hold_the_old_values_stay_in_the_history(any_backend, api):
    say(api, WRIST, metadata={"pain": 3})
    hold()
    assert told(say(api, WRIST, metadata={"pain": 5})) == ["UPDATE"]
    assert [version.state["metadata"] for version in history.list_versions(memory(WRIST))] == [{"pain": 3}, {"pain": 5}]


@pytest.mark.django_db(transaction=True)
def test_a_repeat_by_staff_does_not_save_a_memory_from_an_erasure_that_waits(app, app_api):
    say(app_api, WRIST, metadata={"old": 1})
    erasure = start(app)
    hold()
    stopped_by_hold(erasure)

    [outcome] = edits.add_memories(COMMAND, app, [{**ALICE, "memory": WRIST, "metadata": {"a": 1}}])

    assert outcome.memory.metadata == {"a": 1}
    resumed(erasure)
    assert only(app_api)["metadata"] == {"a": 1}


def test_sensitive_data_rules_apply_to_the_new_metadata(any_backend, api, project):
    say(api, WRIST)
    rules.set_rules(COMMAND, project, {"card": "refuse"})
    assert say(api, WRIST, metadata={"paid": CARD}, status=400)["code"] == "sensitive"
    assert only(api)["metadata"] == {}

    rules.set_rules(COMMAND, project, {"card": "redact"})
    assert told(say(api, WRIST, metadata={"paid": CARD})) == ["UPDATE"]
    assert "4242" not in only(api)["metadata"]["paid"]


def test_a_repeat_does_not_bring_back_an_old_email_address(any_backend, api, project):
    people_index.configure_tenant(COMMAND, project, {"email_key": "email"}).run()
    say(api, LYON, metadata={"email": "old@example.com"})
    say(api, TURIN, metadata={"email": "new@example.com"})
    assert told(say(api, LYON)) == ["UPDATE"]
    assert Person.objects.get().found_email == memory(LYON).metadata["email"] == "new@example.com"


def test_the_history_shows_when_it_was_first_said(api, support):
    say(api, LYON, timestamp="2025-03-01T10:00:00Z")
    say(api, LYON, timestamp="2025-04-01T10:00:00Z")
    assert "<del>Mar</del><ins>Apr</ins>" in support.get(url("memory", memory(LYON).handle)).text


def test_a_memory_that_was_written_at_mem0_keeps_its_first_time_in_the_history(api, project, mem0, connect):
    connect(project, mem0, direct=True)
    say(api, LYON, timestamp="2025-03-01T10:00:00Z")
    Revision.objects.all().delete()
    say(api, LYON, timestamp="2025-04-01T10:00:00Z")
    say(api, LYON)
    assert history.list_versions(memory(LYON))[0].revision.at.isoformat() == "2025-03-01T10:00:00+00:00"


def test_an_export_has_a_memory_once_although_it_is_repeated_meanwhile(api, monkeypatch):
    monkeypatch.setattr(limits, "CHUNK", 1)
    say(api, LYON, TURIN, WRIST)
    rows = exports.export_rows(COMMAND)
    first = next(rows)
    assert told(say(api, LYON, TURIN)) == ["UPDATE", "UPDATE"]
    assert [row["memory"] for row in (first, *rows)] == [LYON, WRIST, TURIN]


def test_undo_removes_what_a_run_added_and_then_repeated(any_backend, api, support):
    say(api, LYON, TURIN, run_id="r1")
    say(api, LYON, run_id="r1", metadata={"a": 1})
    confirm(support, preview(support, run="r1"))
    assert newest_first(api) == []


def test_retention_counts_from_the_last_time_that_it_was_said(any_backend, api, project):
    say(api, LYON, TURIN, timestamp=(timezone.now() - timedelta(days=40)).isoformat())
    say(api, LYON)
    apply(project, age_days=30)
    assert newest_first(api) == [LYON]


def test_a_repeat_takes_no_room_in_a_full_quota(any_backend, api, project):
    tree.configure(COMMAND, project, {"memory_quota": 1})
    say(api, WRIST)
    assert told(say(api, WRIST, metadata={"a": 1})) == ["UPDATE"]
    assert say(api, WRIST, "Has a sprained", status=403)["code"] == "memory_quota"


def test_a_staff_edit_in_progress_survives_a_retry_and_conflicts_with_a_change(any_backend, api):
    say(api, WRIST)
    seen = memory(WRIST)
    say(api, WRIST)
    assert memory(WRIST).fingerprint == seen.fingerprint

    say(api, WRIST, metadata={"a": 1})
    with pytest.raises(Conflict, match="while you were editing"):
        edits.correct_memory(
            COMMAND, seen.handle, {"metadata": {"b": 2}}, reason=Reason("other"), seen=seen.fingerprint
        )


def test_an_edit_at_mem0_during_a_repeat_is_kept(api, project, mem0, connect):
    connect(project, mem0)
    memory_id = say(api, WRIST)["results"][0]["id"]
    mem0.before(lambda: mem0.change(mem0.rows[memory_id], metadata={"b": 2}), method="GET", path=memory_id)
    assert told(say(api, WRIST, metadata={"a": 1})) == ["UPDATE"]
    assert only(api)["metadata"] == {"a": 1, "b": 2}


def test_an_import_that_runs_again_renews_nothing(any_backend, api, project, run, tmp_path):
    (file := tmp_path / "memories.jsonl").write_text(json.dumps({**ALICE, "memory": LYON}))
    run("import", project.path, file)
    say(api, TURIN)
    before = memory(LYON)
    run("import", project.path, file)
    assert (memory(LYON), newest_first(api)) == (before, [TURIN, LYON])


def test_a_withheld_write_is_accepted_as_it_was_last_said(any_backend, api, support):
    scans.follow_changes()
    say(api, LYON)
    trash.delete_memory(COMMAND, memory(LYON).handle, reason=UNTRUE)
    say(api, LYON, metadata={"a": 1})
    say(api, "Has a cat")
    say(api, LYON, metadata={"b": 2})

    decide(support, "accept")

    assert (newest_first(api), memory(LYON).metadata) == ([LYON, "Has a cat"], {"a": 1, "b": 2})


@pytest.mark.django_db(transaction=True)
def test_repeats_that_share_a_transaction_each_leave_their_part(app_api):
    adds = [partial(app_api.send, "POST", ADD, {"messages": WRIST, **ALICE, "metadata": {key: 1}}) for key in "abcd"]
    answers = [response.json() for response in together(commit._adds, *adds)]
    assert sorted(event for answer in answers for event in told(answer)) == ["ADD", "UPDATE", "UPDATE", "UPDATE"]
    assert only(app_api)["metadata"] == dict.fromkeys("abcd", 1)
