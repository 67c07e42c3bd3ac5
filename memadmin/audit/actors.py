"""Names the actors of the audit log."""

from collections.abc import Iterable
from typing import Any

from django.db import connection
from django.db.models import CharField, OuterRef, Q, QuerySet, Subquery, Value
from django.db.models.functions import Cast, Concat
from django.db.models.lookups import IsNull

from memadmin.agents.models import Key
from memadmin.core.access import ANONYMOUS, COMMAND, SYSTEM
from memadmin.tenants.models import Staff
from memadmin.trail.models import Event

_BUILT_IN = {access.actor.ref: access.actor.label for access in (COMMAND, SYSTEM, ANONYMOUS)}


def get_actor_names(refs: Iterable[str]) -> dict[str, str]:
    """Return a name for each reference. An actor who is no longer known goes by their reference."""
    unique_refs = set(refs)

    def pks(kind: str) -> list[str]:
        return [ref.removeprefix(kind) for ref in unique_refs if ref.startswith(kind)]

    known = _BUILT_IN | _map_names(Staff.objects.filter(pk__in=pks("staff:")), Key.objects.filter(pk__in=pks("key:")))
    return {ref: known.get(ref, ref) for ref in unique_refs}


def find_actors(events: QuerySet[Event], *also: str) -> dict[str, str]:
    """Name the actors of these events. Each known one, and each of `also`, costs one index lookup in any log."""

    def first_by(ref: str | Concat) -> QuerySet[Event, Any]:
        # With `=`, PostgreSQL expects an early match and walks the log. With a range, SQLite does.
        same = Q(actor=ref) if connection.vendor == "sqlite" else Q(actor__gte=ref, actor__lte=ref)
        return events.filter(same).order_by("actor").values("actor")[:1]

    def acted(kind: str) -> IsNull:
        return IsNull(Subquery(first_by(Concat(Value(kind), Cast(OuterRef("pk"), CharField())))), False)

    found = _map_names(Staff.objects.filter(acted("staff:")), Key.objects.filter(acted("key:")))
    others = (ref for ref in {*_BUILT_IN, *also} - set(found) if ref and ref.isprintable())
    return found | {ref: _BUILT_IN.get(ref, ref) for ref in others if first_by(ref)}


def _map_names(staff: QuerySet[Staff], keys: QuerySet[Key]) -> dict[str, str]:
    names = {member.actor.ref: member.email for member in staff}
    return names | {key.ref: f"{key.agent.label} ({key.prefix})" for key in keys.select_related("agent")}
