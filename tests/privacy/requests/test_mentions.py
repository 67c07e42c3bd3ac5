"""An erasure's terms, where they stand outside other people's memories."""

import pytest
from django.db import transaction

from memadmin.agents.extraction.models import SourceMessage
from memadmin.core.access import COMMAND
from memadmin.memories.models import Redaction
from memadmin.memories.traces import storage
from memadmin.memories.traces.models import Trace
from memadmin.memories.write import redaction
from memadmin.people import directory, legal_holds
from memadmin.privacy.erasure import mentions
from memadmin.privacy.requests import fulfilment, plans
from tests.api.caller import Caller
from tests.factories import MemoryFactory
from tests.memories.helpers import texts
from tests.pages import url
from tests.privacy.conftest import stored
from tests.privacy.requests.steps import exported, fresh, planned


def ask(tenant, user_id, query):
    Caller(tenant).found(query, {"user_id": user_id})


def queries():
    storage.flush()
    return [trace.question["query"] for trace in Trace.objects.order_by("pk")]


def find(officer, request):
    storage.flush()
    return officer.post(url("request_plan", request.pk), {"people": request.people, "terms": "Liddell", "find": ""})


def erase(request, choices):
    plans.save_plan(COMMAND, request.pk, request.people, words=["Liddell"], mentions=choices)
    fulfilment.carry_out(COMMAND, request.pk, seen=plans.compute_fingerprint(fresh(request)), typed="alice")
    fresh(request).erasure.run()
    return fresh(request).erasure


def test_find_mentions_lists_other_peoples_traces_and_marks_the_held(officer, app, alice):
    for user_id in ("alice", "bob", "lena"):
        ask(app, user_id, f"{user_id} asks after Liddell")
    legal_holds.place_on_id(COMMAND, app, "lena", reference="CASE-1")

    page = find(officer, planned(app))

    shown = [(entry.question.query, held) for entry, held in page.context["elsewhere"].shown]
    assert shown == [("lena asks after Liddell", True), ("bob asks after Liddell", False)]
    assert all(text in page.text for text in ("bob asks after Liddell", "A legal hold keeps 1 of them"))


@pytest.mark.parametrize("choice", ["delete", "redact", None])
@pytest.mark.parametrize("flushed", [True, False])
def test_an_erasure_takes_its_terms_out_of_other_peoples_traces_and_messages(app, alice, choice, flushed):
    choices = {MemoryFactory(tenant=app, user_id="bob", memory="Met Liddell").handle: choice} if choice else {}
    ask(app, "bob", "Where is Liddell?")
    ask(app.project, "carol", "Who is LIDDELL?")
    said = {"project": app.project, "app_id": "web", "place": 0, "role": "user", "text": "Liddell is my sister"}
    SourceMessage.objects.create(**said)
    if flushed:
        storage.flush()

    erase(planned(app.org), choices)

    assert queries() == ["Where is [redacted]?", "Who is [redacted]?"]
    assert "liddell" not in stored().lower()


def test_a_mention_that_staff_keep_stays_when_another_of_the_same_person_is_redacted(app, alice):
    first, _ = (MemoryFactory(tenant=app, user_id="bob", memory=f"{verb} Liddell") for verb in ("Met", "Owes"))
    erase(planned(app), {first.handle: "redact"})
    assert texts() == ["Met [redacted]", "Owes Liddell"]


@pytest.mark.parametrize("flushed", [True, False])
def test_cleaning_passes_by_a_held_persons_trace_and_another_tenants(app, other_app, flushed):
    ask(app, "bob", "Bob on Liddell")
    ask(app, "lena", "Lena on Liddell")
    ask(other_app, "bob", "A namesake on Liddell")
    legal_holds.place_on_id(COMMAND, app, "lena", reference="CASE-1")
    if flushed:
        storage.flush()

    cleaned = mentions.scrub_loose_text(COMMAND, app, ["Liddell"], except_for=[])

    assert (cleaned.count - cleaned.held, cleaned.held) == (1, 1)
    assert queries() == ["Bob on [redacted]", "Lena on Liddell", "A namesake on Liddell"]


def test_cleaning_withdraws_an_export_that_has_the_trace(app):
    MemoryFactory(tenant=app, user_id="bob")
    ask(app, "bob", "Bob on Liddell")
    storage.flush()
    request = exported(app, "bob")

    mentions.scrub_loose_text(
        COMMAND, app, ["Liddell"], except_for=[directory.draft_person(app.project.pk, "web", "alice")]
    )

    assert not any(export.ready for export in request.exports.all())


def test_a_redaction_withdraws_an_export_that_has_the_term_only_in_a_trace(app, alice):
    ask(app, "alice", "I am Liddell")
    storage.flush()
    request = exported(app)

    redaction.redact_memory(COMMAND, MemoryFactory(tenant=app, memory="Is Liddell").handle, ["Liddell"])

    assert not any(export.ready for export in request.exports.all())


def test_cleaning_is_repeated_from_its_row_alone(app):
    ask(app, "bob", "Bob on Liddell")
    storage.flush()
    with transaction.atomic():
        mentions.scrub_loose_text(COMMAND, app, ["liddell"], except_for=[])
        row = Redaction.objects.get()
        transaction.set_rollback(True)

    assert redaction.reapply_redaction(COMMAND, row.handle, row.marks)
    assert queries() == ["Bob on [redacted]"]
