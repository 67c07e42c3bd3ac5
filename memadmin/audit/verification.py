"""Checks the chains a little at a time: new events as they come, and old ones again at a steady pace."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import F, OuterRef, Subquery
from django.db.models.functions import Coalesce
from django.utils import timezone

from memadmin.audit.log import AuditLog
from memadmin.audit.models import ChainCheck
from memadmin.core.access import Access
from memadmin.core.db.locking import locked
from memadmin.tenants.models import Tenant
from memadmin.tenants.querysets import annotate_chain_names
from memadmin.trail import chains
from memadmin.trail.format import GENESIS
from memadmin.trail.models import Chain

AGAIN_AFTER = timedelta(days=1)
REWINDS_A_MINUTE = 10  # However many chains there are. That takes 14,400 through a pass each day.
EVENTS_AT_ONCE = 5_000


@dataclass(frozen=True)
class ChainState:
    chain: str
    tenant: Tenant | None
    length: int
    head: str
    whole: int
    fault: str
    checked_at: datetime | None

    @property
    def unchecked(self) -> int:
        return max(self.length - self.whole, 0)


@dataclass(frozen=True)
class ChainOverview:
    states: list[ChainState]  # Broken ones first.

    @property
    def unchecked(self) -> int:
        return sum(state.unchecked for state in self.states)


def get_overview(access: Access) -> ChainOverview:
    log = AuditLog(access)
    tips = Chain.objects.in_bulk(log.chains)
    checks = ChainCheck.objects.in_bulk(log.chains)
    states = []
    for name, tenant in log.chains.items():
        tip = tips.get(name) or Chain()
        last = checks.get(name) or ChainCheck()
        checked_at = last.checked_at if name in checks else None
        states.append(ChainState(name, tenant, tip.length, tip.head, last.whole, last.fault, checked_at))
    return ChainOverview(sorted(states, key=lambda state: not state.fault))


def restart_verification(access: Access) -> None:
    """Check the reader's chains from their first events. What one request has no time for, the worker does."""
    names = AuditLog(access).chains
    _rewind(names)
    _verify_next_events([name for name in _list_due_chains() if name in names])


def verify_due_chains() -> int:
    """Verify the next events that are due, and return how many."""
    now = timezone.now()
    just_begun = ChainCheck.objects.filter(begun_at__range=(now - timedelta(minutes=1), now)).count()
    oldest = ChainCheck.objects.filter(begun_at__lt=now - AGAIN_AFTER).order_by("begun_at")
    names = list(oldest.values_list("chain", flat=True)[: max(REWINDS_A_MINUTE - just_begun, 0)])
    if names:
        _rewind(names)
    return _verify_next_events(_list_due_chains())


def save_verdict(verdict: chains.ChainVerdict, *, from_the_start: bool = False) -> None:
    fields: dict[str, object] = {"whole": verdict.whole, "head": verdict.head, "checked_at": timezone.now()}
    if verdict.fault or not verdict.partial:
        fields["stopped"] = bool(verdict.fault)
        fields["fault"] = f"Event {verdict.whole + 1} {verdict.fault}." if verdict.fault else ""
    if from_the_start:
        fields["begun_at"] = timezone.now()
    ChainCheck.objects.update_or_create(chain=verdict.chain, defaults=fields)


@locked()
def _rewind(names: Iterable[str]) -> None:
    """Start these chains' passes over. Their rows are locked in one order, so that two callers cannot deadlock."""
    checks = ChainCheck.objects.filter(chain__in=list(names))
    list(checks.order_by("chain").select_for_update().values_list("chain"))
    checks.update(whole=0, head=GENESIS, stopped=False, begun_at=timezone.now())


def _list_due_chains() -> list[str]:
    """Return the chains whose pass has not reached their end, with those that have least to do first.

    One long chain then keeps no other waiting. A chain that should exist and does not is listed too.
    """
    checked = ChainCheck.objects.values("chain")
    to_do = dict(Chain.objects.exclude(name__in=checked).values_list("name", "length"))
    tenants = annotate_chain_names(Tenant.objects.order_by()).exclude(chain_name__in=checked)
    for name in tenants.values_list("chain_name", flat=True):
        to_do.setdefault(name, 0)
    if not checked.filter(chain=chains.INSTALLATION).exists():
        to_do.setdefault(chains.INSTALLATION, 0)
    length = Subquery(Chain.objects.filter(name=OuterRef("chain")).values("length"))
    passes = ChainCheck.objects.filter(stopped=False).annotate(left=Coalesce(length, 0) - F("whole"))
    to_do.update(passes.exclude(left=0, whole__gt=0).values_list("chain", "left"))
    return sorted(to_do, key=to_do.__getitem__)


def _verify_next_events(names: list[str]) -> int:
    done = 0
    for name in names:
        last = ChainCheck.objects.filter(chain=name).first() or ChainCheck()
        verdict = chains.verify_chain(name, after=last.whole, prev=last.head, most=EVENTS_AT_ONCE - done)
        with locked():
            current = ChainCheck.objects.select_for_update().filter(chain=name).first()
            if current is None or current.whole == last.whole:  # Else someone has started it over in the meantime.
                save_verdict(verdict)
        done += max(verdict.whole - last.whole, 0)
        if done >= EVENTS_AT_ONCE:
            break
    return done
