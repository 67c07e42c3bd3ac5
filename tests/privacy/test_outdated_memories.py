"""Holds, retention and redaction reach the memories that Mem0 Platform has superseded or merged."""

from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from memadmin.core.access import COMMAND
from memadmin.insights.surveys import schedule
from memadmin.memories.models import Trashed
from memadmin.memories.transfer import exports
from memadmin.memories.write import trash
from memadmin.people import legal_holds
from memadmin.privacy.retention import rules
from memadmin.privacy.retention.models import RetentionRun
from tests.api.caller import Caller
from tests.insights.review.steps import decide
from tests.worker import run_queued


@pytest.fixture
def outdated(app, project, platform, connect):
    connect(project, platform)
    old = timezone.now() - timedelta(days=100)
    for name in ("ann", "bea"):
        new = platform.seed(f"{name} is current", user_id=name, app_id="web")
        for state in ("superseded", "merged"):
            fields = {"created_at": old, "lifecycle_state": state, "replaced_by": new["id"]}
            platform.seed(f"{name} is {state}", user_id=name, app_id="web", **fields)
    legal_holds.place_on_id(COMMAND, app, "bea", reference="CASE-1")
    return platform


HELD = ["bea is current", "bea is merged", "bea is superseded"]


def test_retention_trashes_them_with_their_state_unless_they_are_held(app, outdated):
    rules.add_rule(COMMAND, app, {"age_days": 30})
    schedule.start_due()
    run_queued()

    run = RetentionRun.objects.get()
    assert (run.deleted, run.held, outdated.texts()) == (2, 2, ["ann is current", *HELD])
    restored = [trash.restore_memory(COMMAND, row.handle) for row in Trashed.objects.all()]
    assert {memory.lifecycle_state for memory in restored} == {"superseded", "merged"}


def test_a_held_persons_delete_all_keeps_them_in_the_trash(app, outdated):
    Caller(app).send("DELETE", "/v1/memories/?user_id=bea")
    with time_machine.travel(timezone.now() + timedelta(days=400)):
        trash.purge_due()
    assert set(HELD).isdisjoint(outdated.texts())
    assert sorted(row.memory.text for row in Trashed.objects.all()) == HELD


@pytest.mark.parametrize("state", ["superseded", "merged"])
def test_review_finds_a_card_number_in_one_and_redacts_it(app, project, platform, connect, sign_in, state):
    connect(project, platform, direct=True)
    platform.seed("Pays with 4242 4242 4242 4242", app_id="web", lifecycle_state=state)
    schedule.start_due()
    run_queued()

    decide(sign_in(), "redact")

    [row] = exports.export_rows(COMMAND.within(project.parts))
    assert ("4242" in row["memory"], row["lifecycle_state"]) == (False, state)
