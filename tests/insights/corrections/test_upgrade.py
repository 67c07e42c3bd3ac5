"""Retractions that the first release stored, after the migration that mends them."""

from datetime import timedelta
from importlib import import_module
from types import SimpleNamespace

import pytest
import time_machine
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.utils import timezone

from memadmin.backends import words
from memadmin.core.access import COMMAND
from memadmin.core.db.locking import locked
from memadmin.core.secrets import keyed_hash
from memadmin.insights.corrections.models import Retraction
from memadmin.insights.review import detection, queue
from memadmin.insights.review.models import ReviewItem
from memadmin.memories import audit_events, hooks
from memadmin.memories.stores import Stores
from memadmin.memories.write import edits, trash
from memadmin.memories.write.reasons import Reason
from memadmin.memories.write.revisions import Act, build_row_fields
from memadmin.people import suppression
from memadmin.people.models import Person
from memadmin.site.periodic_tasks import PERIODIC_TASKS
from memadmin.tenants.models import Tenant
from memadmin.trail.actions import Action
from memadmin.trail.models import Event
from tests.insights.review.steps import ALICE, memory, say, waiting
from tests.memories.helpers import stored, texts

MIGRATION = "0007_mend_retractions"
ALLERGY = "Is allergic to peanuts"
BY_RETENTION = Reason("outdated", "RULE-1")


@pytest.fixture(scope="module")
def models_then():
    return MigrationLoader(None).project_state(("insights", MIGRATION)).apps


@pytest.fixture
def migrate(models_then):
    mend = import_module(f"memadmin.insights.migrations.{MIGRATION}").mend

    def migrate():
        events = Event.objects.all()
        with connection.cursor() as cursor:  # The table that indexed events then.
            cursor.execute("CREATE TEMPORARY TABLE trail_mention (event_id bigint, ref text)")
            mentions = [(event.pk, ref) for event in events for ref in event.people + event.memories]
            cursor.executemany("INSERT INTO trail_mention VALUES (%s, %s)", mentions)
            mend(models_then, SimpleNamespace(connection=connection))
            cursor.execute("DROP TABLE trail_mention")

    return migrate


def retract_as_before(text, *clauses, correction="", reason=Reason("wrong")):  # noqa: B008
    """Store a retraction in the first release's format. Each clause is the words that it kept of a wrong claim."""
    wrong, stores = memory(text), Stores(COMMAND)
    hashed = [[keyed_hash("claim", wrong.project_id, stem) for stem in words.list_stems(clause)] for clause in clauses]
    errors = [[terms, [], sorted(terms)] for terms in hashed]
    Retraction.objects.create(**build_row_fields(stores, wrong), text=text, correction=correction, errors=errors)
    if correction:
        edits.correct_memory(COMMAND, wrong.handle, {"memory": correction}, reason=reason, seen=wrong.fingerprint)
    else:
        trash.trash_memories(stores, Act(Action.MEMORY_DELETED, reason), [wrong])
    return wrong


def run_periodic_task():
    while PERIODIC_TASKS["recheck_held_writes"].work():
        pass


@pytest.fixture
def blocked(api):
    """Retention removed an allergy, and the agent has been told of it again."""
    say(api, ALLERGY)
    removed = retract_as_before(ALLERGY, "allergic peanuts", reason=BY_RETENTION)
    say(api, ALLERGY, metadata={"told": "again"})
    assert texts() == []
    return removed


def test_what_retention_retracted_is_released_stored_and_audited(any_backend, api, blocked, migrate):
    migrate()
    assert (Retraction.objects.exists(), texts()) == (False, [])
    run_periodic_task()
    assert (api.found("peanuts", ALICE), waiting()) == ([ALLERGY], [])
    assert memory(ALLERGY).metadata == {"told": "again"}
    assert Event.objects.filter(action="memory.added", actor="system", outcome="done").count() == 1
    assert Event.objects.get(action="memory.reviewed").details["decision"] == "released"


def test_it_is_released_even_if_the_trash_was_emptied_long_ago(blocked, migrate, monkeypatch):
    with time_machine.travel(timezone.now() + timedelta(days=400)):
        with monkeypatch.context() as patch:
            patch.setattr(hooks, "EXPIRY_HOOKS", [])
            assert trash.purge_due() == 1
        migrate()
        trash.purge_due()
        run_periodic_task()
    assert texts() == [ALLERGY]


def test_a_correction_of_a_memory_that_retention_later_removed_stays(api, migrate):
    say(api, "Lives in Austin")
    retract_as_before("Lives in Austin", "lives Austin", correction="Lives in Boston")
    trash.purge_memory(COMMAND, retract_as_before("Lives in Boston", "lives Boston", reason=BY_RETENTION).handle)
    migrate()
    say(api, ["Lives in Austin", "Lives in Boston"])
    assert texts() == ["Lives in Boston"]


def test_nothing_is_stored_for_someone_who_has_asked_not_to_be_remembered(blocked, migrate):
    with locked():
        suppression.update_suppressions(Person.objects.all(), stopped_at=timezone.now())
    migrate()
    run_periodic_task()
    assert texts() == []


def test_nothing_is_stored_for_someone_whose_memories_an_agent_has_since_deleted(api, blocked, migrate, monkeypatch):
    say(api, "Likes tea")
    monkeypatch.setattr(hooks, "DELETE_ALL_HOOKS", [])
    api.delete("/v1/memories/?user_id=alice")
    migrate()
    run_periodic_task()
    assert texts() == []


def test_a_suspended_tenants_writes_wait_until_it_is_resumed(project, blocked, migrate):
    migrate()
    Tenant.objects.filter(pk=project.pk).update(suspended_at=timezone.now())
    run_periodic_task()
    assert ReviewItem.objects.get().recheck
    Tenant.objects.update(suspended_at=None)
    run_periodic_task()
    assert texts() == [ALLERGY]


def test_a_write_that_staff_also_retracted_stays_held(api, migrate):
    say(api, [ALLERGY, "Has a peanut allergy"])
    retract_as_before("Has a peanut allergy", "peanut allergic")
    retract_as_before(ALLERGY, "allergic peanuts", reason=BY_RETENTION)
    say(api, ALLERGY)
    migrate()
    run_periodic_task()
    assert (texts(), ReviewItem.objects.get().retraction.text) == ([], "Has a peanut allergy")


@pytest.mark.parametrize(
    ("old", "clause", "correction", "other"),
    [
        ("Lives in York and takes insulin at 8 am", "lives York", "Lives in Bath and takes insulin at 8 pm", ""),
        ("Живёт в Москве", "Живёт в Москве", "", "Не живёт в Москве"),
    ],
)
def test_a_retraction_with_its_text_follows_todays_rules(api, migrate, old, clause, correction, other):
    say(api, old)
    retract_as_before(old, clause, correction=correction)
    migrate()
    run_periodic_task()
    say(api, [old, other or "Takes insulin at 8 am"])
    assert texts() == [other or correction]


AT_8_AM, AT_8_PM = "Takes her insulin at 8 am", "Takes her insulin at 8 pm"


def correct_with_no_retraction(text, correction, reason="wrong"):
    wrong = memory(text)
    return edits.correct_memory(
        COMMAND, wrong.handle, {"memory": correction}, reason=Reason(reason), seen=wrong.fingerprint
    )


@pytest.mark.parametrize(("reason", "served"), [("wrong", []), ("outdated", []), ("other", [AT_8_AM])])
def test_a_correction_that_the_first_release_overlooked_gets_its_retraction(any_backend, api, migrate, reason, served):
    say(api, AT_8_AM)
    correct_with_no_retraction(AT_8_AM, AT_8_PM, reason)
    migrate()
    run_periodic_task()
    say(api, AT_8_AM)
    assert sorted(texts()) == [*served, AT_8_PM]


def test_a_retraction_that_staff_ended_does_not_come_back(api, migrate):
    say(api, "Lives in Austin")
    correct_with_no_retraction("Lives in Austin", "Lives in Boston")  # As accepting its withheld write left it.
    migrate()
    run_periodic_task()
    assert not Retraction.objects.exists()


@pytest.mark.parametrize("how", ["reverted", "added"])
def test_an_overlooked_correction_that_staff_took_back_gets_no_retraction(api, project, migrate, how):
    say(api, AT_8_AM)
    correct_with_no_retraction(AT_8_AM, AT_8_PM)
    if how == "added":
        edits.add_memories(COMMAND, project, [{"memory": AT_8_AM, **ALICE}])
    else:
        edits.revert_memory(COMMAND, memory(AT_8_PM).handle, number=1, seen=memory(AT_8_PM).fingerprint)
    migrate()
    run_periodic_task()
    assert not Retraction.objects.exists()


def test_one_that_lost_its_text_still_knows_its_own_words_and_no_denial(api, migrate):
    say(api, "Живёт в Москве")
    trash.purge_memory(COMMAND, retract_as_before("Живёт в Москве", "Живёт в Москве").handle)
    migrate()
    say(api, ["Живёт в Москве", "Не живёт в Москве"])
    assert texts() == ["Не живёт в Москве"]


def test_a_lost_conflict_no_longer_blocks_what_else_the_memory_said(any_backend, api, migrate):
    both = "Lives in Denver and is allergic to peanuts"
    say(api, [both, "Lives in Seattle"])
    pair = [retract_as_before(both, "lives Denver", "allergic peanuts"), memory("Lives in Seattle")]
    audit_events.record(Stores(COMMAND), Action.MEMORY_REVIEWED, pair, kind="conflict", decision="kept")
    say(api, [ALLERGY, "Lives in Denver"])
    migrate()
    run_periodic_task()
    assert sorted(texts()) == [ALLERGY, "Lives in Seattle"]


def test_a_pair_that_was_wrongly_called_duplicates_is_no_longer_offered(api, project):
    say(api, ["Живёт в Москве", "Не живёт в Москве"])
    older, newer = stored()
    key = detection.hash_finding("duplicate", [older, newer])
    ReviewItem.objects.create(key=key, kind="duplicate", project=project, handle=older.handle, other=newer.handle)
    assert queue.get_page(COMMAND).entries == []
