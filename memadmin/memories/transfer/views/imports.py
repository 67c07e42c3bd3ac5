"""An import's pages: the upload, then a preview, then progress."""

from typing import Any

from django import forms
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.csrf import csrf_exempt, csrf_protect
from django_htmx.http import HttpResponseClientRefresh

from memadmin.core import limits
from memadmin.core.access import Access, Permission
from memadmin.core.errors import TooLarge
from memadmin.core.web import links
from memadmin.core.web.forms import bound, errors_on, form_view
from memadmin.core.web.responses import toast, wants
from memadmin.memories.transfer import imports, langgraph, uploads
from memadmin.memories.transfer.models import DateOrder, Upload
from memadmin.tenants.forms import TenantField, offer_tenants
from memadmin.tenants.middleware import StaffRequest, needs


class UploadForm(forms.Form):
    file = forms.FileField(
        help_text=f"CSV, JSON or JSON Lines in UTF-8, .xlsx, or OpenMemory's .zip, up to {uploads.LIMIT}.",
        widget=forms.FileInput({"data-max-bytes": limits.UPLOAD_BYTES, "data-too-large": uploads.OVER_THE_LIMIT}),
    )
    tenant = TenantField(label="Import into")

    def __init__(self, access: Access, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        offer_tenants(self, access, Permission.IMPORT)


class NamespacesForm(forms.Form):
    patterns = forms.CharField(
        label="Namespace patterns",
        required=False,
        help_text="One on each line. Check the people in the preview before you import.",
        widget=forms.Textarea({"rows": 3, "placeholder": f"memories.{langgraph.PERSON}", "spellcheck": "false"}),
    )


@csrf_exempt
@form_view
@needs(Permission.IMPORT)
def new(request: StaffRequest) -> HttpResponse:
    """The CSRF check reads the whole body, so here it waits until the size is known to be within the limit."""
    if int(request.META.get("CONTENT_LENGTH") or 0) > limits.UPLOAD_BYTES + 64 * limits.KIB:
        raise TooLarge(uploads.OVER_THE_LIMIT)
    return _new(request)


@csrf_protect
def _new(request: StaffRequest) -> HttpResponse:
    form = UploadForm(request.access, bound(request), request.FILES or None)
    if form.is_valid():
        with errors_on(form):
            upload = uploads.receive(request.access, request.user, **form.cleaned_data)
            return redirect(links.href(request, "transfer:upload", upload.pk))
    context = {"form": form, "recent": uploads.recent(request.access, request.user)}
    return render(request, "transfer/import.html", context)


@form_view
@needs(Permission.IMPORT)
def upload(request: StaffRequest, pk: int) -> HttpResponse:
    upload = uploads.get_upload(request.access, request.user, pk)
    typed = request.POST if request.POST.get("act") == "namespaces" else None
    form = NamespacesForm(typed, initial={"patterns": "\n".join(upload.namespaces)})
    if form.is_valid():
        with errors_on(form):
            uploads.set_namespaces(request.access, upload, form.cleaned_data["patterns"].splitlines())
    if request.method == "POST" and not form.errors:
        return _act(request, upload)
    context = {"upload": upload, "tally": imports.Tally(**upload.tally)}
    if wants(request, "progress"):
        running = upload.state == Upload.State.RUNNING
        return render(request, "transfer/upload.html#progress", context) if running else HttpResponseClientRefresh()
    if upload.awaits_confirmation:
        context |= {"preview": uploads.preview(request.access, upload), "date_orders": DateOrder.choices}
        return render(request, "transfer/preview.html", context | {"form": form})
    return render(request, "transfer/upload.html", context)


def _act(request: StaffRequest, upload: Upload) -> HttpResponse:
    match request.POST.get("act"):
        case "discard":
            uploads.discard(request.access, upload)
            toast(request, "The file was deleted.")
            return redirect(links.href(request, "transfer:import"))
        case "dates":
            uploads.check_again(request.access, upload, date_order=request.POST.get("date_order", ""))
        case "retry":
            uploads.retry(request.access, upload)
        case "confirm":
            uploads.confirm(request.access, upload, skip_bad="skip_bad" in request.POST)
    return redirect(request.get_full_path())
