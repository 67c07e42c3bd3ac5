"""The audit log's pages and downloads, and the access review's."""

import json
from itertools import chain
from typing import Any

from django.http import HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST, require_safe

from memadmin.audit import chain_states, exports, log, verification
from memadmin.audit.access_review import format_review_csv, review_access
from memadmin.audit.forms import AuditFilters, ReadersForm
from memadmin.audit.readers import list_readers, look_up_readers
from memadmin.backends.contract import Count
from memadmin.core import signatures, spreadsheets
from memadmin.core.access import Access, Permission
from memadmin.core.errors import Invalid
from memadmin.core.web import links
from memadmin.core.web.forms import form_view
from memadmin.core.web.pagination import PAGE_SIZE, build_pager, get_cursor, get_number_cursor, paginate
from memadmin.core.web.responses import is_htmx_target, stream_download
from memadmin.memories.views.empty_states import pick_remedies, suggest_all_tenants, suggest_remedies
from memadmin.tenants.middleware import StaffRequest, requires_permission
from memadmin.tenants.search import paginate_tenants
from memadmin.trail.sources import find_sources


@require_safe
@requires_permission(Permission.AUDIT)
def audit(request: StaffRequest) -> HttpResponse:
    context: dict[str, Any] = {}
    address = request.GET.get("open")
    if address:
        context["opened"] = opened = log.get_entry(request.access, address)
        context["source"] = find_sources([opened.event]).get(opened.event.pk)
        if is_htmx_target(request, "detail"):
            return render(request, "audit/event.html", context)
    context["form"] = form = AuditFilters(request)
    if form.is_valid():
        page = log.get_page(request.access, form.to_query(), before=get_cursor(request))
        context |= {"entries": page.entries, "gaps": page.gaps, "pager": build_pager(request, page.next_cursor)}
        if not page.entries:
            remedies = suggest_remedies(request, form, lambda access, other: log.count_events(access, other.to_query()))
            context["remedies"] = remedies
    context["bypassed"] = log.list_bypassed_projects(request.access)
    context["overview"] = chain_states.get_totals(request.access)
    return render(request, "audit/log.html", context)


@require_POST
@requires_permission(Permission.AUDIT)
def export(request: StaffRequest) -> StreamingHttpResponse:
    """Download the log. It takes a POST, so that no link can export in someone's name. Only the CSV is filtered."""
    stamp = f"{timezone.now():%Y-%m-%d-%H%M%S}"
    match request.POST.get("format"):
        case "csv":
            rows = exports.export_csv(request.access, AuditFilters(request).require_valid().to_query())
            return stream_download(f"audit-{stamp}.csv", "text/csv; charset=utf-8", chain([spreadsheets.BOM], rows))
        case "jsonl":
            return stream_download(f"audit-{stamp}.jsonl", "application/jsonl", exports.export_jsonl(request.access))
        case "checkpoint":
            document = json.dumps(exports.issue_checkpoint(request.access), indent=2)
            return stream_download(f"checkpoint-{stamp}.json", "application/json", [document, "\n"])
    raise Invalid("Choose CSV, JSON Lines or a checkpoint.")


@form_view
@requires_permission(Permission.AUDIT)
def chains(request: StaffRequest) -> HttpResponse:
    if request.method == "POST":
        verification.restart_verification(request.access)
        return redirect(links.build_url(request, "audit:audit_chains"))
    page = paginate_tenants(request, chain_states.select_tenants(request.access))
    first_page = not (get_cursor(request) or request.GET.get("q"))
    states = chain_states.list_states(request.access, page["tenants"], first_page=first_page)
    fingerprint = signatures.get_fingerprint(signatures.get_public_key())
    return render(request, "audit/chains.html", page | {"states": states, "fingerprint": fingerprint})


@require_safe
@requires_permission(Permission.AUDIT)
def readers(request: StaffRequest) -> HttpResponse:
    form = ReadersForm(request)
    context: dict[str, Any] = {"form": form}
    text = form.cleaned_data["person"] if form.is_valid() else ""
    if text:
        start = get_number_cursor(request) or 0
        matches, reads = look_up_readers(request.access, text, limit=start + PAGE_SIZE + 1)
        page, pager = paginate(request, reads)
        context |= {"asked": True, "matches": matches, "reads": page, "pager": pager}
        if not reads and len(matches) < 2:
            context["remedies"] = pick_remedies(suggest_all_tenants(request, lambda access: _count_reads(access, text)))
    return render(request, "audit/readers.html", context | {"bypassed": log.list_bypassed_projects(request.access)})


@requires_permission(Permission.AUDIT)
@form_view
def access_review(request: StaffRequest) -> HttpResponseBase:
    if request.method == "POST":
        lines = format_review_csv(review_access(request.access))
        return stream_download("access-review.csv", "text/csv; charset=utf-8", lines)
    start = get_number_cursor(request) or 0  # The tables turn their pages together.
    entries = review_access(request.access, slice(start, start + PAGE_SIZE + 1))
    tables = {kind: [entry for entry in entries if entry.kind == kind] for kind in ("staff", "token", "key")}
    has_next = any(len(rows) > PAGE_SIZE for rows in tables.values())
    context: dict[str, Any] = {kind: rows[:PAGE_SIZE] for kind, rows in tables.items()}
    context["pager"] = build_pager(request, str(start + PAGE_SIZE) if has_next else "")
    return render(request, "staff/review.html", context | {"whole": request.access.allows(Permission.AUDIT, ())})


def _count_reads(access: Access, text: str) -> Count:
    found = len(list_readers(access, log.find_person_refs(log.AuditLog(access), text), limit=PAGE_SIZE + 1))
    return Count(min(found, PAGE_SIZE), exact=found <= PAGE_SIZE)
