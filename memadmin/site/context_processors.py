"""What surrounds every page: the brand, the tenant switcher and the sections."""

from dataclasses import dataclass
from typing import Any

from django.conf import settings
from django.urls import reverse
from django.utils.functional import SimpleLazyObject

from memadmin.core.access import Access, Permission
from memadmin.core.web import links
from memadmin.tenants.brands import appearance
from memadmin.tenants.middleware import StaffRequest
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import list_accessible_tenants


@dataclass(frozen=True)
class SectionTab:
    route: str
    label: str
    permission: Permission


@dataclass(frozen=True)
class SidebarSection:
    route: str
    label: str
    icon: str
    permission: Permission
    prefixes: tuple[str, ...]
    tabs: tuple[SectionTab, ...] = ()


SETTINGS_TABS = (
    SectionTab("site:backend", "Backend", Permission.MANAGE),
    SectionTab("extraction:extractor", "Extractor", Permission.MANAGE),
    SectionTab("brands:brand", "Brand", Permission.MANAGE),
    SectionTab("team:staff", "Staff", Permission.MANAGE),
    SectionTab("masking:masking", "Masking", Permission.MANAGE),
    SectionTab("review:review_rules", "Review", Permission.MANAGE),
    SectionTab("explain:trace_policy", "Traces", Permission.MANAGE),
    SectionTab("transfer:import", "Import", Permission.IMPORT),
    SectionTab("transfer:new_copy", "Copy", Permission.IMPORT),
)

PRIVACY_TABS = (
    SectionTab("requests:requests", "Requests", Permission.PRIVACY),
    SectionTab("holds:holds", "Holds", Permission.PRIVACY),
    SectionTab("retention:retention", "Retention", Permission.PRIVACY),
    SectionTab("erasure:receipts", "Receipts", Permission.AUDIT),
    SectionTab("evidence:evidence", "Evidence", Permission.AUDIT),
    SectionTab("audit:access_review", "Access review", Permission.AUDIT),
)

SECTIONS = (
    SidebarSection("memories:memories", "Memories", "brain", Permission.READ, ("/memories/", "/bulk/")),
    SidebarSection("memories:people", "People", "users", Permission.READ, ("/people/",)),
    SidebarSection("review:review", "Review", "list-checks", Permission.READ, ("/review/",)),
    SidebarSection("explain:traces", "Traces", "route", Permission.READ, ("/traces/",)),
    SidebarSection("overview:overview", "Overview", "chart-column", Permission.READ, ("/overview/",)),
    SidebarSection("memories:trash", "Trash", "trash-2", Permission.READ, ("/trash/",)),
    SidebarSection("privacy:privacy", "Privacy", "shield-check", Permission.AUDIT, ("/privacy/",), PRIVACY_TABS),
    SidebarSection("audit:audit", "Audit log", "scroll-text", Permission.AUDIT, ("/audit/",)),
    SidebarSection("agents:agents", "Agents", "bot", Permission.MANAGE, ("/agents/", "/connect/", "/projects/")),
    SidebarSection("tenant_admin:tenants", "Tenants", "building-2", Permission.MANAGE, ("/tenants/",)),
    SidebarSection("site:backend", "Settings", "settings", Permission.MANAGE, ("/settings/",), SETTINGS_TABS),
)


def list_sections(access: Access) -> list[SidebarSection]:
    return [section for section in SECTIONS if access.allows(section.permission)]


def page_layout(request: StaffRequest) -> dict[str, Any]:
    """Return the layout's context. Fragments and error pages use little of it, so what needs a query is lazy."""
    context: dict[str, Any] = {
        "demo": settings.DEMO,
        "brand": SimpleLazyObject(lambda: appearance.get_request_brand(request)),
    }
    access = getattr(request, "access", None)
    if not access:
        return context
    offered = list_sections(access)
    current = next((section for section in offered if request.path.startswith(section.prefixes)), None)
    return context | {
        "may": {permission.value: access.allows(permission) for permission in Permission},
        "sections": offered,
        "section": current,
        "tabs": [
            {"label": tab.label, "route": tab.route, "current": request.path.startswith(reverse(tab.route))}
            for tab in (current.tabs if current else ())
            if access.allows(tab.permission)
        ],
        "switcher": SimpleLazyObject(lambda: _build_switcher(request, current)),
    }


def _build_switcher(request: StaffRequest, section: SidebarSection | None) -> list[dict[str, Any]]:
    """Return the tenants as a tree. A link stays in the section, if the viewer may see that section there."""
    access = request.full_access

    def build_url(tenant: Tenant | None) -> str:
        stays = section and access.within(tenant.parts if tenant else ()).allows(section.permission)
        return links.build_url(request, section.route if section and stays else "site:home", at=tenant and tenant.path)

    tenants = list_accessible_tenants(access)
    visible = set(tenants)
    depths = {tenant: len(visible.intersection(tenant.lineage)) - 1 for tenant in tenants}
    rows = [{"tenant": tenant, "depth": depth, "url": build_url(tenant)} for tenant, depth in depths.items()]
    paths = set(access.paths())
    return [{"tenant": None, "depth": 0, "url": build_url(None)}, *rows] if len(paths) > 1 or () in paths else rows
