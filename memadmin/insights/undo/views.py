"""The pages that undo a bad run: whose and when, then the preview, progress and the result."""

from datetime import timedelta
from itertools import groupby
from typing import Any

from django import forms
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone

from memadmin.agents.models import Key
from memadmin.core import links
from memadmin.core.access import Permission
from memadmin.core.forms import bound, errors_on, form_view
from memadmin.insights.undo import rollbacks
from memadmin.insights.undo.models import UNDOABLE, Rollback
from memadmin.memories.views.forms import ReasonForm
from memadmin.tenants.gate import StaffRequest, needs

_MOMENT = forms.DateTimeInput({"type": "datetime-local", "step": "1"}, format="%Y-%m-%dT%H:%M:%S")


class RunForm(forms.Form):
    who = forms.ChoiceField(label="Agent or key", required=False)
    run = forms.CharField(label="Run's id", required=False, help_text="Only the memories that have this run_id.")
    since = forms.DateTimeField(label="From", widget=_MOMENT)
    until = forms.DateTimeField(label="To", required=False, widget=_MOMENT, help_text="Leave empty for now.")

    def __init__(self, keys: list[Key], *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.keys: dict[str, list[Key]] = {"": []}
        choices: list[Any] = [("", "Any agent")]
        for agent, some in groupby(keys, lambda key: key.agent):
            self.keys[f"agent:{agent.pk}"] = theirs = list(some)
            self.keys |= {key.ref: [key] for key in theirs}
            options = [(key.ref, f"{agent.name}: key {key.prefix}") for key in theirs]
            choices.append((agent.tenant.path, [(f"agent:{agent.pk}", f"{agent.name}: all its keys"), *options]))
        self.fields["who"] = forms.ChoiceField(label=self.fields["who"].label, required=False, choices=choices)
        self.fields["since"].help_text = f"In {timezone.get_current_timezone_name()} time."

    def chosen(self) -> dict[str, Any]:
        data = self.cleaned_data
        now = timezone.now()
        before = min(data["until"] or now, now) + timedelta(seconds=1)  # "To" includes its whole second.
        return {"keys": self.keys[data["who"]], "run_id": data["run"], "since": data["since"], "before": before}


class TicketForm(forms.Form):
    ticket = ReasonForm.base_fields["ticket"]


@form_view
@needs(Permission.DELETE)
def choose(request: StaffRequest) -> HttpResponse:
    initial = {"since": timezone.now() - timedelta(days=1)} | request.GET.dict()
    form = RunForm(rollbacks.suspects(request.access), bound(request), initial=initial)
    if form.is_valid():
        with errors_on(form):
            rollback = rollbacks.draft(request.access, request.user, **form.chosen())
            asked = {name: request.POST.get(name) for name in form.fields}  # To describe it, and to lead back.
            return redirect(links.href(request, "rollback", rollback.pk, **asked))
    return render(request, "undo/choose.html", {"form": form, "recent": rollbacks.recent(request.user)})


@form_view
@needs(Permission.DELETE)
def rollback(request: StaffRequest, pk: int) -> HttpResponse:
    job, form = rollbacks.get_rollback(request.user, pk), TicketForm(bound(request))
    if form.is_valid():
        with errors_on(form):
            if job.state == Rollback.State.FAILED:
                rollbacks.retry(request.access, job)
            else:
                rollbacks.confirm(request.access, job, **form.cleaned_data)
            return redirect(links.here(request, verdict=None, after=None))
    keys = [key for key in rollbacks.suspects(request.access) if key.ref in job.actors]
    asked = {name: request.GET.get(name) for name in RunForm.base_fields}
    context = {"job": job, "form": form, "keys": keys, "back": links.href(request, "undo_run", **asked)}
    if job.state == Rollback.State.DONE:
        counts = rollbacks.tally(job)
        verdict = next((each for each in counts if each == request.GET.get("verdict")), next(iter(counts)))
        rows, onward = rollbacks.page(request.access, job, verdict, after=links.number_cursor(request))
        undoable = {each: count for each, count in counts.items() if each in UNDOABLE}
        left = {each: count for each, count in counts.items() if each not in UNDOABLE}
        context |= {"undoable": undoable, "left": left, "total": sum(undoable.values())}
        context |= {"verdict": verdict, "rows": rows, "pager": links.pager(request, onward)}
    return render(request, "undo/rollback.html", context)
