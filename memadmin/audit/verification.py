"""Checks the chains a little at a time: new events as they come, and all of them again each day."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import QuerySet
from django.utils import timezone

from memadmin.audit.log import AuditLog
from memadmin.audit.models import ChainCheck
from memadmin.core.access import SYSTEM, Access
from memadmin.core.db.locking import locked
from memadmin.tenants.models import Tenant
from memadmin.trail import chains
from memadmin.trail.format import GENESIS
from memadmin.trail.models import Chain

AGAIN_AFTER = timedelta(days=1)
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
    def broken(self) -> list[ChainState]:
        return [state for state in self.states if state.fault]

    @property
    def whole(self) -> int:
        return sum(state.whole for state in self.states)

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
    _rewind(ChainCheck.objects.filter(chain__in=AuditLog(access).chains))
    _verify_next_events(access)


def verify_due_chains() -> int:
    """Verify the next events that are due, and return how many."""
    _rewind(ChainCheck.objects.filter(begun_at__lt=timezone.now() - AGAIN_AFTER))
    return _verify_next_events(SYSTEM)


def save_verdict(verdict: chains.ChainVerdict, *, from_the_start: bool = False) -> None:
    fields: dict[str, object] = {"whole": verdict.whole, "head": verdict.head, "checked_at": timezone.now()}
    if verdict.fault or not verdict.partial:
        fields["stopped"] = bool(verdict.fault)
        fields["fault"] = f"Event {verdict.whole + 1} {verdict.fault}." if verdict.fault else ""
    if from_the_start:
        fields["begun_at"] = timezone.now()
    ChainCheck.objects.update_or_create(chain=verdict.chain, defaults=fields)


def _rewind(checks: QuerySet[ChainCheck]) -> None:
    checks.update(whole=0, head=GENESIS, stopped=False, begun_at=timezone.now())


def _verify_next_events(access: Access) -> int:
    done = 0
    # Those with least to do come first, so that one long chain keeps no other waiting.
    for state in sorted(get_overview(access).states, key=lambda state: state.unchecked):
        if state.whole and state.whole == state.length:
            continue
        last = ChainCheck.objects.filter(chain=state.chain).first() or ChainCheck()
        if last.stopped:
            continue
        verdict = chains.verify_chain(state.chain, after=last.whole, prev=last.head, most=EVENTS_AT_ONCE - done)
        with locked():
            current = ChainCheck.objects.select_for_update().filter(chain=state.chain).first()
            if current is None or current.whole == last.whole:  # Else someone has started it over in the meantime.
                save_verdict(verdict)
        done += max(verdict.whole - last.whole, 0)
        if done >= EVENTS_AT_ONCE:
            break
    return done
