"""The audit log's page."""

from typing import Any

from django import forms
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from memadmin.audit import log
from memadmin.core import links
from memadmin.core.access import Permission
from memadmin.core.errors import NotFound
from memadmin.core.filtering import FilterForm, choice_filter, day_end, day_filter, day_start, text_filter
from memadmin.core.pages import wants
from memadmin.tenants.gate import StaffRequest, needs
from memadmin.trail.actions import Action
from memadmin.trail.models import Event

_READS = {action for action in Action if action.endswith((".listed", ".searched", ".viewed", ".exported"))}
_CHANGES = {action for action in Action if action.startswith(("memory.", "person."))} - _READS
_KINDS = {"": set(Action), "changes": _CHANGES, "reads": _READS, "access": set(Action) - _READS - _CHANGES}


class AuditFilters(FilterForm):
    kind = forms.ChoiceField(
        required=False, choices=[("", "All"), ("changes", "Changes"), ("reads", "Reads"), ("access", "Access")]
    )
    actor = choice_filter("Actor")
    action = choice_filter("Action", Action.choices)
    outcome = choice_filter("Outcome", Event.Outcome.choices)
    person = text_filter("Person", placeholder="Their id")
    memory = text_filter("Memory", placeholder="Its id")
    since = day_filter("From")
    until = day_filter("To")

    apart = ("kind",)

    def __init__(self, request: StaffRequest) -> None:
        super().__init__(request)
        self.fields["actor"] = choice_filter("Actor", log.actors(request.access))

    def wanted(self) -> log.Wanted:
        data = self.cleaned_data
        return log.Wanted(
            actor=data["actor"],
            outcome=data["outcome"],
            actions=[action for action in _KINDS[data["kind"]] if data["action"] in ("", action)],
            person=data["person"],
            memory=data["memory"],
            since=data["since"] and day_start(data["since"]),
            until=data["until"] and day_end(data["until"]),
        )


@require_safe
@needs(Permission.AUDIT)
def audit(request: StaffRequest) -> HttpResponse:
    context: dict[str, Any] = {}
    if opened := request.GET.get("open"):
        chain, _, seq = opened.rpartition(".")
        if not (seq.isdecimal() and len(seq) < 19):
            raise NotFound("There is no such event here.")
        context["opened"] = log.entry(request.access, chain, int(seq))
    if opened and wants(request, "detail"):
        return render(request, "audit/event.html", context)
    context["form"] = form = AuditFilters(request)
    if form.is_valid():
        page = log.page(request.access, form.wanted(), before=links.number_cursor(request))
        context |= {"entries": page.entries, "gaps": page.gaps, "pager": links.pager(request, page.next_cursor)}
    return render(request, "audit/log.html", context | {"bypassed": log.bypassed(request.access)})
