"""The list of receipts, and each one as a page to print and as signed JSON."""

import uuid

from django.http import HttpResponse, JsonResponse
from django.shortcuts import render
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_safe

from memadmin.backends.querysets import count_up_to
from memadmin.core import signatures
from memadmin.core.access import Permission
from memadmin.core.web.pagination import paginate
from memadmin.memories.views.empty_states import pick_remedies, suggest_all_tenants
from memadmin.privacy.erasure import receipts
from memadmin.tenants.middleware import StaffRequest, requires_permission


@require_safe
@requires_permission(Permission.AUDIT)
def listing(request: StaffRequest) -> HttpResponse:
    rows, pager = paginate(request, receipts.get_visible(request.access))
    everywhere = suggest_all_tenants(request, lambda access: count_up_to(receipts.get_visible(access)))
    remedies = [] if rows else pick_remedies(everywhere)
    return render(request, "privacy/receipts.html", {"rows": rows, "pager": pager, "remedies": remedies})


@require_safe
@requires_permission(Permission.AUDIT)
def receipt(request: StaffRequest, pk: uuid.UUID) -> HttpResponse:
    found = receipts.get_receipt(request.access, pk)
    key = signatures.get_fingerprint(found.document["public_key"])
    context = {"receipt": found, "latest": found.erasure.receipt, "signed": found.document, "key": key}
    return render(request, "privacy/receipt.html", context)


@require_safe
@requires_permission(Permission.AUDIT)
def download(request: StaffRequest, pk: uuid.UUID) -> HttpResponse:
    document = receipts.get_receipt(request.access, pk).document
    headers = {"Content-Disposition": content_disposition_header(True, f"receipt-{pk}.json")}
    return JsonResponse(document, json_dumps_params={"indent": 2}, headers=headers)
