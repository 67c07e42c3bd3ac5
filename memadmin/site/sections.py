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
    SectionTab("portal:portal_settings", "Portal", Permission.MANAGE),
    SectionTab("team:staff", "Staff", Permission.MANAGE),
    SectionTab("sso:sso_settings", "Single sign-on", Permission.MANAGE),
    SectionTab("tokens:tokens", "Service tokens", Permission.MANAGE),
    SectionTab("masking:masking", "Masking", Permission.MANAGE),
    SectionTab("review:review_rules", "Review", Permission.MANAGE),
    SectionTab("explain:trace_policy", "Traces", Permission.MANAGE),
)

TRANSFER_TABS = (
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

GROUPS = {
    "Memory": (
        SidebarSection("memories:memories", "Memories", "brain", Permission.READ, ("/memories/", "/bulk/")),
        SidebarSection("memories:people", "People", "users", Permission.READ, ("/people/",)),
        SidebarSection("review:review", "Review", "list-checks", Permission.READ, ("/review/",)),
        SidebarSection("memories:trash", "Trash", "trash-2", Permission.READ, ("/trash/",)),
        SidebarSection("undo:undo_run", "Undo a bad run", "undo-2", Permission.DELETE, ("/undo/",)),
        SidebarSection(
            "transfer:import",
            "Import and copy",
            "upload",
            Permission.IMPORT,
            ("/import/", "/copy/"),
            TRANSFER_TABS,
        ),
    ),
    "Running": (
        SidebarSection("overview:overview", "Overview", "chart-column", Permission.READ, ("/overview/",)),
        SidebarSection("agents:agents", "Agents", "bot", Permission.DEVELOP, ("/agents/", "/connect/", "/projects/")),
        SidebarSection("explain:traces", "Traces", "route", Permission.READ, ("/traces/",)),
        SidebarSection("alerts:alerts", "Alerts", "bell", Permission.MONITOR, ("/alerts/",)),
        SidebarSection("webhooks:webhooks", "Webhooks", "webhook", Permission.SUBSCRIBE, ("/webhooks/",)),
    ),
    "Governance": (
        SidebarSection("privacy:privacy", "Privacy", "shield-check", Permission.AUDIT, ("/privacy/",), PRIVACY_TABS),
        SidebarSection("audit:audit", "Audit log", "scroll-text", Permission.AUDIT, ("/audit/",)),
        SidebarSection("tenant_admin:tenants", "Tenants", "building-2", Permission.MANAGE, ("/tenants/",)),
        SidebarSection("site:backend", "Settings", "settings", Permission.MANAGE, ("/settings/",), SETTINGS_TABS),
    ),
}
SECTIONS = tuple(section for group in GROUPS.values() for section in group)


def list_sections(access: Access) -> list[SidebarSection]:
    return [section for section in SECTIONS if access.allows(section.permission)]


def group_sections(offered: list[SidebarSection]) -> list[tuple[str, list[SidebarSection]]]:
    groups = ((name, [section for section in group if section in offered]) for name, group in GROUPS.items())
    return [(name, sections) for name, sections in groups if sections]


def find_section(offered: list[SidebarSection], path: str) -> SidebarSection | None:
    """Return the section that a path lies in. If one lies within another, that is the inner one."""
    matches = {prefix: section for section in offered for prefix in section.prefixes if path.startswith(prefix)}
    return matches[max(matches, key=len)] if matches else None
