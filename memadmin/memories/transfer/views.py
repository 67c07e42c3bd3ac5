"""Shows the pages that import, export and copy memories."""

from itertools import chain

from django.http import HttpResponse, StreamingHttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.csrf import csrf_exempt, csrf_protect
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRefresh

from memadmin.core import limits, spreadsheets
from memadmin.core.access import Permission
from memadmin.core.errors import Invalid, TooLarge
from memadmin.core.web import links
from memadmin.core.web.forms import form_view, get_post_data, show_errors_on
from memadmin.core.web.responses import is_htmx_target, show_toast, stream_download
from memadmin.memories.filter_forms import MemoryFilters
from memadmin.memories.models import Copy
from memadmin.memories.transfer import copy_jobs, exports, imports, uploads
from memadmin.memories.transfer.exports import ExportFormat
from memadmin.memories.transfer.forms import CopyForm, NamespacesForm, UploadForm
from memadmin.memories.transfer.models import DateOrder, Upload
from memadmin.tenants.middleware import StaffRequest, requires_permission

RECENT_COPIES = 10
_CONTENT_TYPES = {ExportFormat.JSONL: "application/jsonl", ExportFormat.CSV: "text/csv"}


@csrf_exempt
@form_view
@requires_permission(Permission.IMPORT)
def new_import(request: StaffRequest) -> HttpResponse:
    """Refuse an upload that is over the limit, before the CSRF check reads the whole body."""
    if int(request.META.get("CONTENT_LENGTH") or 0) > limits.UPLOAD_BYTES + 64 * limits.KIB:
        raise TooLarge(uploads.OVER_THE_LIMIT)
    return _receive_upload(request)


@csrf_protect
def _receive_upload(request: StaffRequest) -> HttpResponse:
    form = UploadForm(request.access, get_post_data(request), request.FILES or None)
    if form.is_valid():
        with show_errors_on(form):
            upload = uploads.receive_file(request.access, request.user, **form.cleaned_data)
            return redirect(links.build_url(request, "transfer:upload", upload.pk))
    context = {"form": form, "recent": uploads.list_recent(request.access, request.user)}
    return render(request, "transfer/import.html", context)


@form_view
@requires_permission(Permission.IMPORT)
def upload(request: StaffRequest, pk: int) -> HttpResponse:
    upload = uploads.get_upload(request.access, request.user, pk)
    typed = request.POST if request.POST.get("act") == "namespaces" else None
    form = NamespacesForm(typed, initial={"patterns": "\n".join(upload.namespaces)})
    if form.is_valid():
        with show_errors_on(form):
            uploads.set_namespaces(request.access, upload, form.cleaned_data["patterns"].splitlines())
    if request.method == "POST" and not form.errors:
        return _handle_action(request, upload)
    context = {"upload": upload, "counts": imports.ImportCounts(**upload.tally)}
    if is_htmx_target(request, "progress"):
        running = upload.state == Upload.State.RUNNING
        return render(request, "transfer/upload.html#progress", context) if running else HttpResponseClientRefresh()
    if upload.awaits_confirmation:
        context |= {"preview": uploads.build_preview(request.access, upload), "date_orders": DateOrder.choices}
        return render(request, "transfer/preview.html", context | {"form": form})
    return render(request, "transfer/upload.html", context)


def _handle_action(request: StaffRequest, upload: Upload) -> HttpResponse:
    match request.POST.get("act"):
        case "discard":
            uploads.discard(request.access, upload)
            show_toast(request, "The file was deleted.")
            return redirect(links.build_url(request, "transfer:import"))
        case "dates":
            uploads.check_again(request.access, upload, date_order=request.POST.get("date_order", ""))
        case "retry":
            uploads.retry(request.access, upload)
        case "confirm":
            uploads.confirm(request.access, upload, skip_bad="skip_bad" in request.POST)
    return redirect(request.get_full_path())


@require_POST
@requires_permission(Permission.EXPORT)
def export(request: StaffRequest) -> StreamingHttpResponse:
    """Download what the list's query string shows. It takes a POST, so that no link can export in someone's name."""
    if request.POST.get("format") not in _CONTENT_TYPES:
        raise Invalid("Choose JSON Lines or CSV.")
    format = ExportFormat(request.POST["format"])
    query = MemoryFilters(request).require_valid().build_query()
    lines = exports.format_lines(exports.export_rows(request.access, query), format)
    if format is ExportFormat.CSV:
        lines = chain([spreadsheets.BOM], lines)
    name = f"memories-{timezone.localdate().isoformat()}.{format}"
    return stream_download(name, f"{_CONTENT_TYPES[format]}; charset=utf-8", lines)


@form_view
@requires_permission(Permission.IMPORT)
def new_copy(request: StaffRequest) -> HttpResponse:
    """Start a copy. It spans two tenants, so the switcher only suggests its source."""
    initial = {"source": request.tenant.path if request.tenant else None}
    form = CopyForm(request.full_access, get_post_data(request), initial=initial)
    if form.is_valid():
        with show_errors_on(form):
            dry_run = "real" not in request.POST
            job = copy_jobs.start_copy(request.full_access, request.user, **form.cleaned_data, dry_run=dry_run)
            return redirect(links.build_url(request, "transfer:copy", job.pk))
    recent = Copy.objects.filter(staff=request.user).select_related("source", "target").order_by("-pk")[:RECENT_COPIES]
    return render(request, "transfer/copy_form.html", {"form": form, "recent": recent})


@form_view
@requires_permission(Permission.IMPORT)
def copy(request: StaffRequest, pk: int) -> HttpResponse:
    job = copy_jobs.get_copy(request.full_access, request.user, pk)
    if request.method == "POST":
        job.start()
        return redirect(request.get_full_path())
    template = "transfer/copy.html#progress" if is_htmx_target(request, "progress") else "transfer/copy.html"
    return render(request, template, {"job": job})
