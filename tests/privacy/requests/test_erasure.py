import json

import pytest

from memadmin.core import signatures
from memadmin.core.access import COMMAND
from memadmin.core.db import vacuum
from memadmin.core.errors import Conflict
from memadmin.memories.write import hard_delete
from memadmin.people import legal_holds
from memadmin.people.directory import get_subject_digest
from memadmin.privacy.erasure import jobs
from memadmin.privacy.erasure.models import Erasure
from memadmin.privacy.requests import plans
from tests import pages
from tests.factories import MemoryFactory
from tests.pages import htmx, person_url, url
from tests.privacy.conftest import stored
from tests.privacy.requests.steps import act, fresh, planned, raised, started


def test_the_officer_is_told_that_it_has_started(officer, app, alice):
    request = planned(app, "erasure", "alice")
    pressed = {"act": "run", "seen": plans.compute_fingerprint(request), "confirm": "alice"}
    assert str(pages.toast(officer.post(url("request", request.pk), pressed, follow=True))) == "Started."


def test_only_the_ticked_match_and_the_chosen_mentions_go(transactional_db, officer, app, other_app, alice):
    namesake = MemoryFactory(tenant=other_app)
    kept, redacted, deleted = (MemoryFactory(tenant=app, user_id="bob", memory=f"Met Liddell {n}") for n in range(3))
    request = raised(app.org, note="Wrote from Oxford")
    act(officer, request, "verify")
    address, choice = (
        url("request_plan", request.pk),
        {"people": get_subject_digest(alice), "terms": "liddell", "save": ""},
    )
    page = officer.get(address)
    assert (len(page.context["matches"]), page.context["ticked"]) == (2, [])
    assert "Tick at least one" in officer.post(address, {"save": ""}).text
    assert len(officer.post(address, choice).context["mentions"]) == 3  # Shown before anything is saved.
    mentions = {f"mention:{redacted.handle}": "redact", f"mention:{deleted.handle}": "delete"}
    officer.post(address, choice | mentions | {"searched": "liddell", f"mention:{namesake.handle}": "delete"})

    assert "does not match" in act(officer, request, "run", confirm="Alice")
    assert act(officer, request, "run", confirm="alice") is None
    assert "Erasing" in officer.get(url("request", request.pk), headers=htmx("progress")).text
    receipt = jobs.run_to_receipt(fresh(request).erasure)

    assert [bool(pages.stored(each)) for each in (alice, namesake, kept, deleted)] == [False, True, True, False]
    assert "Liddell" not in pages.stored(redacted).text
    request = fresh(request)
    assert (request.state, request.people) == ("closed", [get_subject_digest(alice)])
    assert (request.user_id, request.note, request.sealed_terms) == ("", "", "")
    assert officer.get(url("request", request.pk), headers=htmx("progress"))["HX-Refresh"] == "true"
    signed = signatures.verify("receipt", json.loads(officer.get(url("receipt_json", receipt.pk)).text))
    assert signed["reference"] == request.reference
    assert signed["signature"] in officer.get(url("receipt", receipt.pk)).text


def test_the_command_blanks_their_requests_before_the_clean_up(erase, officer, app, monkeypatch):
    early = raised(app.org, "correction", "carol", note="Oxford")  # Before she came to the app that erases her.
    MemoryFactory(tenant=app, user_id="carol")
    stop, others = planned(app, "stop", "carol", note="Oxford"), raised(app, user_id="bob")
    at_clean_up = []
    monkeypatch.setattr(vacuum, "rewrite_tables", lambda tables, patience: at_clean_up.append(stored()) or True)

    erase("carol")

    assert "Oxford" not in at_clean_up[0]
    assert [fresh(each).user_id for each in (early, stop, others)] == ["", "", "bob"]
    assert act(officer, stop, "close") is None
    with pytest.raises(Conflict, match="not to be remembered"):
        MemoryFactory(tenant=app, user_id="carol")


def test_a_mention_that_has_gone_since_asks_for_a_review(officer, app, alice):
    request, mention = planned(app), MemoryFactory(tenant=app, user_id="bob", memory="Met Liddell")
    plans.save_plan(COMMAND, request.pk, request.people, words=["Liddell"], mentions={mention.handle: "redact"})
    hard_delete.destroy_memory(COMMAND, mention.handle)
    assert "Review the choice" in act(officer, request, "run", confirm="alice")
    assert not Erasure.objects.exists()


def test_a_request_stays_open_while_its_erasure_is_not_verified(transactional_db, officer, app, alice, monkeypatch):
    monkeypatch.setattr(vacuum, "rewrite_tables", lambda tables, patience: False)
    request = started(app)
    assert "yet to be carried out" in act(officer, request, "close")
    jobs.run_to_receipt(request.erasure)
    assert "Not verified yet" in officer.get(url("request", request.pk)).text
    assert fresh(request).state == "running"


def test_a_hold_shows_on_the_person_and_blocks_the_erasure_until_it_is_released(officer, app, alice):
    request = planned(app)
    officer.post(url("holds", person=get_subject_digest(alice)), {"reference": "CASE-7"})
    assert "CASE-7" in officer.get(person_url(alice)).text
    assert "legal hold" in act(officer, request, "run", confirm="alice")
    assert not Erasure.objects.exists()

    assert "Released" in officer.post(url("release_hold", legal_holds.select_active_holds().get().pk), follow=True).text
    assert act(officer, request, "run", confirm="alice") is None


def test_a_hold_by_id_needs_a_reference_that_the_log_can_keep(officer, alice):
    form = {"tenant": "acme", "user_id": "alice"}
    assert "needs a digit" in officer.post(url("holds"), form | {"reference": "her lawsuit"}).text
    assert person_url(alice) in officer.post(url("holds"), form | {"reference": "CASE-7"}, follow=True).text


@pytest.mark.parametrize("direct", [True, False])
def test_holds_and_receipts_say_when_agents_bypass_them(transactional_db, officer, app, connect, platform, direct):
    connect(app.project, platform, direct=direct)
    legal_holds.place_on_id(COMMAND, app, "bob", reference="CASE-7")
    receipt = jobs.run_to_receipt(started(app).erasure)
    for address in (url("holds"), url("receipt", receipt.pk)):
        assert ("call Mem0 directly" in officer.get(address).text) == direct
