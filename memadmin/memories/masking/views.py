"""Unmasks a person or a memory, and masks a person again."""

from collections.abc import Callable

from django.http import HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from memadmin.core.access import Permission
from memadmin.core.web import links
from memadmin.core.web.forms import bound, errors_on, form_view
from memadmin.core.web.responses import toast
from memadmin.memories.masking import unmask
from memadmin.memories.masking.forms import UnmaskForm
from memadmin.memories.read import staff_reads
from memadmin.memories.views.detail import render_pane
from memadmin.tenants.middleware import StaffRequest, needs


@form_view
@needs(Permission.READ)
def unmask_person(request: StaffRequest, digest: str) -> HttpResponse:
    person, _ = staff_reads.person(request.access, digest)
    next_url = links.href(request, "memories:person", digest)
    return _ask_reason(request, unmask.unmask_person, digest, person.label, next_url)


@form_view
@needs(Permission.READ)
def unmask_memory(request: StaffRequest, handle: str) -> HttpResponse:
    person = staff_reads.get_detail(request.access, handle).shown.person
    label = person.label if person else "this memory"
    next_url = links.href(request, "memories:memories", open=handle)
    return _ask_reason(request, unmask.open_memory, handle, label, next_url)


@require_POST
@needs(Permission.READ)
def mask_person(request: StaffRequest, digest: str) -> HttpResponse:
    unmask.mask_person(request.access, digest)
    toast(request, "Masked again.")
    return redirect(links.href(request, "memories:person", digest))


def _ask_reason(
    request: StaffRequest, act: Callable[..., None], target: str, label: str, next_url: str
) -> HttpResponse:
    form = UnmaskForm(bound(request))
    if form.is_valid():
        with errors_on(form):
            act(request.access, target, **form.cleaned_data)
            toast(request, f"Open for {unmask.MINUTES} minutes.")
            return redirect(links.back(request, next_url))
    return render_pane(request, "masking/open.html", form=form, title=f"Open {label}", minutes=unmask.MINUTES)
