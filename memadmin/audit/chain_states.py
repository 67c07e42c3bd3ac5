"""What the audit pages say of the reader's chains: their totals, the broken ones, and a page of the rest."""

from collections.abc import Mapping
from dataclasses import dataclass

from django.db.models import F, OuterRef, QuerySet, Subquery, Sum
from django.db.models.functions import Coalesce, Greatest

from memadmin.audit.log import AuditLog
from memadmin.audit.models import ChainCheck
from memadmin.audit.verification import ChainState
from memadmin.core.access import Access, Permission
from memadmin.core.web.pagination import PAGE_SIZE
from memadmin.tenants.models import Tenant, build_chain_name
from memadmin.tenants.permissions import select_accessible_tenants
from memadmin.trail.chains import INSTALLATION
from memadmin.trail.models import Chain


@dataclass(frozen=True)
class ChainTotals:
    whole: int
    unchecked: int
    broken: list[ChainState]


def get_totals(access: Access) -> ChainTotals:
    log = AuditLog(access)
    checks = ChainCheck.objects.filter(log.match_chains("chain"))
    checked = Subquery(ChainCheck.objects.filter(chain=OuterRef("name")).values("whole"))
    unchecked = Sum(Greatest(F("length") - Coalesce(checked, 0), 0), default=0)
    return ChainTotals(
        whole=checks.aggregate(total=Sum("whole", default=0))["total"],
        unchecked=Chain.objects.filter(log.match_chains("name")).aggregate(total=unchecked)["total"],
        broken=_list_broken(log),
    )


def select_tenants(access: Access) -> QuerySet[Tenant]:
    return select_accessible_tenants(access, Permission.AUDIT, deleted=True)


def list_states(access: Access, tenants: list[Tenant], *, first_page: bool) -> list[ChainState]:
    """Return the states of these tenants' chains. A first page begins with the broken ones and those of no tenant."""
    log = AuditLog(access)
    chains: dict[str, Tenant | None] = {}
    if first_page and log.reads_everything:
        orphans = Chain.objects.exclude(name__in=select_tenants(access).values(name_of_chain=build_chain_name()))
        chains = dict.fromkeys([INSTALLATION, *orphans.values_list("name", flat=True)])
    chains |= {tenant.chain: tenant for tenant in tenants}
    states = [*(_list_broken(log) if first_page else []), *_load_states(chains)]
    return list({state.chain: state for state in states}.values())


def _list_broken(log: AuditLog) -> list[ChainState]:
    """Return the first few broken chains. Any others are marked where their tenants are listed."""
    broken = ChainCheck.objects.filter(log.match_chains("chain")).exclude(fault="").order_by("chain")
    return _load_states(log.find_tenants(list(broken.values_list("chain", flat=True)[:PAGE_SIZE])))


def _load_states(chains: Mapping[str, Tenant | None]) -> list[ChainState]:
    tips = Chain.objects.in_bulk(chains)
    checks = ChainCheck.objects.in_bulk(chains)
    states = []
    for name, tenant in chains.items():
        tip = tips.get(name) or Chain()
        last = checks.get(name) or ChainCheck()
        checked_at = last.checked_at if name in checks else None
        states.append(ChainState(name, tenant, tip.length, tip.head, last.whole, last.fault, checked_at))
    return states
