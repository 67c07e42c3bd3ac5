"""The forms that open a masked person or memory, and mask a person again."""

from collections.abc import Callable

from django import forms
from django.http import HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from memadmin.core import links
from memadmin.core.access import Permission
from memadmin.core.forms import bound, errors_on, form_view
from memadmin.core.pages import toast
from memadmin.memories import viewing
from memadmin.memories.masking import opening
from memadmin.memories.views.acts import pane
from memadmin.tenants.gate import StaffRequest, needs


class OpeningForm(forms.Form):
    reason = forms.ChoiceField(
        choices=[("", "Choose one"), *opening.Purpose.choices], widget=forms.Select({"autofocus": True})
    )
    ticket = forms.CharField(widget=forms.TextInput({"placeholder": "SUP-1042", "autocomplete": "off"}))


@form_view
@needs(Permission.READ)
def open_person(request: StaffRequest, digest: str) -> HttpResponse:
    person, _ = viewing.person(request.access, digest)
    return _ask(request, opening.open_person, digest, person.label, links.href(request, "person", digest))


@form_view
@needs(Permission.READ)
def open_memory(request: StaffRequest, handle: str) -> HttpResponse:
    person = viewing.detail(request.access, handle).shown.person
    label = person.label if person else "this memory"
    return _ask(request, opening.open_memory, handle, label, links.href(request, "memories", open=handle))


@require_POST
@needs(Permission.READ)
def close_person(request: StaffRequest, digest: str) -> HttpResponse:
    opening.close_person(request.access, digest)
    toast(request, "Masked again.")
    return redirect(links.href(request, "person", digest))


def _ask(request: StaffRequest, act: Callable[..., None], what: str, label: str, onward: str) -> HttpResponse:
    form = OpeningForm(bound(request))
    if form.is_valid():
        with errors_on(form):
            act(request.access, what, **form.cleaned_data)
            toast(request, f"Open for {opening.MINUTES} minutes.")
            return redirect(links.back(request, onward))
    return pane(request, "masking/open.html", form=form, title=f"Open {label}", minutes=opening.MINUTES)
