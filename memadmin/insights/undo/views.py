"""The pages that undo a bad run: whose and when, then the preview, progress and the result."""

from contextlib import suppress
from datetime import datetime, timedelta

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone

from memadmin.core.access import Permission
from memadmin.core.web import links
from memadmin.core.web.forms import form_view, get_post_data, show_errors_on
from memadmin.core.web.pagination import build_pager, get_number_cursor
from memadmin.insights.undo import rollbacks
from memadmin.insights.undo.forms import ConfirmationForm, RunForm
from memadmin.insights.undo.models import UNDOABLE, Rollback
from memadmin.tenants.middleware import StaffRequest, requires_permission


@form_view
@requires_permission(Permission.DELETE)
def choose(request: StaffRequest) -> HttpResponse:
    initial = {"since": timezone.now() - timedelta(days=1)} | request.GET.dict()
    for name in ("since", "until"):  # A link gives a time with its zone, and the form shows it in the viewer's.
        with suppress(ValueError):
            initial[name] = datetime.fromisoformat(request.GET.get(name, ""))
    keys, is_whole = rollbacks.list_offered_keys(request.access, request.POST.get("who") or request.GET.get("who", ""))
    form = RunForm(keys, get_post_data(request), initial=initial)
    if not is_whole:
        form.fields["who"].help_text = "Choose a tenant in the switcher to see all of its agents."
    if form.is_valid():
        with show_errors_on(form):
            rollback = rollbacks.draft_rollback(request.access, request.user, **form.get_selection())
            selection = {name: request.POST.get(name) for name in form.fields}  # To describe it, and to lead back.
            return redirect(links.build_url(request, "undo:rollback", rollback.pk, **selection))
    return render(request, "undo/choose.html", {"form": form, "recent": rollbacks.list_recent(request.user)})


@form_view
@requires_permission(Permission.DELETE)
def rollback(request: StaffRequest, pk: int) -> HttpResponse:
    job = rollbacks.get_rollback(request.full_access, request.user, pk)
    form = ConfirmationForm(get_post_data(request))
    if form.is_valid():
        with show_errors_on(form):
            if job.state == Rollback.State.FAILED:
                rollbacks.retry(request.access, job)
            else:
                rollbacks.confirm_rollback(request.access, job, **form.cleaned_data)
            return redirect(links.get_current_url(request, verdict=None, after=None))
    keys = rollbacks.select_keys(request.access).filter(pk__in=[ref.removeprefix("key:") for ref in job.actors])
    selection = {name: request.GET.get(name) for name in RunForm.base_fields}
    context = {"job": job, "form": form, "keys": keys, "back": links.build_url(request, "undo:undo_run", **selection)}
    if job.state == Rollback.State.FAILED and job.confirmed:
        context["changed"] = rollbacks.count_changed(job)
    if job.state == Rollback.State.DONE:
        counts = rollbacks.count_verdicts(job)
        verdict = next((name for name in counts if name == request.GET.get("verdict")), next(iter(counts)))
        rows, next_cursor = rollbacks.get_page(request.access, job, verdict, get_number_cursor(request))
        undoable = {name: count for name, count in counts.items() if name in UNDOABLE}
        left = {name: count for name, count in counts.items() if name not in UNDOABLE}
        context |= {"undoable": undoable, "left": left, "total": sum(undoable.values())}
        context["doubtful"] = job.entries.filter(doubtful=True).count()
        context["unconfirmed"] = rollbacks.count_unconfirmed(job)
        context |= {"verdict": verdict, "rows": rows, "pager": build_pager(request, next_cursor)}
    return render(request, "undo/rollback.html", context)
