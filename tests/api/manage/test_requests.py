"""A privacy request from another system: one call, and a receipt or the reason why not."""

import json
from datetime import date

import pytest

from memadmin.core import signatures
from memadmin.core.access import COMMAND
from memadmin.core.errors import Conflict
from memadmin.people import legal_holds
from memadmin.privacy.access.models import export_storage
from memadmin.privacy.requests import automation, intake, plans
from memadmin.privacy.requests.models import PrivacyRequest
from memadmin.tenants import tree
from memadmin.tenants.permissions import get_access
from memadmin.tenants.tokens.service_tokens import revoke_token
from memadmin.trail.models import Event
from tests.api.caller import Caller, Manager
from tests.factories import MemoryFactory, StaffFactory
from tests.memories.helpers import as_role, texts
from tests.pages import url
from tests.privacy.conftest import stored
from tests.worker import run_queued

ERASE = {"tenant": "acme/bot", "kind": "erasure", "user_id": "alice", "reference": "DSR-7", "identity_verified": True}


@pytest.fixture
def alice(app):
    MemoryFactory(tenant=app, memory="Likes tea")
    MemoryFactory(tenant=app, memory="Likes jam", user_id="bob")
    Caller(app).put("/agent/v1/people/alice", {"email": "alice@example.com"})


def without(name, **more):
    return {key: value for key, value in ERASE.items() if key != name} | more


def work(caller, answer):
    """Do what the worker would, however long it would have waited, and return the request as it then stands."""
    for _ in range(2):
        for pk in PrivacyRequest.objects.exclude(check_at=None).values_list("pk", flat=True):
            automation.advance(pk)
        run_queued()
    return caller.get(f"requests/{answer['id']}")


@pytest.mark.parametrize("who", [{"user_id": "alice"}, {"email": "Alice@Example.com"}])
def test_one_call_erases_a_person_and_gives_the_signed_receipt(transactional_db, any_backend, alice, officer, who):
    raised = officer.post("requests", without("user_id", **who))
    assert (raised["state"], len(raised["matches"])) == ("running", 1)
    done = work(officer, raised)
    assert (done["state"], done["reference"], texts()) == ("done", "DSR-7", ["Likes jam"])
    assert signatures.verify("receipt", done["receipt"])["verified"]
    assert officer.get("receipts")["results"] == [officer.get(f"receipts/{done['receipt']['id']}")] == [done["receipt"]]
    assert "alice" not in stored().lower()

    MemoryFactory(tenant=PrivacyRequest.objects.get().tenant, memory="Came back", app_id="web")
    assert officer.post("requests", without("user_id", **who)) == done
    assert sorted(texts()) == ["Came back", "Likes jam"]


def test_a_reference_that_has_their_id_goes_with_them_and_is_still_known(transactional_db, alice, officer):
    body = ERASE | {"reference": "delete-alice-1"}
    done = work(officer, officer.post("requests", body))
    assert (done["reference"], "alice" in stored()) == (None, False)
    assert officer.post("requests", body)["id"] == done["id"]
    assert [row["id"] for row in officer.get("requests?tenant=acme/bot&reference=delete-alice-1")["results"]] == [
        done["id"]
    ]


@pytest.mark.parametrize("other", [{"user_id": "bob"}, {"kind": "access"}])
def test_a_reference_is_never_answered_with_another_request(alice, officer, other):
    officer.post("requests", without("identity_verified"))
    assert officer.post("requests", ERASE | other, 409)["code"] == "reference_taken"


def test_nothing_runs_until_identity_is_verified(transactional_db, alice, officer):
    raised = officer.post("requests", without("identity_verified"))
    assert (work(officer, raised)["state"], len(texts())) == ("unverified", 2)
    intake.verify_identity(as_role("privacy", PrivacyRequest.objects.get().tenant), raised["id"])
    assert work(officer, raised)["state"] == "done"


def test_nobody_matching_is_no_success_until_that_is_said(transactional_db, alice, officer):
    raised = officer.post("requests", ERASE | {"user_id": "alicia"})
    assert (work(officer, raised)["state"], raised["matches"]) == ("no_match", [])
    officer.patch(f"requests/{raised['id']}", {"matches": []})
    done = work(officer, raised)
    assert (done["state"], done["receipt"]["nobody_held"], len(texts())) == ("done", True, 2)
    assert officer.patch(f"requests/{raised['id']}", {"matches": []}) == done


def test_a_namesake_makes_it_ambiguous_until_one_is_named(transactional_db, alice, other_app, officer, sign_in):
    MemoryFactory(tenant=other_app, memory="Another Alice")
    raised = officer.post("requests", ERASE)
    assert work(officer, raised)["state"] == "ambiguous"
    assert raised["name"] in sign_in().get(url("requests")).text
    [bob] = officer.get("people?user_id=bob")["results"]
    officer.patch(f"requests/{raised['id']}", {"matches": [bob["id"]]}, 400)
    choice = {"matches": [match["id"] for match in raised["matches"] if match["app_id"] == "web"]}
    officer.patch(f"requests/{raised['id']}", choice)
    assert (work(officer, raised)["state"], sorted(texts())) == ("done", ["Another Alice", "Likes jam"])
    assert officer.patch(f"requests/{raised['id']}", choice)["state"] == "done"


def test_a_hold_stops_it_until_the_release(transactional_db, alice, officer):
    placed = officer.post("holds", {"tenant": "acme/bot/web", "email": "alice@example.com", "reference": "CASE-1"})
    assert (
        officer.post("holds", {"tenant": "acme/bot/web", "email": "alice@example.com", "reference": "CASE-1"}) == placed
    )
    raised = officer.post("requests", ERASE)
    assert (work(officer, raised)["state"], len(texts())) == ("held", 2)
    officer.delete(f"holds/{placed['results'][0]['id']}")
    assert (work(officer, raised)["state"], officer.get("holds?active=true")["results"]) == ("done", [])


def test_approval_takes_someone_other_than_the_tokens_maker(transactional_db, alice, project):
    plans.set_approval(COMMAND, project, required=True)
    maker = get_access(StaffFactory(role="admin", tenant=project))
    token = Manager("privacy", project, maker=maker)
    raised = token.post("requests", ERASE)
    assert work(token, raised)["state"] == "awaiting_approval"
    seen = plans.compute_fingerprint(PrivacyRequest.objects.get())
    with pytest.raises(Conflict, match="someone else"):
        plans.approve_plan(maker, raised["id"], seen=seen)
    plans.approve_plan(as_role("privacy", project), raised["id"], seen=seen)
    assert work(token, raised)["state"] == "done"


def test_a_revoked_tokens_request_is_left_to_an_officer(alice, app, project, officer):
    hold = legal_holds.place_on_id(COMMAND, app, "alice", reference="CASE-1")
    leaked = Manager("privacy", project)
    raised = leaked.post("requests", ERASE)
    revoke_token(COMMAND, leaked.key)
    legal_holds.release_hold(COMMAND, hold.pk)
    assert (work(officer, raised)["state"], len(texts())) == ("awaiting_approval", 2)


def test_a_suspended_apps_people_can_still_be_erased_from_above(transactional_db, alice, app, officer):
    tree.suspend(COMMAND, app)
    assert work(officer, officer.post("requests", ERASE))["state"] == "done"


def test_an_outage_at_mem0_is_not_taken_for_nobody(transactional_db, project, platform, connect, officer):
    connect(project, platform)
    MemoryFactory(tenant=project)
    platform.fail(times=float("inf"))
    raised = officer.post("requests", ERASE)
    assert (raised["state"], "Mem0" in raised["detail"]) == ("running", True)
    platform.mend()
    assert work(officer, raised)["state"] == "done"


def test_an_access_request_gives_an_export_for_the_same_token(alice, officer, project, monkeypatch, tmp_path):
    monkeypatch.setitem(vars(export_storage()), "location", str(tmp_path))
    done = work(officer, officer.post("requests", ERASE | {"kind": "access"}))
    export = officer.send("GET", done["export_url"]).getvalue().decode()
    assert (done["state"], bool(done["closed_at"]), "Likes tea" in export, "Likes jam" in export) == (
        "done",
        True,
        True,
        False,
    )
    assert json.loads(export)
    Manager("support", project).get(done["export_url"], 403)


def test_stop_remembering_holds_at_once(alice, app, officer):
    assert officer.post("requests", ERASE | {"kind": "stop_remembering"})["state"] == "done"
    Caller(app).post("/v3/memories/add/", {"messages": "Keeps bees", "user_id": "alice"}, 409)


def test_support_can_raise_a_request_but_not_verify_it(alice, project):
    support = Manager("support", project)
    support.post("requests", ERASE, 403)
    assert not PrivacyRequest.objects.exists()
    assert support.post("requests", without("identity_verified"))["state"] == "unverified"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (without("user_id"), "`user_id` or `email`"),
        (ERASE | {"email": "a@example.com"}, "`user_id` or `email`"),
        (without("reference"), "`reference` is missing"),
        (ERASE | {"reference": " "}, "`reference`"),
        (ERASE | {"tenant": None}, "`tenant` is null"),
        (ERASE | {"tenant": ""}, "`tenant`"),
        (ERASE | {"app_id": "web"}, "no option `app_id`"),
        (ERASE | {"user_id": "*"}, "`user_id`"),
        (ERASE | {"kind": "delete"}, "stop_remembering"),
        (ERASE | {"received_on": "2999-01-01"}, "future"),
    ],
)
def test_bad_input_is_named_and_raises_nothing(officer, body, words):
    assert words in officer.post("requests", body, 400)["detail"]
    assert not PrivacyRequest.objects.exists()


@pytest.mark.parametrize(
    ("received", "last_day"), [("2025-03-03", date(2025, 3, 17)), ("2025-03-08", date(2025, 3, 21))]
)
def test_ccpa_gives_ten_business_days_to_acknowledge(alice, officer, received, last_day):
    raised = officer.post("requests", without("identity_verified", law="CCPA", received_on=received))
    assert (raised["acknowledge_by"], raised["acknowledged_at"]) == (str(last_day), None)
    first, second = (officer.patch(f"requests/{raised['id']}", {"acknowledged": True}) for _ in range(2))
    assert first["acknowledged_at"] == second["acknowledged_at"] is not None
    assert Event.objects.filter(action="privacy.acknowledged").count() == 1


def test_a_request_runs_as_the_token_that_verifies_it(transactional_db, alice, app):
    old, new = Manager("privacy", app), Manager("privacy", app)
    raised = old.post("requests", without("identity_verified", tenant=app.path))
    revoke_token(COMMAND, old.key)
    new.patch(f"requests/{raised['id']}", {"identity_verified": True})
    work(new, raised)
    assert PrivacyRequest.objects.get().erasure


def test_no_key_is_issued_for_someone_who_is_being_erased(alice, app):
    Manager("privacy", app).post("requests", ERASE | {"tenant": app.path})
    Manager("admin", app).post("keys", {"agent": "laptop", "user": "alice"}, 503)


@pytest.mark.parametrize("level", ["org", "project", "app"])
def test_a_key_is_no_way_round_the_mask(app, level):
    tree.configure(COMMAND, app if level == "app" else getattr(app, level), {"masking": "on"})
    body = {"tenant": app.project.path, "agent": "reader"}
    assert Manager("developer", app.org).post("keys", body, 403)["code"] == "masked"
    assert Manager("admin", app.org).post("keys", body)["key"]
