"""`zoe` is two people, in the apps web and kiosk."""

import json

import pytest

from memadmin.core.access import COMMAND
from memadmin.memories.models import Revision
from memadmin.memories.write import trash
from memadmin.people import aliases, directory, legal_holds
from memadmin.people.directory import get_subject_digest
from memadmin.people.models import Person
from memadmin.privacy.access.models import AccessExport
from memadmin.privacy.erasure import jobs
from memadmin.privacy.erasure.models import Erasure
from memadmin.privacy.requests import intake, plans, subjects
from memadmin.privacy.requests.models import PrivacyRequest, get_utc_today
from tests import pages
from tests.barriers import barrier
from tests.factories import MemoryFactory
from tests.migrations import run_data_migration
from tests.pages import person_url, url
from tests.privacy.conftest import stored
from tests.privacy.requests.steps import act, exported, fresh, raised, started

ERASED = "This person has been erased"


@pytest.fixture
def web(app, addresses):
    return MemoryFactory(tenant=app, user_id="zoe", memory="Keeps a quokka", metadata={"email": "zoe@web.example"})


@pytest.fixture
def kiosk(other_app):
    return MemoryFactory(tenant=other_app, user_id="zoe", memory="Keeps a wombat")


def about(memories, tenant, kind="access", text="zoe", **fields):
    request = raised(tenant, kind, text, **fields)
    intake.verify_identity(COMMAND, request.pk)
    plans.save_plan(COMMAND, request.pk, [get_subject_digest(memory) for memory in memories])
    return fresh(request)


def export_of(officer, request):
    AccessExport.objects.get(request=request).run()
    return officer.get(url("access_export", request.pk, "json")).getvalue().decode()


@pytest.mark.parametrize("kind", PrivacyRequest.Kind.values)
def test_an_erased_persons_request_says_so_and_offers_no_namesake(erase, officer, app, other_app, web, kiosk, kind):
    request = about([web], app.org, kind, "zoe@web.example", note="Wrote from Oxford")

    erase("zoe")

    assert ERASED in officer.get(url("request_plan", request.pk), follow=True).text
    officer.post(url("request_plan", request.pk), {"people": get_subject_digest(kiosk), "save": ""})
    assert ERASED in act(officer, request, "run", confirm=request.reference)
    assert act(officer, request, "close") is None
    assert fresh(request).people == [get_subject_digest(web)]
    assert not any(words in stored() for words in ("Oxford", "zoe@web.example"))
    assert MemoryFactory(tenant=other_app, user_id="zoe").key


def test_an_undecided_request_keeps_its_note_and_ticks_nobody(erase, run, officer, app, web, kiosk):
    hers, namesakes = (raised(app.org, "access", "zoe", note=note) for note in ("From Oxford", "From Leeds"))
    assert hers.reference in officer.get(url("request", about([web], app.org, "erasure").pk)).text

    erase("zoe")

    assert hers.reference in run.stderr
    assert ERASED in officer.get(url("request", hers.pk)).text
    act(officer, namesakes, "verify")
    page = officer.get(url("request_plan", namesakes.pk))
    assert (ERASED in page.text, page.context["ticked"]) == (True, [])
    assert act(officer, hers, "identify", people=get_subject_digest(web)) is None
    assert act(officer, hers, "close") is None
    assert [(fresh(each).user_id, fresh(each).note) for each in (hers, namesakes)] == [("", ""), ("zoe", "From Leeds")]


def test_a_receipt_names_the_undecided_request_and_does_not_call_it_clean(transactional_db, officer, app, web, kiosk):
    undecided = raised(app.org, "access", "zoe", note="From Oxford")
    act(officer, request := about([web], app.org, "erasure"), "run", confirm="zoe")

    receipt = jobs.run_to_receipt(fresh(request).erasure)

    [row] = [row for row in receipt.document["other_data"] if "requests" in row["what"]]
    assert (row["status"], row["undecided"]) == ("not_reached", [undecided.reference])
    assert "undecided_requests" in [limit["code"] for limit in receipt.document["not_reached"]]
    for page in (url("receipt", receipt.pk), url("request", request.pk)):
        assert f"left the id and note in {undecided.reference}" in officer.get(page).text


def test_an_undecided_request_loses_its_note_with_the_last_of_them_or_a_denial(erase, officer, app, web, kiosk):
    denied_before, denied_after, waiting = (raised(app.org, "access", "zoe", note="Oxford") for _ in range(3))
    act(officer, denied_before, "deny", reason="unverified")
    erase("zoe")
    act(officer, denied_after, "deny", reason="unverified")
    assert [fresh(each).note for each in (denied_before, denied_after, waiting)] == ["", "", "Oxford"]
    erase("zoe", at="acme/bot/kiosk")
    assert "Oxford" not in stored()


def test_a_request_that_may_be_a_held_namesakes_keeps_its_note(erase, officer, app, web, kiosk):
    denied_before, denied_after = (raised(app.org, "access", "zoe", note="Leeds") for _ in range(2))
    act(officer, denied_before, "deny", reason="unverified")
    legal_holds.place_on_person(COMMAND, get_subject_digest(kiosk), reference="CASE-1")
    erase("zoe")
    act(officer, denied_after, "deny", reason="unverified")
    assert [fresh(each).note for each in (denied_before, denied_after)] == ["Leeds", "Leeds"]


def test_an_undecided_request_whose_note_gives_their_address_is_theirs(erase, officer, app, web, kiosk):
    act(officer, request := raised(app.org, "access", "zoe", note="Wrote from Zoe@web.example."), "verify")
    erase("zoe")
    assert (fresh(request).note, ERASED in officer.get(url("request", request.pk)).text) == ("", True)
    assert officer.get(url("request_plan", request.pk)).context["ticked"] == []


def test_an_erasure_blanks_a_request_under_an_address_that_they_gave_only_later(erase, app, web):
    request = raised(app.org, "access", "zoe@new.example")
    directory.save_details(COMMAND, get_subject_digest(web), name="", email="zoe@new.example")
    erase("zoe")
    assert fresh(request).user_id == ""


def test_a_request_raised_after_an_erasure_does_not_fall_to_the_namesake(erase, officer, app, web, kiosk):
    erase("zoe")
    act(officer, request := raised(app.org, "access", "zoe"), "verify")
    page = officer.get(url("request_plan", request.pk))
    assert (ERASED in page.text, page.context["ticked"]) == (True, [])


def test_a_request_raised_after_an_erasure_is_not_in_the_namesakes_export(erase, officer, app, other_app, web, kiosk):
    erase("zoe")
    undecided = raised(app.org, "stop", "zoe")
    assert f'"{undecided.reference}"' not in export_of(officer, started(other_app, "access", "zoe"))


def test_an_erasure_leaves_a_namesakes_requests_alone(erase, officer, app, other_app, kiosk):
    before_the_other_came = raised(app.org, "access", "zoe", note="Leeds")
    MemoryFactory(tenant=app, user_id="zoe")
    identified, planned = raised(app.org, "access", "zoe", note="Leeds"), about([kiosk], app.org, note="Leeds")
    assert "Who is asking?" in officer.get(url("request", identified.pk)).text
    act(officer, identified, "verify", people=get_subject_digest(kiosk))

    erase("zoe")

    kept = [fresh(each) for each in (before_the_other_came, identified, planned)]
    assert [(each.user_id, each.note) for each in kept] == [("zoe", "Leeds")] * 3
    assert act(officer, planned, "run") is None
    assert "wombat" in export_of(officer, planned)


def test_a_request_from_a_persons_page_is_about_that_person(erase, officer, project, web):
    appless = MemoryFactory(tenant=project, user_id="zoe")
    form = {"kind": "access", "law": "gdpr", "received_on": get_utc_today(), "note": "Leeds"}
    officer.post(url("new_request", person=get_subject_digest(appless)), form)
    act(officer, request := PrivacyRequest.objects.get(), "verify")

    page = officer.get(url("request_plan", request.pk))

    assert (
        [match.person.digest for match in page.context["matches"]]
        == page.context["ticked"]
        == [get_subject_digest(appless)]
    )
    assert request.reference not in officer.get(person_url(web)).text
    erase("zoe")
    assert fresh(request).note == "Leeds"


def test_an_export_lists_only_their_own_requests(officer, app, web, kiosk):
    undecided, namesakes = raised(app.org, "stop", "zoe"), about([kiosk], app.org, "correction", note="Leeds")
    own = about([web], app.org, "correction", note="Oxford")

    text = officer.get(url("access_export", (request := exported(app, "zoe")).pk, "json")).getvalue().decode()

    listed = [f'"{each.reference}"' in text for each in (undecided, namesakes, own, request)]
    assert (listed, "Oxford" in text, "Leeds" in text) == ([False, False, True, True], True, False)


@pytest.mark.parametrize("text", ["zoe", "ZOE@web.example"])
def test_one_person_with_two_ids_and_one_address_goes_in_one_request(officer, app, other_app, web, text):
    card = MemoryFactory(tenant=other_app, user_id="card-7", memory="Has a ferret")
    directory.save_details(COMMAND, get_subject_digest(card), name="", email="zoe@web.example")
    act(officer, request := raised(app.org, "access", text), "verify")
    page = officer.get(url("request_plan", request.pk))
    assert len(page.context["matches"]) == 2
    assert get_subject_digest(card) not in page.context["ticked"]

    officer.post(
        url("request_plan", request.pk), {"people": [get_subject_digest(web), get_subject_digest(card)], "save": ""}
    )
    act(officer, request, "run")

    memories = json.loads(export_of(officer, request))["memories"]
    assert {row["memory"] for row in memories} == {"Keeps a quokka", "Has a ferret"}


def test_a_request_in_one_app_says_when_another_app_has_the_address(officer, sign_in, app, other_app, web):
    MemoryFactory(tenant=other_app, user_id="card-7", metadata={"email": "zoe@web.example"})
    address = url("request_plan", about([web], app).pk)
    assert ["Someone outside" in staff.get(address).text for staff in (officer, sign_in("privacy", app))] == [
        True,
        False,
    ]


def test_a_request_says_when_its_person_was_erased_and_has_come_back(erase, officer, app, web):
    request = about([web], app)
    erase("zoe")
    MemoryFactory(tenant=app, user_id="zoe")
    assert f"{ERASED} since" in officer.get(url("request", request.pk)).text


def test_an_id_that_is_unlinked_after_the_ticks_leaves_the_request(officer, app, web):
    quinn = MemoryFactory(tenant=app, user_id="quinn", memory="Has a ferret")
    aliases.link_alias(COMMAND, get_subject_digest(web), "quinn")
    erasure, access = about([web], app, "erasure"), started(app, "access", "zoe")

    aliases.unlink_alias(COMMAND, get_subject_digest(web), get_subject_digest(quinn))

    assert "Tick them again" in act(officer, erasure, "run", confirm="zoe")
    assert officer.get(url("request_plan", erasure.pk)).context["ticked"] == [get_subject_digest(web)]
    assert not access.exports.exists()
    act(officer, access, "export")
    assert "ferret" not in export_of(officer, access)


@pytest.mark.parametrize("text", ["quinn", "Quinn@example.com"])
def test_a_request_follows_the_id_that_it_was_raised_under_through_an_unlink(officer, app, web, text):
    quinn = MemoryFactory(tenant=app, user_id="quinn", memory="Has a ferret", metadata={"email": "quinn@example.com"})
    aliases.link_alias(COMMAND, get_subject_digest(web), "quinn")
    erasure, access, denied = (about([web], app, kind, text, note="Leeds") for kind in ("erasure", "access", "stop"))
    act(officer, access, "run")
    act(officer, denied, "deny", reason="withdrawn")

    aliases.unlink_alias(COMMAND, get_subject_digest(web), get_subject_digest(quinn))

    assert act(officer, access, "export") is not None
    for request in (erasure, access):
        assert "Tick them again" in act(officer, request, "run", confirm=text)
        page = officer.get(url("request_plan", request.pk)).context
        assert [match.person.digest for match in page["matches"]] == page["ticked"] == [get_subject_digest(quinn)]
    officer.post(url("request_plan", access.pk), {"people": get_subject_digest(quinn), "save": ""})
    act(officer, access, "run")
    assert [row["memory"] for row in json.loads(export_of(officer, access))["memories"]] == ["Has a ferret"]
    assert "Leeds" not in export_of(officer, started(app, "access", "zoe"))


def test_an_export_keeps_to_its_person_when_they_are_linked_to_another(officer, app, web):
    MemoryFactory(tenant=app, user_id="quinn", memory="Has a ferret")
    request = started(app, "access", "quinn")
    aliases.link_alias(COMMAND, get_subject_digest(web), "quinn")
    export = json.loads(export_of(officer, request))
    assert ([person["user_id"] for person in export["people"]], len(export["memories"])) == (["quinn"], 1)


def test_a_person_who_has_gone_without_an_erasure_is_not_replaced(officer, app, web, kiosk):
    request = about([web], app.org)
    Revision.objects.filter(person=get_subject_digest(web)).delete()
    Person.objects.filter(digest=get_subject_digest(web)).delete()
    page = officer.get(url("request_plan", request.pk))
    assert (page.context["matches"], "Nobody is known here under that id" in page.text) == ([], True)


def test_someone_who_turns_up_as_an_erasure_of_nobody_begins_is_not_erased(transactional_db, officer, app):
    act(officer, request := raised(app, "erasure", "zoe"), "verify")
    plans.save_plan(COMMAND, request.pk, [subjects.NOBODY])

    with barrier(jobs, "erase_people", lambda: MemoryFactory(tenant=app, user_id="zoe"), before=True) as race:
        assert "Tick them again" in act(officer, request, "run", confirm="zoe")

    assert (bool(pages.stored(race.result)), Erasure.objects.exists()) == (True, False)


def test_requests_from_before_the_choice_was_kept_still_run(erase, officer, app, other_app, web, kiosk):
    MemoryFactory(tenant=other_app, user_id="tg:9", memory="Has a ferret")
    aliases.link_alias(COMMAND, get_subject_digest(kiosk), "tg:9")
    of_web, of_kiosk = about([web], app.org), about([kiosk], app.org)
    erase("zoe")
    for request in PrivacyRequest.objects.all():
        del request.plan["nobody"]
        PrivacyRequest.objects.filter(pk=request.pk).update(chosen=[], plan=request.plan)

    run_data_migration("privacy", "0007_chosen_people", "settle_planned_requests")

    assert ERASED in officer.get(url("request", of_web.pk)).text
    assert act(officer, of_kiosk, "run") is None
    assert "ferret" in export_of(officer, of_kiosk)


@pytest.mark.parametrize("is_erased", [False, True])
def test_who_saw_never_shows_one_persons_readers_as_anothers(erase, sign_in, support, app, web, kiosk, is_erased):
    support.get(person_url(web))
    if is_erased:
        erase("zoe")
    auditor = sign_in("auditor", app.org)

    page = auditor.get(url("audit_readers", person="zoe"))

    assert (page.context["reads"], "(erased)" in page.text) == ([], is_erased)
    each_ones = {
        match.home.slug: support.staff.email in auditor.get(url("audit_readers", person=match.digest)).text
        for match in page.context["matches"]
    }
    assert each_ones == {"web": True, "kiosk": False}


def test_lifting_a_stop_asks_which_namesake_is_meant(officer, app, other_app, web, kiosk):
    for tenant in (app, other_app):
        started(tenant, "stop", "zoe")
    form = {"tenant": "acme", "user_id": "zoe"}

    assert "Several people match" in officer.post(url("lift_stop"), form).text
    officer.post(url("lift_stop"), form | {"people": get_subject_digest(web)})

    assert [officer.get(person_url(each)).context["dossier"].stopped for each in (web, kiosk)] == [False, True]


@pytest.mark.parametrize("erased_before", [False, True])
def test_a_request_keeps_its_person_when_their_last_memory_goes(erase, officer, app, web, kiosk, erased_before):
    if erased_before:
        erase("zoe")
        web = MemoryFactory(tenant=app, user_id="zoe", memory="Is back")
    request = about([web], app.org, note="Wrote from Oxford")

    trash.delete_memory(COMMAND, web.handle)
    trash.purge_memory(COMMAND, web.handle)

    assert ERASED not in officer.get(url("request", request.pk)).text
    assert act(officer, request, "run") is None
    assert "Wrote from Oxford" in export_of(officer, request)
