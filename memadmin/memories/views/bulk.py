"""Shows a bulk act's pages: the count first, then progress, then one undo."""

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from memadmin.core.access import Permission
from memadmin.core.web import links
from memadmin.core.web.forms import form_view, get_post_data, show_errors_on
from memadmin.core.web.responses import is_htmx_target, show_toast
from memadmin.memories.filter_forms import MemoryFilters
from memadmin.memories.forms import ReasonForm, TagForm
from memadmin.memories.models import Batch
from memadmin.memories.templatetags.memories import batch_summary
from memadmin.memories.write import bulk
from memadmin.tenants.middleware import StaffRequest, requires_permission


@require_POST
@requires_permission(Permission.WRITE)
def draft(request: StaffRequest) -> HttpResponse:
    """Draft a batch. The list's query string stays with the batch's pages, to describe it and to lead back."""
    filters = MemoryFilters(request).require_valid()
    everything = "all" in request.POST
    selection = filters.build_query() if everything else request.POST.getlist("memory")
    batch = bulk.create_draft(request.access, request.user, request.POST.get("kind", ""), selection)
    return redirect(_build_url(request, "memories:batch", batch.pk, all="1" if everything else None))


@form_view
@requires_permission(Permission.WRITE)
def batch(request: StaffRequest, pk: int) -> HttpResponse:
    batch = bulk.get_batch(request.full_access, request.user, pk)
    context = {"batch": batch, "filters": MemoryFilters(request), "back": _build_url(request, "memories:memories")}
    if batch.state != Batch.State.DRAFT:
        if request.method == "POST":
            bulk.start_batch(request.access, batch)
            return _redirect_by_state(request, batch)
        fragment = "#progress" if is_htmx_target(request, "progress") else ""
        return render(request, f"memories/batch.html{fragment}", context)
    form = (TagForm if batch.kind == Batch.Kind.TAG else ReasonForm)(get_post_data(request))
    if form.is_valid():
        with show_errors_on(form):
            choices = {"reason": form.get_reason()} if isinstance(form, ReasonForm) else form.cleaned_data
            bulk.start_batch(request.access, batch, **choices)
            return _redirect_by_state(request, batch)
    preview = bulk.preview_draft(request.access, batch)
    return render(request, "memories/batch_preview.html", context | {"form": form, "preview": preview})


@require_POST
@requires_permission(Permission.WRITE)
def undo(request: StaffRequest, pk: int) -> HttpResponse:
    return _redirect_by_state(
        request, bulk.undo_batch(request.access, bulk.get_batch(request.full_access, request.user, pk))
    )


def _redirect_by_state(request: StaffRequest, batch: Batch) -> HttpResponse:
    if batch.state != Batch.State.DONE or batch.changed < batch.total:
        return redirect(_build_url(request, "memories:batch", batch.pk))
    undo = "" if batch.undoes_id else links.build_url(request, "memories:undo_batch", batch.pk)
    show_toast(request, f"{batch_summary(batch)}.", undo=undo)
    return redirect(links.get_back_url(request, _build_url(request, "memories:memories")))


def _build_url(request: StaffRequest, route: str, *args: int, **changes: str | None) -> str:
    kept = {name: value for name, value in request.GET.items() if name in MemoryFilters.base_fields}
    return links.build_url(request, route, *args, **kept, **changes)
