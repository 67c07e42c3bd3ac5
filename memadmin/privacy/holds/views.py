"""The legal holds: their list, a new one, and a release."""

from typing import Any

from django.db.models import F
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from memadmin.audit.log import get_actor_names
from memadmin.core.access import Access, Permission
from memadmin.core.web import links
from memadmin.core.web.forms import form_view, show_errors_on
from memadmin.core.web.pagination import paginate
from memadmin.core.web.responses import show_toast
from memadmin.memories import audit_events
from memadmin.people import directory, legal_holds, lookup
from memadmin.people.models import Person
from memadmin.privacy.erasure import targets
from memadmin.privacy.requests import records
from memadmin.privacy.requests.forms import HoldForm
from memadmin.tenants.middleware import StaffRequest, requires_permission
from memadmin.tenants.permissions import AccessibleTenants
from memadmin.trail.actions import Action


@form_view
@requires_permission(Permission.PRIVACY)
def listing(request: StaffRequest) -> HttpResponse:
    access = request.access
    form = HoldForm(request, Permission.PRIVACY)
    choice: dict[str, Any] = {}
    if form.is_valid():
        with show_errors_on(form):
            data = form.cleaned_data
            fault = "" if form.person else targets.discover_people(access, data["tenant"], data["user_id"])
            try:
                show_toast(request, _place_hold(access, form))
                return redirect(links.get_back_url(request, links.build_url(request, "holds:holds")))
            except lookup.ChoiceNeeded as problem:
                choice = _offer_candidates(access, problem) | {"fault": fault}
    visible = legal_holds.select_visible_holds(access).order_by(F("released_at").desc(nulls_first=True), "-pk")
    shown, pager = paginate(request, visible)
    accessible = AccessibleTenants(access, Permission.PRIVACY)
    records.record_shown(access, Action.PERSON_LISTED, shown)
    digests = [digest for hold in shown for digest in hold.people]
    people = list(directory.select_visible_people(accessible).filter(digest__in=digests))
    names = get_actor_names(actor for hold in shown for actor in (hold.placed_by, hold.released_by) if actor)
    rows = []
    for hold in shown:
        held = [person for person in people if person.digest in hold.people]
        may_release = legal_holds.may_release(access, hold)
        rows.append((hold, held, names[hold.placed_by], names.get(hold.released_by), may_release))
    context = {"rows": rows, "pager": pager, "form": form, "bypassed": accessible.direct_projects}
    return render(request, "privacy/holds.html", choice | context)


@require_POST
@requires_permission(Permission.PRIVACY)
def release(request: StaffRequest, pk: int) -> HttpResponse:
    legal_holds.release_hold(request.access, pk)
    show_toast(request, "Released.")
    return redirect(links.build_url(request, "holds:holds"))


def _place_hold(access: Access, form: HoldForm) -> str:
    """Place the hold, and return what to say about it."""
    data = form.cleaned_data
    reference = data["reference"]
    if form.person:
        legal_holds.place_on_person(access, form.person.digest, reference=reference)
        return _describe_effect([form.person])
    allow_unknown = form.is_confirmed("allow_unknown")
    found, people = legal_holds.place_hold(
        access, data["tenant"], data["user_id"], reference=reference, ticked=form.ticked, allow_unknown=allow_unknown
    )
    if not people:
        return legal_holds.ON_NOBODY
    if set(people) < {*found.matches, *found.same_address} and not form.ticked:
        return f"{_describe_effect(people)} Someone else here has the same email address, and is not covered."
    return _describe_effect(people)


def _describe_effect(people: list[Person]) -> str:
    effect = legal_holds.TOO_LATE if legal_holds.is_being_erased(people) else "Nothing of theirs can be deleted."
    return f"The hold stands. {effect}"


def _offer_candidates(access: Access, problem: lookup.ChoiceNeeded) -> dict[str, Any]:
    accessible = AccessibleTenants(access, Permission.PRIVACY)
    found = problem.candidates
    audit_events.record(accessible, Action.PERSON_LISTED, (), found.everyone)
    offered = [(person, accessible.home(person.project_id, person.app_id)) for person in found.everyone]
    return {"question": str(problem), "found": found, "offered": offered}
