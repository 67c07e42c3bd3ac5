"""The tenant switcher: which tenants it offers, and where each one leads."""

from collections.abc import Iterable
from dataclasses import dataclass

from memadmin.core.access import path_contains
from memadmin.core.web import links
from memadmin.site.sections import SidebarSection
from memadmin.tenants import search
from memadmin.tenants.middleware import StaffRequest
from memadmin.tenants.models import Tenant, get_parts
from memadmin.tenants.permissions import select_accessible_tenants

SWITCHER_SIZE = 15


@dataclass(frozen=True)
class SwitcherRow:
    tenant: Tenant | None  # None stands for all of the viewer's tenants.
    above: list[Tenant]  # Those that the viewer may see.
    url: str


@dataclass(frozen=True)
class Switcher:
    rows: list[SwitcherRow]
    has_more: bool
    section: SidebarSection | None
    text: str = ""


def build_switcher(request: StaffRequest, section: SidebarSection | None) -> Switcher:
    """Return all of the viewer's tenants if they are few. Of many, return those around the chosen one."""
    access = request.full_access
    tenants = search.list_first(select_accessible_tenants(access), SWITCHER_SIZE + 1)
    has_more = len(tenants) > SWITCHER_SIZE
    tenants = tenants[:SWITCHER_SIZE]
    if has_more and request.tenant:
        org = request.tenant.org
        if any(tenant.org != org for tenant in tenants):
            tenants = search.list_first(select_accessible_tenants(access.within(org.parts)), SWITCHER_SIZE)
        chosen = (tenant for tenant in request.tenant.lineage if _may_see(request, tenant))
        tenants = sorted({*tenants, *chosen}, key=get_parts)
    paths = set(access.paths())
    everything = [None] if len(paths) > 1 or () in paths else []
    return Switcher(build_rows(request, section, [*everything, *tenants]), has_more, section)


def search_switcher(request: StaffRequest, section: SidebarSection | None, text: str) -> Switcher:
    found = search.search_tenants(select_accessible_tenants(request.full_access), text)
    tenants = search.list_first(found, SWITCHER_SIZE + 1)
    return Switcher(build_rows(request, section, tenants[:SWITCHER_SIZE]), len(tenants) > SWITCHER_SIZE, section, text)


def build_rows(
    request: StaffRequest, section: SidebarSection | None, tenants: Iterable[Tenant | None]
) -> list[SwitcherRow]:
    """Return a link to each tenant. It stays in the section, if the viewer may see that section there."""
    rows = []
    for tenant in tenants:
        stays = section and request.full_access.within(get_parts(tenant)).allows(section.permission)
        url = links.build_url(request, section.route if section and stays else "site:home", at=tenant and tenant.path)
        above = [node for node in tenant.lineage[:-1] if _may_see(request, node)] if tenant else []
        rows.append(SwitcherRow(tenant, above, url))
    return rows


def _may_see(request: StaffRequest, tenant: Tenant) -> bool:
    return any(path_contains(path, tenant.parts) for path in request.full_access.paths())
