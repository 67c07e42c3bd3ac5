import pytest
from django.db import transaction

from memadmin.agents.extraction.models import SourceMessage
from memadmin.backends.local import writes
from memadmin.core.access import COMMAND
from memadmin.core.errors import Conflict
from memadmin.insights.review.models import ReviewItem
from memadmin.memories.models import Redaction
from memadmin.memories.traces import storage
from memadmin.memories.traces.models import Trace
from memadmin.memories.write import loose_text, redaction, trash
from memadmin.people import directory, legal_holds
from tests.api.caller import Caller
from tests.barriers import barrier
from tests.factories import MemoryFactory
from tests.insights.review.steps import ALICE, CARD, decide, say, waiting
from tests.memories.helpers import correct, texts
from tests.pages import url
from tests.privacy.conftest import stored

DOTTED = CARD.replace(" ", ".")


def is_stored():
    storage.flush()
    return any(spelling in stored() for spelling in (CARD, DOTTED))


def queries():
    storage.flush()
    return [trace.question["query"] for trace in Trace.objects.order_by("pk")]


def scatter(app, bot):
    """Leave the card number in every place where a person's words are kept."""
    bot.put("/agent/v1/people/alice", {"aliases": ["tg:1"]})
    MemoryFactory(tenant=app, memory="Has a Visa", metadata={"card": DOTTED})
    correct(MemoryFactory(tenant=app, memory=f"Lost {CARD}"), memory="Lost a card")
    trash.delete_memory(COMMAND, MemoryFactory(tenant=app, memory=f"Old card {DOTTED}").handle)
    for scope in ({"user_id": "tg:1"}, {"run_id": "r1"}, {"agent_id": "desk"}):
        bot.found(f"Charge {DOTTED}", scope)
    alice = directory.get_or_create_person(app.project.pk, "web", "alice")
    place = {"project": app.project, "app_id": "web", "person": alice.digest}
    SourceMessage.objects.create(**place, place=0, role="user", text=CARD, fields={"metadata": {"card": CARD}})
    ReviewItem.objects.create(
        **place, key="k", kind="relearned", handle="0.gone", snapshot={"memory": f"Uses {DOTTED}"}
    )


@pytest.mark.usefixtures("any_backend")
def test_after_a_merge_and_a_redaction_the_card_number_is_not_in_the_trash(api, support):
    waiting()  # The queue follows revisions from where it first looked.
    say(api, [f"Pays with {CARD}", f"pays with {CARD}"])
    waiting()
    support.post(url("decide", ReviewItem.objects.get(kind="duplicate").pk), {"decision": "older"})

    decide(support, "redact")

    page = support.get(url("trash")).text
    assert ("with [redacted]" in page, CARD in page, is_stored()) == (True, False, False)


@pytest.mark.usefixtures("any_backend")
@pytest.mark.parametrize("flushed", [True, False])
def test_a_redaction_reaches_every_copy_of_its_persons(app, app_api, flushed):
    scatter(app, app_api)
    if flushed:
        storage.flush()

    assert redaction.redact_memory(COMMAND, MemoryFactory(tenant=app, memory=f"Pays with {CARD}").handle, [CARD])

    assert not is_stored()
    assert queries() == ["Charge [redacted]"] * 3
    assert "4242" not in str(app_api.post("/v2/memories/", {"filters": ALICE})[0]["metadata"])


@pytest.mark.usefixtures("any_backend")
def test_two_copies_may_become_the_same_text(app):
    first, _ = (MemoryFactory(tenant=app, memory=f"Pays with {number}") for number in (CARD, DOTTED))
    redaction.redact_memory(COMMAND, first.handle, [CARD])
    assert texts() == ["Pays with [redacted]"] * 2


def test_a_redaction_leaves_other_people_and_other_apps_as_they_are(app, other_app, app_api):
    MemoryFactory(tenant=app, user_id="bob", memory=f"Bob has {CARD}")
    MemoryFactory(tenant=other_app, memory=f"A namesake has {CARD}")
    app_api.found(CARD, {"user_id": "bob"})
    Caller(other_app).found(CARD, {"run_id": "r1"})

    redaction.redact_memory(COMMAND, MemoryFactory(tenant=app, memory=CARD).handle, [CARD])

    assert texts() == [f"Bob has {CARD}", f"A namesake has {CARD}", "[redacted]"]
    assert queries() == [CARD, CARD]


def test_a_redaction_of_nobodys_memory_reaches_its_agents_copies(app):
    nobodys = {"tenant": app, "user_id": None, "agent_id": "desk"}
    trash.delete_memory(COMMAND, MemoryFactory(**nobodys, memory=f"Old {DOTTED}").handle)
    MemoryFactory(**nobodys, memory=f"Again {CARD}")

    redaction.redact_memory(COMMAND, MemoryFactory(**nobodys, memory=CARD).handle, [CARD])

    assert not is_stored()


def test_a_redaction_is_repeated_from_its_rows_even_where_its_memory_is_not_there(app, app_api):
    scatter(app, app_api)
    storage.flush()
    with transaction.atomic():
        memory = MemoryFactory(tenant=app, memory=f"Pays with {CARD}")
        redaction.redact_memory(COMMAND, memory.handle, [CARD])
        rows = list(Redaction.objects.exclude(handle=memory.handle).order_by("pk").values_list("handle", "marks"))
        transaction.set_rollback(True)
    assert is_stored()

    for handle, marks in rows:
        redaction.reapply_redaction(COMMAND, handle, marks)

    assert not is_stored()


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("where", ["live", "trash", "history"])
def test_a_hold_that_commits_after_the_check_wins_against_a_redaction(any_backend, app, app_api, where):
    memory = MemoryFactory(tenant=app, memory=f"Pays with {CARD}")
    if where == "trash":
        trash.delete_memory(COMMAND, memory.handle)
    elif where == "history":
        correct(memory, memory="Pays by card")
    app_api.found(CARD, ALICE)
    before = texts(), queries()

    def hold():
        legal_holds.place_on_id(COMMAND, app, "alice", reference="CASE-1")

    with barrier(legal_holds, "refuse_if_held", hold), pytest.raises(Conflict, match="legal hold"):
        redaction.redact_memory(COMMAND, memory.handle, [CARD])

    assert (texts(), queries()) == before
    assert "[redacted]" not in stored()


@pytest.mark.django_db(transaction=True)
def test_a_memory_that_is_edited_during_its_redaction_is_redacted_as_it_then_stands(app):
    memory = MemoryFactory(tenant=app, memory=f"Pays with {CARD}")

    with barrier(writes, "stage_changes", lambda: correct(memory, memory=f"Paid with {CARD}")):
        redaction.redact_memory(COMMAND, memory.handle, [CARD])

    assert (texts(), is_stored()) == (["Paid with [redacted]"], False)


@pytest.mark.django_db(transaction=True)
def test_a_trace_that_is_stored_during_a_redaction_is_redacted_too(app, app_api):
    memory = MemoryFactory(tenant=app, memory=f"Pays with {CARD}")
    app_api.found(DOTTED, ALICE)

    with barrier(loose_text, "LooseTextScan", storage.flush):
        redaction.redact_memory(COMMAND, memory.handle, [CARD])

    assert queries() == ["[redacted]"]
