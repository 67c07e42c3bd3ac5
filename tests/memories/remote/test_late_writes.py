"""Writes that reach Mem0 only after something else has happened here: a redaction, an erasure or a restore."""

from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from memadmin.backends.remote.client import Mem0Client
from memadmin.core.access import COMMAND
from memadmin.core.errors import Conflict, Unavailable
from memadmin.memories.models import PendingChange, Revision, Trashed
from memadmin.memories.remote import pending
from memadmin.memories.write import edits, redaction, trash
from memadmin.people import directory
from memadmin.privacy.erasure import jobs
from memadmin.site.backup.ledger import application, document
from tests.factories import MemoryFactory
from tests.fakes import ALWAYS
from tests.memories.helpers import correct, stored
from tests.memories.remote.test_reconciliation import revisions, work_for
from tests.pages import url
from tests.privacy.conftest import check_again
from tests.privacy.erasure.test_erasure import start
from tests.remote import outcomes
from tests.trail.database import tables_with


def stall(mem0, write, method="POST"):
    """Leave a write in doubt, and return a function that lets it land."""
    path = mem0.ADDING if method == "POST" else ""
    mem0.fail(500, method=method, path=path)
    with pytest.raises(Unavailable):
        write()
    request = mem0.sent(method, path)[-1]
    return lambda: mem0.answer(request)


def add(tenant, text, access=COMMAND):
    return edits.add_memories(access, tenant, [{"memory": text, "user_id": "alice"}])


def extract(tenant, text):
    like = edits.build_memory(tenant, {"memory": "x", "user_id": "alice"})
    return pending.extract_facts(COMMAND, like, [{"role": "user", "content": text}], wait=False)


@pytest.mark.parametrize("lands", [True, False])
def test_an_unanswered_extraction_is_credited_with_its_own_facts_only(project, mem0, lands):
    land = stall(mem0, lambda: extract(project, "Likes tea"))
    mem0.seed("Was written directly", user_id="alice")
    if lands:
        land()
    work_for(hours=1)
    credited = [memory for memory in stored() if Revision.objects.filter(handle=memory.handle).exists()]
    assert [(memory.text, memory.metadata) for memory in credited] == [("Likes tea", {})] * lands
    assert outcomes("memory.added") == ["intended", "done" if lands else "failed unconfirmed"]


def test_an_unanswered_extraction_does_not_take_the_facts_of_another(project, mem0):
    stall(mem0, lambda: extract(project, "Likes tea"))
    stall(mem0, lambda: extract(project, "Likes jam"))()
    work_for(hours=1)
    assert list(PendingChange.objects.order_by("pk").values_list("state", flat=True)) == ["FAILED", "SUCCEEDED"]


@pytest.mark.parametrize(("kind", "minutes"), [("edit", 0), ("add", 12), ("extraction", 0), ("restore", 0)])
def test_a_write_that_lands_after_a_redaction_is_redacted_too(project, mem0, kind, minutes):
    memory = MemoryFactory(tenant=project, memory="Knows Zebra77", user_id="alice")
    if kind == "edit":
        land = stall(mem0, lambda: correct(memory, memory="Met Zebra77"), "PUT")
    elif kind == "restore":
        deleted = MemoryFactory(tenant=project, memory="Met Zebra77", user_id="alice")
        trash.delete_memory(COMMAND, deleted.handle)
        land = stall(mem0, lambda: trash.restore_memory(COMMAND, deleted.handle))
    else:
        land = stall(mem0, lambda: (add if kind == "add" else extract)(project, "Met Zebra77"))
    redaction.redact_memory(COMMAND, memory.handle, ["Zebra77"])
    work_for(minutes=minutes)
    land()
    work_for(days=1)
    assert ("Met [redacted]" in mem0.texts(), "Zebra77" in str(mem0.rows), tables_with("Zebra77")) == (
        True,
        False,
        set(),
    )
    action = {"edit": "memory.corrected", "restore": "memory.restored"}.get(kind, "memory.added")
    assert outcomes(action)[-2:] == ["intended", "done"]
    assert (PendingChange.objects.exclude(state="SUCCEEDED").count(), Trashed.objects.count()) == (0, 0)


def test_facts_that_mem0_had_queued_before_a_redaction_are_redacted_too(project, platform, connect):
    connect(project, platform)
    memory = MemoryFactory(tenant=project, memory="Knows Zebra77", user_id="alice")
    platform.seed("Bob knows Zebra77", user_id="bob")
    platform.hold()
    extract(project, "Met Zebra77")
    redaction.redact_memory(COMMAND, memory.handle, ["Zebra77"])
    work_for(hours=3)
    platform.release()
    work_for(days=1)
    assert platform.texts() == ["Bob knows Zebra77", "Knows [redacted]", "Met [redacted]"]
    assert not PendingChange.objects.filter(state="PENDING").exists()


def test_a_redaction_of_one_memory_leaves_the_persons_late_add_alone(project, mem0):
    memory = MemoryFactory(tenant=project, memory="Knows Zebra77", user_id="alice")
    landings = [
        stall(mem0, lambda: correct(memory, memory="Knew Zebra77"), "PUT"),
        stall(mem0, lambda: add(project, "Met Zebra77")),
    ]
    redaction.redact_memory(COMMAND, memory.handle, ["Zebra77"], copies=False)
    for land in landings:
        land()
    work_for(hours=1)
    assert mem0.texts() == ["Knew [redacted]", "Met Zebra77"]


@pytest.fixture
def meanwhile(monkeypatch):
    """Run something between the checks of the next add and its arrival at Mem0."""

    def arrange(action):
        ask = Mem0Client.ask

        def ask_afterwards(client, method, path, **options):
            if "messages" in options.get("body", {}):
                monkeypatch.setattr(Mem0Client, "ask", ask)
                action()
            return ask(client, method, path, **options)

        monkeypatch.setattr(Mem0Client, "ask", ask_afterwards)

    return arrange


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("write", [add, extract])
def test_an_add_that_is_answered_after_an_erasure_does_not_outlive_it(project, mem0, meanwhile, write):
    MemoryFactory(tenant=project, user_id="alice")
    meanwhile(lambda: jobs.run_to_receipt(start(project)))
    with pytest.raises(Conflict, match="has been erased"):
        write(project, "Likes tea")
    assert (mem0.texts(), Revision.objects.count(), tables_with("alice")) == ([], 0, set())
    assert outcomes("memory.added")[-2:] == ["intended", "failed erased"]


@pytest.mark.django_db(transaction=True)
def test_facts_that_mem0_draws_long_after_an_erasure_are_erased(app, project, platform, connect):
    connect(project, platform)
    platform.hold()
    extract(app, "Said before")
    jobs.run_to_receipt(start(app, allow_unknown=True))
    with time_machine.travel(timezone.now() + timedelta(minutes=40)):
        platform.release()
        extract(app, "Said after")
    with time_machine.travel(timezone.now() + timedelta(hours=1)):
        check_again()
    assert platform.texts() == ["Said after"]


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("lands", [True, False])
def test_an_erasure_counts_a_failed_delete_only_if_it_landed(app, mem0, lands):
    MemoryFactory(tenant=app, user_id="alice")
    mem0.fail(500, method="DELETE", done=lands, times=ALWAYS)
    erasure = start(app)
    assert not jobs.run_to_receipt(erasure).verified
    assert (erasure.removed.get("0.mem0", 0), len(mem0.rows)) == (int(lands), int(not lands))
    mem0.mend()
    erasure = check_again()
    assert (erasure.receipt.verified, erasure.removed["0.mem0"], mem0.rows) == (True, 1, {})


@pytest.mark.django_db(transaction=True)
def test_a_delete_that_came_back_with_a_backup_is_not_sent_again(support, mem0, austin):
    stall(mem0, lambda: trash.delete_memory(COMMAND, austin), "DELETE")
    application.apply_ledgers(COMMAND, [document.build_ledger(COMMAND)])
    work_for(hours=1)
    assert (mem0.texts(), outcomes("memory.deleted")) == (["Lives in Austin"], ["intended", "failed restored"])


def test_the_persons_page_has_the_notices_of_their_aliases(support, app, mem0):
    MemoryFactory(tenant=app, user_id="al")
    stall(mem0, lambda: add(app, "Likes tea"))
    work_for(hours=1)
    main, alias = (directory.get_or_create_person(app.project.pk, app.app_id, user_id) for user_id in ("al", "alice"))
    alias.alias_of = main
    alias.save()
    page = support.get(url("person", main.digest))
    assert "The add failed." in page.text
    support.post(url("dismiss_notices"), {"until": "2100-01-01", "person": main.digest})
    assert "The add failed." not in support.get(url("person", main.digest)).text


def test_a_notice_stays_in_its_app(sign_in, app, other_app, mem0):
    stall(mem0, lambda: add(app, "Likes tea"))
    work_for(hours=1)
    neighbour = sign_in("admin", other_app)
    neighbour.post(url("dismiss_notices"), {"until": "2100-01-01", "notice": PendingChange.objects.get().pk})
    assert "The add failed." not in neighbour.get(url("memories")).text
    assert "The add failed." in sign_in("viewer", app).get(url("memories")).text


def test_a_repeat_whose_update_lands_late_is_recorded_once(api, mem0):
    body = {"messages": "Has a sprained wrist", "user_id": "alice", "infer": False}
    api.post("/v3/memories/add/", body | {"expiration_date": "2090-01-01"})
    mem0.fail(500, method="PUT")
    assert api.send("POST", "/v3/memories/add/", body | {"expiration_date": "2091-01-01"}).status_code >= 500
    mem0.answer(mem0.sent("PUT")[-1])
    work_for(hours=1)
    assert [str(memory.expiration_date) for memory in stored()] == ["2091-01-01"]
    assert [action for action, _ in revisions()] == ["memory.added", "memory.updated"]
