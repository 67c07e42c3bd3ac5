from memadmin.core.access import COMMAND
from memadmin.people.models import Person
from memadmin.privacy.erasure import jobs
from memadmin.privacy.requests import fulfilment, intake, plans
from memadmin.privacy.requests.models import PrivacyRequest
from tests.factories import MemoryFactory, StaffFactory
from tests.privacy.requests.steps import fresh, planned, raised, started


def everything():
    return list(PrivacyRequest.objects.order_by("pk").values())


def erase(app):
    jobs.run_to_receipt(jobs.erase_people(COMMAND, app, list(Person.objects.filter(app_id=app.app_id))))


def test_an_open_request_is_not_dropped_and_a_denied_one_does_not_open_again(history, app):
    MemoryFactory(tenant=app, user_id="zyx.alice")
    earlier = raised(app, "access", "zyx.alice")
    with history.lost():
        intake.deny_request(COMMAND, earlier.pk, reason="withdrawn")
        StaffFactory(role="admin", tenant=app)  # Its owner.
        request = planned(app, "erasure", "zyx.alice", note="Rang from zyx street")
        last = everything()

    assert "privacy requests (2)" in history.apply()
    assert everything() == last
    assert [text for text in ("zyx.alice", "zyx street") if text in history.ledger.read_text()] == []
    fulfilment.carry_out(COMMAND, request.pk, seen=plans.compute_fingerprint(request), typed="zyx.alice")
    assert jobs.run_to_receipt(fresh(request).erasure).verified


def test_a_request_that_was_being_carried_out_closes_with_its_erasure(history, app):
    MemoryFactory(tenant=app)
    with history.lost():
        request = started(app)

    history.apply()
    jobs.run_to_receipt(fresh(request).erasure)

    assert (fresh(request).state, fresh(request).user_id, Person.objects.count()) == ("closed", "", 0)


def test_an_old_ledger_does_not_take_a_request_back(history, app):
    MemoryFactory(tenant=app)
    request = raised(app, "access")
    history.keep_ledger()
    intake.verify_identity(COMMAND, request.pk)

    history.apply()

    assert fresh(request).state == "verified"


def test_an_old_ledger_brings_back_no_words_of_someone_erased_since(history, app, other_app):
    for tenant in (app, other_app):
        MemoryFactory(tenant=tenant)
    before_the_backup = raised(app, "access", note="Hers")
    with history.lost():
        intake.verify_identity(COMMAND, before_the_backup.pk)
        raised(app, "correction", note="Hers too")
        raised(other_app, "correction", note="A namesake's")
    erase(app)

    history.apply()

    assert list(PrivacyRequest.objects.order_by("pk").values_list("state", "user_id", "note")) == [
        ("verified", "", ""),
        ("received", "", ""),
        ("received", "alice", "A namesake's"),
    ]


def test_a_request_that_came_after_its_persons_erasure_keeps_its_words(history, app):
    MemoryFactory(tenant=app)
    with history.lost():
        erase(app)
        MemoryFactory(tenant=app)
        request = raised(app, "correction", note="She came back")

    history.apply()

    assert (fresh(request).user_id, fresh(request).note) == ("alice", "She came back")
