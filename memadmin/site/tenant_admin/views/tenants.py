"""The list of tenants, and each one's page. The switcher narrows the list, but not what may be done to one."""

from django.db.models import QuerySet
from django.http import HttpResponse, StreamingHttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST, require_safe
from django_htmx.http import HttpResponseClientRefresh

from memadmin.agents.usage import monthly_usage
from memadmin.backends.contract import Count
from memadmin.core.access import Access, Permission
from memadmin.core.web import links
from memadmin.core.web.forms import form_view, get_post_data, show_errors_on
from memadmin.core.web.pagination import paginate
from memadmin.core.web.responses import is_htmx_target, render_list, show_toast, stream_download
from memadmin.insights.surveys import schedule
from memadmin.insights.surveys.views import render_progress
from memadmin.memories import people_index
from memadmin.memories.views.empty_states import Remedy, pick_remedies, suggest_all_tenants
from memadmin.site.tenant_admin import counts, deletion, partners, sorting, summaries
from memadmin.site.tenant_admin.forms import DeleteTenantForm, TenantForm, TenantSearchForm, TenantSettingsForm
from memadmin.tenants import search, tree
from memadmin.tenants.middleware import StaffRequest, requires_permission
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import AccessibleTenants, list_accessible_tenants, select_accessible_tenants

COLUMNS = {
    "name": "Tenant",
    "backend": "Backend",
    "memories": "Memories",
    "people": "People",
    "active": "Last active",
    "errors": "Errors",
    "expiring": "Keys expiring",
    "quota": "Quota used",
}
MONTHS_SHOWN = 12


@require_safe
@requires_permission(Permission.MANAGE)
def listing(request: StaffRequest) -> HttpResponse:
    projects = AccessibleTenants(request.access, Permission.MANAGE).select_projects()
    surveys = schedule.list_running(projects)
    if is_htmx_target(request, "surveys"):
        return render_progress(request, surveys)
    order = request.GET.get("sort", "")
    text = request.GET.get("q", "").strip()
    found = _find_managed(request.access, text)
    pks, pager = paginate(request, sorting.sort_tenants(found, order).values_list("pk", flat=True))
    rows = summaries.list_summaries(request.access, search.load_in_order(pks))
    deleted, has_more_deleted = summaries.list_deleted(request.access, text)
    context = {
        "form": TenantSearchForm(request.GET),
        "rows": rows,
        "total": found.count(),
        "pager": pager,
        "as_tree": not text and order.removeprefix("-") not in COLUMNS,
        "columns": [_describe_column(name, order) for name in COLUMNS],
        "counted_at": summaries.get_oldest_count_time(projects),
        "surveys": surveys,
        "strays": [row for row in rows if row.strays and not row.tenant.deletion_started],
        "deleted": deleted,
        "has_more_deleted": has_more_deleted,
        "may_create": any(len(path) < 3 for path in request.full_access.paths(Permission.MANAGE)),
    }
    if text and not rows:
        everywhere = suggest_all_tenants(request, lambda access: Count(_find_managed(access, text).count()))
        cleared_url = links.get_current_url(request, q=None, after=None)
        clear = Remedy("Clear the search", cleared_url, Count(_find_managed(request.access, "").count()))
        context["remedies"] = pick_remedies(everywhere, [clear])
    return render_list(request, "tenants/list.html", context)


def _find_managed(access: Access, text: str) -> QuerySet[Tenant]:
    return search.search_tenants(select_accessible_tenants(access, Permission.MANAGE), text)


@require_POST
@requires_permission(Permission.MANAGE)
def recount(request: StaffRequest) -> HttpResponse:
    counts.request_recount(request.access)
    projects = AccessibleTenants(request.access, Permission.MANAGE).select_projects()
    if not schedule.list_running(projects):  # Those show their progress.
        show_toast(request, "Counting again. Reload in a few seconds.")
    return redirect(links.build_url(request, "tenant_admin:tenants"))


@require_safe
@requires_permission(Permission.MANAGE)
def usage_csv(request: StaffRequest) -> StreamingHttpResponse:
    lines = summaries.build_usage_csv(request.access)
    return stream_download(f"usage-{timezone.localdate()}.csv", "text/csv; charset=utf-8", lines)


@form_view
@requires_permission(Permission.MANAGE)
def new(request: StaffRequest) -> HttpResponse:
    form = TenantForm(request.full_access, get_post_data(request), initial={"parent": request.GET.get("at")})
    if form.is_valid():
        with show_errors_on(form):
            tenant = partners.create_tenant(request.full_access, **form.cleaned_data)
            show_toast(request, f"Created the {tenant.level}.")
            return redirect(links.build_url(request, "tenant_admin:tenant", tenant.pk, at=None))
    return render(request, "tenants/new.html", {"form": form})


@form_view
@requires_permission(Permission.MANAGE)
def detail(request: StaffRequest, pk: int) -> HttpResponse:
    access = request.full_access
    tenant = tree.get_managed_tenant(access, pk, deleted=True)
    if tenant.deletion_started:
        return _render_deletion(request, tenant)
    form = TenantSettingsForm(access, tenant, get_post_data(request))
    if form.is_valid():
        with show_errors_on(form):
            people_index.configure_tenant(access, tree.get_managed_tenant(access, pk), form.values)
            show_toast(request, "Saved.")
            return redirect(links.get_current_url(request))
    within = access.within(tenant.parts)
    context = {
        "tenant": tenant,
        "form": form,
        "row": summaries.get_summary(access, tenant),
        "months": [month for month in monthly_usage.list_by_month(within) if month.tenant == tenant][:MONTHS_SHOWN],
        "limits": tree.LIMITS,
        "oversees": tree.manages_parent(access, tenant),
        "suspended_above": next((above for above in tenant.lineage[:-1] if above.suspended_at), None),
    }
    return render(request, "tenants/detail.html", context)


@require_POST
@requires_permission(Permission.MANAGE)
def suspend(request: StaffRequest, pk: int) -> HttpResponse:
    tenant = tree.get_managed_tenant(request.full_access, pk)
    suspended = "resume" not in request.GET
    tree.suspend(request.full_access, tenant, suspended=suspended)
    if suspended:
        undo = links.get_current_url(request, resume=1)
        show_toast(request, "Suspended. Its keys and staff are shut out.", undo=undo)
    else:
        show_toast(request, "Resumed.")
    return redirect(links.build_url(request, "tenant_admin:tenant", pk))


@form_view
@requires_permission(Permission.MANAGE)
def delete(request: StaffRequest, pk: int) -> HttpResponse:
    access = request.full_access
    tenant = tree.get_managed_tenant(access, pk)
    page = links.build_url(request, "tenant_admin:tenant", pk, at=None)
    obstacles = list(deletion.list_obstacles(access, tenant))
    form = DeleteTenantForm(tenant, get_post_data(request))
    if tenant.deletion_started:
        if "finish" in request.POST:
            deletion.finish_deletion(access, tenant)
        return redirect(page)
    if form.is_valid() and not obstacles:
        with show_errors_on(form):
            deletion.start_deletion(access, tenant, **form.cleaned_data)
            return redirect(page)
    itself, *below = list_accessible_tenants(access.within(tenant.parts))
    row = summaries.get_summary(access, tenant)
    at_mem0 = any(place.parent and place.remote for place in (itself, *below))
    context = {"tenant": tenant, "form": form, "obstacles": obstacles, "row": row, "below": below, "at_mem0": at_mem0}
    return render(request, "tenants/delete.html", context)


def _render_deletion(request: StaffRequest, tenant: Tenant) -> HttpResponse:
    erasure = deletion.get_erasure(tenant)
    receipt = erasure.receipt if erasure else None
    busy = erasure and not tenant.deleted_at and not erasure.error and (not receipt or receipt.verified)
    context = {"tenant": tenant, "job": erasure, "receipt": receipt, "busy": busy}
    if is_htmx_target(request, "progress"):
        return render(request, "tenants/deletion.html#progress", context) if busy else HttpResponseClientRefresh()
    return render(request, "tenants/deletion.html", context)


def _describe_column(name: str, order: str) -> dict[str, str | bool]:
    is_text = name in sorting.TEXT_COLUMNS
    directions = ("ascending", "descending") if is_text else ("descending", "ascending")
    return {
        "label": COLUMNS[name],
        "number": not is_text,
        "wide": name not in ("name", "memories", "quota"),
        "sorted": {name: directions[0], f"-{name}": directions[1]}.get(order, ""),
        "next": {name: f"-{name}", f"-{name}": ""}.get(order, name),
    }
