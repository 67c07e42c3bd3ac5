"""Dismisses the notices of how changes at Mem0 ended."""

from django import forms
from django.http import HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from memadmin.core.access import Permission
from memadmin.core.errors import Invalid
from memadmin.core.web import links
from memadmin.memories.remote import notices
from memadmin.tenants.middleware import StaffRequest, needs


class DismissalForm(forms.Form):
    until = forms.DateTimeField()
    notice = forms.IntegerField(required=False, min_value=1)
    person = forms.SlugField(required=False)


@require_POST
@needs(Permission.WRITE)
def dismiss(request: StaffRequest) -> HttpResponse:
    form = DismissalForm(request.POST)
    if not form.is_valid():
        raise Invalid("Reload the page, and dismiss the notice again.")
    notices.dismiss(
        request.access,
        until=form.cleaned_data["until"],
        pk=form.cleaned_data["notice"],
        person=form.cleaned_data["person"],
    )
    return redirect(links.back(request, links.href(request, "memories:memories")))
