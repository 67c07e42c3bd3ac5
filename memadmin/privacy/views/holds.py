"""The legal holds: their list, a new one, and a release."""

from django.db.models import F
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from memadmin.audit.actors import names_of
from memadmin.core import links
from memadmin.core.access import Permission
from memadmin.core.forms import errors_on, form_view
from memadmin.core.pages import toast
from memadmin.people import directory, holds
from memadmin.privacy.desk import cases
from memadmin.privacy.views.forms import HoldForm
from memadmin.privacy.views.paging import paged
from memadmin.tenants.gate import StaffRequest, needs
from memadmin.tenants.reach import Reach
from memadmin.trail.actions import Action


@form_view
@needs(Permission.PRIVACY)
def listing(request: StaffRequest) -> HttpResponse:
    access, form = request.access, HoldForm(request, Permission.PRIVACY)
    if form.is_valid():
        with errors_on(form):
            if form.person:
                holds.place_on_person(access, form.person.digest, reference=form.cleaned_data["reference"])
            else:
                holds.place_on_id(access, **form.cleaned_data)
            toast(request, "The hold stands. Nothing of theirs can be deleted.")
            return redirect(links.back(request, links.href(request, "holds")))
    page = paged(request, holds.visible(access).order_by(F("released_at").desc(nulls_first=True), "-pk"))
    reach, shown = Reach(access, Permission.PRIVACY), page["rows"]
    cases.record_shown(access, Action.PERSON_LISTED, shown)
    people = list(directory.visible(reach).filter(digest__in=[digest for hold in shown for digest in hold.people]))
    names = names_of(actor for hold in shown for actor in (hold.placed_by, hold.released_by) if actor)
    page["rows"] = [
        (
            hold,
            [each for each in people if each.digest in hold.people],
            names[hold.placed_by],
            names.get(hold.released_by),
        )
        for hold in shown
    ]
    return render(request, "privacy/holds.html", page | {"form": form, "bypassed": reach.bypassed})


@require_POST
@needs(Permission.PRIVACY)
def release(request: StaffRequest, pk: int) -> HttpResponse:
    holds.release(request.access, pk)
    toast(request, "Released.")
    return redirect(links.href(request, "holds"))
