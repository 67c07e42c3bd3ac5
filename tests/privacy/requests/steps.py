"""Brings a request to a stage."""

from memadmin.core.access import COMMAND
from memadmin.core.db.locking import EVERYTHING, locked
from memadmin.people import directory, suppression
from memadmin.people.models import Person
from memadmin.privacy.erasure import jobs, receipts
from memadmin.privacy.requests import fulfilment, intake, opt_outs, plans, subjects
from memadmin.privacy.requests.models import PrivacyRequest, get_utc_today
from tests.pages import url


def raised(tenant, kind="erasure", user_id="alice", **fields):
    return intake.raise_request(
        COMMAND, tenant, user_id, kind=kind, **{"law": "gdpr", "received_on": get_utc_today()} | fields
    )


def planned(tenant, kind="erasure", user_id="alice", **fields):
    request = raised(tenant, kind, user_id, **fields)
    intake.verify_identity(COMMAND, request.pk)
    is_known = Person.objects.filter(digest__in=request.people).exists()
    plans.save_plan(COMMAND, request.pk, request.people if is_known else [subjects.NOBODY])
    return fresh(request)


def started(tenant, kind="erasure", user_id="alice", **fields):
    request = planned(tenant, kind, user_id, **fields)
    fulfilment.carry_out(COMMAND, request.pk, seen=plans.compute_fingerprint(request), typed=user_id)
    return fresh(request)


def exported(tenant, user_id="alice"):
    request = started(tenant, "access", user_id)
    request.exports.get().run()
    return request


def receipt_without_clean_up(app):
    """For a test inside a transaction, where no clean-up can run."""
    erasure = jobs.erase_people(
        COMMAND, app, [directory.draft_person(app.project.pk, app.app_id, "gone")], allow_unknown=True
    )
    erasure.run()
    return receipts.issue_receipt(erasure, {"status": "clean"}, None, None)


def fresh(request):
    return PrivacyRequest.objects.get(pk=request.pk)


def act(client, request, name, **data):
    """Press a button on the request's page, and return the refusal, if any."""
    seen = plans.compute_fingerprint(fresh(request))
    response = client.post(url("request", request.pk), {"act": name, "seen": seen} | data, follow=True)
    return response.context["problem"]


def stop_remembering(people, *, stop=True):
    """What a request of that kind ends in, without the request."""
    family = directory.include_aliases(people)
    with locked(EVERYTHING):
        suppression.update_suppressions(family)
    opt_outs.set_stopped(COMMAND, [person.digest for person in family], stop=stop)
