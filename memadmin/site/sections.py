"""The sections of the sidebar, and their tabs."""

from dataclasses import dataclass

from memadmin.core.access import Access, Permission


@dataclass(frozen=True)
class SectionTab:
    route: str
    label: str
    permission: Permission
    for_operators: bool = False  # It is about the whole installation.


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
    SectionTab("site:search_settings", "Search", Permission.MANAGE, for_operators=True),
    SectionTab("brands:brand", "Brand", Permission.MANAGE),
    SectionTab("team:staff", "Staff", Permission.MANAGE),
    SectionTab("tokens:tokens", "Service tokens", Permission.MANAGE),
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
    SidebarSection("agents:agents", "Agents", "bot", Permission.DEVELOP, ("/agents/", "/connect/", "/projects/")),
    SidebarSection("alerts:alerts", "Alerts", "bell", Permission.MONITOR, ("/alerts/",)),
    SidebarSection("webhooks:webhooks", "Webhooks", "webhook", Permission.SUBSCRIBE, ("/webhooks/",)),
    SidebarSection("tenant_admin:tenants", "Tenants", "building-2", Permission.MANAGE, ("/tenants/",)),
    SidebarSection("site:backend", "Settings", "settings", Permission.MANAGE, ("/settings/",), SETTINGS_TABS),
)


def list_sections(access: Access) -> list[SidebarSection]:
    return [section for section in SECTIONS if access.allows(section.permission)]
