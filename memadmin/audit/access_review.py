"""The access review: who can see what, and when each last did."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from django.db.models import OuterRef, Q, Subquery

from memadmin.agents.models import Key
from memadmin.agents.usage import activity
from memadmin.core import spreadsheets
from memadmin.core.access import Access, Permission
from memadmin.core.db.chunks import chunks
from memadmin.core.times import to_iso
from memadmin.tenants import security_events
from memadmin.tenants.models import Membership, ServiceToken, Tenant
from memadmin.tenants.permissions import select_accessible_tenants
from memadmin.tenants.roles import PERMISSIONS
from memadmin.tenants.team import members
from memadmin.tenants.tokens.service_tokens import select_tokens
from memadmin.trail.actions import READS, Action
from memadmin.trail.chains import INSTALLATION
from memadmin.trail.models import Chain, Event

COLUMNS = ("kind", "who", "role", "tenant", "sees", "two_step", "last_signed_in", "last_looked")
_SEES = {Permission.READ: "memories", Permission.EXPORT: "exports", Permission.AUDIT: "audit log"}


@dataclass(frozen=True)
class AccessReviewEntry:
    kind: str  # "staff", "token" or "key".
    who: str
    role: str
    tenant: Tenant | None
    sees: str
    two_step: bool | None = None
    signed_in: datetime | None = None
    looked: datetime | None = None  # For a token or a key, its last call of any kind.


def review_access(access: Access, window: slice = slice(None)) -> list[AccessReviewEntry]:
    """Return every role, live token and live key in the tenants where `access` may audit, or this `window` of each."""
    memberships = list(members.list_memberships(access, Permission.AUDIT)[window])
    tenants = select_accessible_tenants(access, Permission.AUDIT)
    tenant_roles = [membership for membership in memberships if membership.tenant]
    last_reads = _find_last_reads(tenant_roles)
    entries = []
    for membership in memberships:
        staff, role, tenant = membership.staff, membership.role, membership.tenant
        sees = _describe_reach(role)
        if tenant:
            looked = max((at for lineage, at in last_reads[staff.actor.ref] if tenant in lineage), default=None)
        else:
            looked = _find_last_read_anywhere(staff.actor.ref)
        two_step = bool(staff.encrypted_totp)
        entries.append(AccessReviewEntry("staff", staff.email, role, tenant, sees, two_step, staff.last_login, looked))
    for token in select_tokens(access, Permission.AUDIT).filter(ServiceToken.match_live()).reverse()[window]:
        place = (token.role, token.tenant, _describe_reach(token.role))
        entries.append(AccessReviewEntry("token", token.actor.label, *place, looked=token.last_used_at))
    activity.flush()
    keys = Key.objects.filter(Key.match_live(), agent__tenant__in=tenants)
    for key in keys.select_related("agent__tenant__parent__parent").order_by("agent__tenant__path", "pk")[window]:
        name = f"{key.agent.name} ({key.prefix})"
        sees = "one person's memories" if key.person else "memories"
        entries.append(AccessReviewEntry("key", name, "agent", key.agent.tenant, sees, looked=key.last_used_at))
    security_events.record_event(access, Action.STAFF_REVIEWED, count=len(entries))
    return entries


def format_review_csv(entries: list[AccessReviewEntry]) -> Iterator[str]:
    def cells(entry: AccessReviewEntry) -> list[object]:
        two_step = {True: "on", False: "off", None: ""}[entry.two_step]
        times = (to_iso(at) if at else None for at in (entry.signed_in, entry.looked))
        path = entry.tenant.path if entry.tenant else None
        return [entry.kind, entry.who, entry.role, path, entry.sees, two_step, *times]

    yield spreadsheets.BOM
    yield from spreadsheets.write_csv(COLUMNS, map(cells, entries))


def _describe_reach(role: str) -> str:
    return ", ".join(label for permission, label in _SEES.items() if permission in PERMISSIONS[role])


def _find_last_read_anywhere(actor: str) -> datetime | None:
    reads = Event.objects.filter(actor=actor, action__in=READS, outcome=Event.Outcome.DONE).exclude(chain=INSTALLATION)
    return reads.order_by("-pk").values_list("at", flat=True).first()


def _find_last_reads(roles: list[Membership]) -> dict[str, list[tuple[list[Tenant], datetime]]]:
    """Return each holder's last read on each chain below these roles, with one index lookup for each pair."""
    actors = {role.staff.actor.ref for role in roles}
    held = {role.tenant_id for role in roles}
    below = Q(pk__in=held) | Q(parent__in=held) | Q(parent__parent__in=held)
    lineages = {tenant.chain: tenant.lineage for tenant in Tenant.objects.filter(below, deleted_at=None)}
    reads = Event.objects.filter(chain=OuterRef("name"), action__in=READS, outcome=Event.Outcome.DONE).order_by("-pk")
    last_reads = defaultdict(list)
    for chunk in chunks(sorted(actors)):
        latest = (Subquery(reads.filter(actor=actor).values("at")[:1]) for actor in chunk)
        for chain, *times in Chain.objects.filter(name__in=lineages).values_list("name", *latest):
            for actor, at in zip(chunk, times, strict=True):
                if at:
                    last_reads[actor].append((lineages[chain], at))
    return last_reads
