import json
import re
from datetime import timedelta

import pytest
from django.utils import timezone

from memadmin.agents.usage import activity
from memadmin.core.access import COMMAND
from memadmin.memories.write import edits, trash
from memadmin.memories.write.reasons import Reason
from memadmin.people import legal_holds
from memadmin.people.models import Person
from memadmin.privacy.access.models import AccessExport
from memadmin.privacy.erasure import jobs
from memadmin.privacy.erasure.models import Erasure
from memadmin.privacy.requests import automation, intake, plans
from memadmin.privacy.requests.models import PrivacyRequest
from memadmin.tenants import tree
from memadmin.tenants.permissions import get_access
from tests.api.caller import Caller
from tests.factories import MemoryFactory
from tests.pages import filled, person_url, stored, url
from tests.privacy.conftest import stored as every_row
from tests.privacy.portal.steps import Portal, work
from tests.privacy.requests.steps import act, exported


@pytest.fixture
def memory(app):
    return MemoryFactory(tenant=app, memory="Likes tea")


def check_again():
    PrivacyRequest.objects.exclude(check_at=None).update(check_at="2020-01-01T00:00Z")
    work()


@pytest.mark.usefixtures("any_backend")
def test_a_download_is_a_verified_access_request_of_that_person_alone(app, other_app):
    MemoryFactory(tenant=app, memory="Likes tea")
    MemoryFactory(tenant=other_app, memory="Has a quokka")
    MemoryFactory(tenant=app, memory="Has a quokka", user_id="bob")
    portal = Portal(app)
    assert "We are preparing your copy" in portal.press("export/").text

    document = portal.download()

    assert ([row["memory"] for row in json.loads(document)["memories"]], "quokka" in document) == (["Likes tea"], False)
    check_again()
    request = PrivacyRequest.objects.get()
    assert (request.kind, request.state, request.raised_by, request.verified_by) == (
        "access",
        "closed",
        "person",
        "person",
    )
    assert (
        Portal(app, "bob").open("export/json/").status_code == Portal(other_app).open("export/json/").status_code == 404
    )


@pytest.mark.parametrize("format", ["json", "html"])
def test_their_own_download_has_no_staff_note_name_or_metadata(app, sign_in, format):
    support = sign_in("support", app, email="quokka@example.com")
    access = get_access(support.staff)
    row = {"memory": "Likes tea", "user_id": "alice", "metadata": {"risk": "quokka"}, "tags": ["quokka"]}
    kept, deleted = (one.memory for one in edits.add_memories(access, app, [row, row | {"memory": "Has a cat"}]))
    fields = {"memory": "Likes coffee", "metadata": {"risk": "two quokkas"}}
    edits.correct_memory(
        access, kept.handle, fields, reason=Reason("wrong", note="A quokka", retract=True), seen=kept.fingerprint
    )
    trash.delete_memory(access, deleted.handle, reason=Reason("other", note="A quokka"))
    support.get(person_url(kept))
    filters = {"AND": [{"user_id": "alice"}, {"metadata": {"risk": "quokka"}}]}
    Caller(app).post("/v3/memories/search/", {"query": "What do I drink?", "filters": filters})
    activity.flush()
    intake.raise_request(
        access,
        app,
        "alice",
        kind="correction",
        law="gdpr",
        received_on=kept.created_at.date(),
        note="A quokka",
        person=Person.objects.get().digest,
    )

    document = Portal(app).download(format)

    assert not re.search("quokka|Has a cat|mak_|drink", document)
    assert all(text in document for text in ("Likes tea", "Likes coffee", "staff", "Ask us"))


def test_only_the_sources_that_are_named_are_in_their_download(app, memory):
    groups = json.loads(Portal(app).download())["other_data"]
    assert sorted(group["what"].split()[0] for group in groups) == ["Ids", "Ids,", "Revisions"]


def test_words_that_staff_took_out_as_too_sensitive_are_not_handed_back(app):
    memory = MemoryFactory(tenant=app, memory="Her colleague has a quokka")
    fields = {"memory": "Has a colleague"}
    edits.correct_memory(COMMAND, memory.handle, fields, reason=Reason("sensitive"), seen=memory.fingerprint)
    assert "quokka" not in Portal(app).download()


def test_the_page_to_read_marks_what_has_expired(app, memory):
    MemoryFactory(tenant=app, memory="Is in Oslo", expiration_date="2020-01-01")
    MemoryFactory(tenant=app, memory=None, namespace="notes", content={"seat": "aisle"})
    page = Portal(app).download("html")
    assert (page.count("No longer in use"), "seat: aisle" in page) == (1, True)


def test_the_page_to_read_is_in_their_language(app, memory):
    page = Portal(app, HTTP_ACCEPT_LANGUAGE="de").download("html")
    assert all(text in page for text in ('lang="de"', "Ihre Daten", "Likes tea", "Diese Kopie"))


def test_an_export_from_before_an_erasure_that_a_hold_stopped_is_gone_like_any_other(app, memory):
    Portal(app).download()
    erasure = jobs.erase_people(COMMAND, app, [Person.objects.get()])
    legal_holds.place_on_id(COMMAND, app, "alice", reference="CASE-1")
    erasure.run()
    portal = Portal(app)
    assert (portal.open("export/json/").status_code, "Ask for a copy" in portal.open("choices/").text) == (404, True)


def test_an_export_that_failed_is_made_again(app, connect, platform, short_pauses):
    connect(app.project, platform)
    MemoryFactory(tenant=app, memory="Likes tea")
    portal = Portal(app)
    portal.press("export/")
    automation.advance_due()
    platform.fail(times=3)
    check_again()
    check_again()
    assert AccessExport.objects.get().state == "failed"
    AccessExport.objects.update(created_at=timezone.now() - timedelta(minutes=16))
    check_again()
    assert b"Likes tea" in portal.open("export/json/").getvalue()


def test_a_double_tap_on_erase_leads_to_the_same_confirmation(app, memory):
    portal = Portal(app)
    form = filled(portal.open("erase/"), "person") | {"understood": "on"}
    first, second = (portal.post(portal.base + "erase/", form) for _ in range(2))
    assert (first.url, PrivacyRequest.objects.count()) == (second.url, 1)
    assert portal.erase().status_code == 404


def test_an_erasure_that_a_hold_stops_is_on_the_officers_home(app, memory, sign_in):
    legal_holds.place_on_id(COMMAND, app, "alice", reference="CASE-1")
    Portal(app).erase()
    work()
    PrivacyRequest.objects.update(raised_at=timezone.now() - timedelta(minutes=2))
    assert "Privacy requests to work on" in sign_in("privacy", app).get("/").text


def test_an_export_that_an_officer_made_is_not_handed_out(app, memory):
    exported(app)
    assert Portal(app).open("export/json/").status_code == 404


def test_only_a_few_copies_are_made_in_a_day(app, memory):
    portal = Portal(app)
    for _ in range(5):
        portal.download()
    assert PrivacyRequest.objects.count() == 3


@pytest.mark.usefixtures("any_backend", "transactional_db")
def test_an_erasure_runs_by_itself_and_leaves_nothing(app):
    MemoryFactory(tenant=app, memory="Likes tea")
    bobs = MemoryFactory(tenant=app, user_id="bob")
    portal = Portal(app)
    assert "Tick the box" in portal.press("erase/").text
    confirmation = portal.erase()
    work()

    receipt = jobs.run_to_receipt(Erasure.objects.get())

    request = PrivacyRequest.objects.get()
    assert (receipt.verified, request.state, portal.is_over) == (True, "closed", True)
    assert request.reference in portal.get(confirmation.request["PATH_INFO"]).text
    assert ("alice" in every_row(), "Likes tea" in every_row(), bool(stored(bobs))) == (False, False, True)
    assert "erase everything" not in Portal(app).open().text


@pytest.mark.parametrize("path", ["erase/", "export/"])
def test_it_waits_for_the_orgs_approval(app, memory, sign_in, path):
    plans.set_approval(COMMAND, app.org, required=True)
    for _ in range(2):
        Portal(app).press(path, understood="on")
        work()
    request = PrivacyRequest.objects.get()
    assert request.state == "verified"
    officer = sign_in("privacy", app.org)
    assert "The person themselves" in officer.get(url("request", request.pk)).text
    assert not act(officer, request, "approve")
    work()
    assert PrivacyRequest.objects.get().state == "running"


def test_a_legal_hold_makes_an_erasure_wait_and_looks_like_any_other_wait(app, memory):
    def ask(user_id):
        portal = Portal(app, user_id)
        pages = [portal.erase(), portal.open()]
        work()
        again = Portal(app, user_id)
        return [re.sub(r"/me/[^/]+/|REQ-\d+|nonce=\S+", "", page.text) for page in (*pages, again.open("choices/"))]

    MemoryFactory(tenant=app, user_id="bob")
    hold = legal_holds.place_on_id(COMMAND, app, "alice", reference="CASE-1")
    under_hold = ask("alice")
    assert (Erasure.objects.count(), bool(stored(memory))) == (0, True)
    plans.set_approval(COMMAND, app.org, required=True)
    assert under_hold == ask("bob")
    plans.set_approval(COMMAND, app.org, required=False)
    legal_holds.release_hold(COMMAND, hold.pk)
    check_again()
    assert Erasure.objects.count() == 1


def test_what_a_hold_keeps_from_an_erasure_is_neither_shown_nor_exported_unasked(app, memory):
    erasure = jobs.erase_people(COMMAND, app, [Person.objects.get()])
    legal_holds.place_on_id(COMMAND, app, "alice", reference="CASE-1")
    erasure.run()
    portal = Portal(app)
    assert portal.texts() == []
    assert "Likes tea" not in portal.download()


def test_a_suspension_postpones_their_request(app, memory):
    Portal(app).erase()
    tree.suspend(COMMAND, app)
    work()
    assert not Erasure.objects.exists()
    tree.suspend(COMMAND, app, suspended=False)
    check_again()
    assert Erasure.objects.exists()


def test_a_denial_is_told_without_its_reason(app, memory):
    Portal(app).erase()
    intake.deny_request(COMMAND, PrivacyRequest.objects.get().pk, reason="legal_duty")
    page = Portal(app).open("choices/").text
    assert ("could not carry out" in page, "legal" in page) == (True, False)


def test_someone_of_whom_nothing_is_stored_is_told_so(app):
    assert "Nothing is stored about you" in Portal(app).erase().text
    assert not PrivacyRequest.objects.exists()


def test_someone_who_only_ever_reached_mem0_directly_can_ask_too(project, connect, platform):
    connect(project, platform, direct=True)
    platform.seed("Likes tea")
    assert "Likes tea" in Portal(project).download()
