import json
from datetime import timedelta

import pytest
import time_machine
from django.db import OperationalError, connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from hypothesis import given

from memadmin.core.access import COMMAND
from memadmin.memories.stores import Stores
from memadmin.memories.traces import erasure, recorder, staff_reads, storage
from memadmin.memories.traces.models import DailyRecall, Trace, TraceRef
from memadmin.memories.traces.queries import Question, format_filter
from memadmin.memories.write import redaction, trash
from memadmin.people import directory, legal_holds
from memadmin.privacy.erasure import jobs
from memadmin.tenants import tree
from tests.api.caller import Caller
from tests.backends import strategies
from tests.factories import MemoryFactory
from tests.memories.helpers import correct
from tests.privacy.requests.steps import stop_remembering

ALICE = {"user_id": "alice"}


def queries():
    storage.flush()
    return [trace.question["query"] for trace in Trace.objects.order_by("pk")]


def alice(tenant):
    return directory.get_or_create_person(tenant.project.pk, tenant.app_id, "alice")


def erase(tenant):
    erasure = jobs.erase_people(COMMAND, tenant, [alice(tenant)])
    erasure.run()


@pytest.mark.usefixtures("any_backend")
def test_a_search_a_context_and_a_recall_each_leave_a_trace_of_what_was_served(app, app_api):
    memory = MemoryFactory(tenant=app, memory="Likes tea")
    app_api.post("/agent/v1/remember", {"text": "Oolong, no sugar", **ALICE})
    [hit] = app_api.post("/v2/memories/search/", {"query": "tea", "filters": ALICE})
    app_api.post("/agent/v1/context", {**ALICE, "content": {"text": "Any tea?"}})
    app_api.post("/agent/v1/recall", {})

    assert queries() == ["tea", "Any tea?", ""]
    search, context, recall = Trace.objects.order_by("pk")
    assert [(each.kind, each.agent, each.count) for each in (search, context, recall)] == [
        (kind, "bot", 1) for kind in ("search", "context", "recall")
    ]
    assert search.served[0][:2] == [memory.handle, pytest.approx(hit["score"], abs=1e-3)]
    assert search.people == context.people == recall.people == {directory.get_subject_digest(memory): "web"}


@pytest.mark.usefixtures("any_backend")
def test_a_trace_names_the_revision_that_was_served_even_if_it_changed_before_the_flush(app, app_api):
    memory = MemoryFactory(tenant=app, memory="Lives in Austin")
    app_api.found("lives", ALICE)
    correct(memory, memory="Lives in Boston")
    app_api.found("lives", ALICE)
    storage.flush()

    versions = [staff_reads.get_detail(COMMAND, trace.pk)[1][0].version for trace in Trace.objects.order_by("pk")]
    assert [(each.number, each.state["memory"]) for each in versions] == [
        (1, "Lives in Austin"),
        (2, "Lives in Boston"),
    ]
    assert staff_reads.count_servings(Stores(COMMAND), memory).times.value == 2


def test_a_search_writes_nothing_and_a_flush_takes_the_same_queries_for_one_or_many(app, app_api):
    MemoryFactory.create_batch(5, tenant=app)

    def flushed(searches):
        for _ in range(searches):
            app_api.found("fact", ALICE)
        with CaptureQueriesContext(connection) as made:
            storage.flush()
        return len(made)

    app_api.found("fact", ALICE)
    assert not Trace.objects.exists()
    flushed(1)
    assert flushed(1) == flushed(20)
    assert Trace.objects.count() == TraceRef.objects.count() == DailyRecall.objects.get().count == 23


def test_while_the_database_is_away_the_newest_traces_wait_and_all_are_counted(app_api, monkeypatch):
    def away(*args):
        raise OperationalError

    monkeypatch.setattr(recorder, "MOST_WAITING", 4000)
    with monkeypatch.context() as patch:
        patch.setattr(storage, "_insert", away)
        for number in range(5):
            app_api.found(f"q{number}", ALICE)
            with pytest.raises(OperationalError):
                storage.flush()

    assert queries() == ["q3", "q4"]
    assert list(DailyRecall.objects.values_list("count", "empty")) == [(5, 5)]


@pytest.mark.parametrize("level", ["app", "project"])
@pytest.mark.parametrize("remembered", [True, False])
def test_erasure_takes_stored_traces_and_those_that_wait_never_land(app, level, remembered):
    caller = Caller(app if level == "app" else app.project)
    if remembered:
        MemoryFactory(tenant=app)
    caller.found("stored", ALICE)
    storage.flush()
    caller.found("waiting", ALICE)
    caller.found("bob's", {"user_id": "bob"})
    erasure = jobs.erase_people(COMMAND, app, [alice(app)])
    caller.found("meanwhile", ALICE)
    erasure.run()

    assert queries() == ["bob's"]
    caller.add("Is back", app_id="web", **ALICE)
    caller.found("back", ALICE)
    assert queries() == ["bob's", "back"]


def test_a_message_is_its_senders_even_where_the_scope_names_nobody(app):
    Caller(app, scope_mode="agent").post("/agent/v1/context", {**ALICE, "content": {"text": "I am ill"}})
    assert queries() == ["I am ill"]
    erase(app)
    assert queries() == []


def test_nothing_is_traced_of_someone_who_asked_not_to_be_remembered(app, app_api):
    MemoryFactory(tenant=app, agent_id="bot")
    app_api.found("before", ALICE)
    stop_remembering([alice(app)])
    app_api.found("after", {"user_id": "*"})
    assert queries() == []
    assert DailyRecall.objects.get().count == 2


@pytest.mark.parametrize("stored", [True, False])
def test_redaction_reaches_the_queries_of_the_memorys_person(app, app_api, stored):
    app_api.found("My card is 4111", ALICE | {"keywords": "4111"})
    if stored:
        storage.flush()
    redaction.redact_memory(COMMAND, MemoryFactory(tenant=app, memory="Card 4111").handle, ["4111"])
    assert queries() == ["My card is [redacted]"]
    assert "4111" not in json.dumps(Trace.objects.get().question)


@pytest.mark.usefixtures("any_backend")
def test_a_trace_follows_a_restored_memory_and_loses_one_that_is_deleted_for_good(app, app_api):
    memory = MemoryFactory(tenant=app, memory="I like tea")
    app_api.found("I like tea", ALICE)
    storage.flush()
    trash.delete_memory(COMMAND, memory.handle)
    memory = trash.restore_memory(COMMAND, memory.handle)
    assert staff_reads.count_servings(Stores(COMMAND), memory).times.value == 1
    trash.delete_memory(COMMAND, memory.handle)
    trash.purge_memory(COMMAND, memory.handle)
    assert (queries(), Trace.objects.get().served[0][0]) == (["[redacted]"], "")


def test_traces_go_after_their_tenants_days_unless_a_hold_keeps_them(app, other_app, app_api):
    tree.configure(COMMAND, other_app, {"trace_days": 30})
    legal_holds.place_on_id(COMMAND, app, "held", reference="CASE-1")
    app_api.found("usual", ALICE)
    app_api.found("held", {"user_id": "held"})
    Caller(other_app).found("longer", ALICE)
    storage.flush()
    for days, left in [(13, ["usual", "held", "longer"]), (15, ["held", "longer"]), (31, ["held"])]:
        with time_machine.travel(timezone.now() + timedelta(days=days)):
            erasure.delete_expired()
        assert queries() == left


def test_zero_days_turns_traces_off_below_a_tenant_and_drops_those_kept(app, other_app, api, app_api):
    app_api.found("kept", ALICE)
    storage.flush()
    app_api.found("waiting", ALICE)
    tree.configure(COMMAND, app, {"trace_days": 0})
    api.found("by the project's key", ALICE | {"app_id": "web"})
    api.found("elsewhere", ALICE | {"app_id": "kiosk"})
    erasure.delete_expired()
    assert queries() == ["elsewhere"]
    assert DailyRecall.objects.get(tenant=app).count == 3


@given(strategies.filters)
def test_a_stored_question_is_the_one_that_was_asked(where):
    asked = Question("tea", where, 5, 0.25)
    assert Question.load(json.loads(json.dumps(asked.dump()))) == asked
    assert isinstance(format_filter(where), str)
