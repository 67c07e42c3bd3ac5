"""Unmasks a person or a memory, and masks a person again."""

from collections.abc import Callable

from django.http import HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from memadmin.core.access import Permission
from memadmin.core.web import links
from memadmin.core.web.forms import form_view, get_post_data, show_errors_on
from memadmin.core.web.responses import show_toast
from memadmin.memories.masking import unmask
from memadmin.memories.masking.forms import UnmaskForm
from memadmin.memories.read import staff_reads
from memadmin.memories.views.detail import render_pane
from memadmin.tenants.middleware import StaffRequest, requires_permission


@form_view
@requires_permission(Permission.READ)
def unmask_person(request: StaffRequest, digest: str) -> HttpResponse:
    person, _ = staff_reads.get_person(request.access, digest)
    next_url = links.build_url(request, "memories:person", digest)
    return _ask_reason(request, unmask.unmask_person, digest, person.label, next_url)


@form_view
@requires_permission(Permission.READ)
def unmask_memory(request: StaffRequest, handle: str) -> HttpResponse:
    person = staff_reads.get_detail(request.access, handle).shown.person
    label = person.label if person else "this memory"
    next_url = links.build_url(request, "memories:memories", open=handle)
    return _ask_reason(request, unmask.unmask_memory, handle, label, next_url)


@require_POST
@requires_permission(Permission.READ)
def mask_person(request: StaffRequest, digest: str) -> HttpResponse:
    unmask.mask_person(request.access, digest)
    show_toast(request, "Masked again.")
    return redirect(links.build_url(request, "memories:person", digest))


def _ask_reason(
    request: StaffRequest, act: Callable[..., None], target: str, label: str, next_url: str
) -> HttpResponse:
    form = UnmaskForm(get_post_data(request), initial={"ticket": links.get_ticket(request)})
    if form.is_valid():
        with show_errors_on(form):
            act(request.access, target, **form.cleaned_data)
            show_toast(request, f"Open for {unmask.MINUTES} minutes.")
            return redirect(links.get_back_url(request, next_url))
    return render_pane(request, "masking/open.html", form=form, title=f"Open {label}", minutes=unmask.MINUTES)
