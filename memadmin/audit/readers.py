"""Who saw a person's data: staff from the audit log, and agents from their keys' daily counts."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, date

from django.db.models import Count, Sum
from django.db.models.functions import TruncDate

from memadmin.agents.models import DailyRead
from memadmin.agents.usage import activity
from memadmin.audit.log import AuditLog, add_aliases, find_person_refs, get_actor_names, list_hash_scopes
from memadmin.backends.querysets import in_scopes
from memadmin.core.access import Access
from memadmin.memories import audit_events
from memadmin.people import directory
from memadmin.people.models import Suppression, person_digests
from memadmin.tenants.models import Tenant
from memadmin.trail.actions import READS, Action
from memadmin.trail.mentions import match_mentions
from memadmin.trail.models import Event


@dataclass(frozen=True)
class ReaderDay:
    """What one member of staff, or one key, saw in one day."""

    day: date  # In UTC.
    actor: str  # As in the audit log: "staff:3", "key:12" or "command".
    name: str  # An email address, or an agent's name with its key's prefix.
    action: str  # Blank for a key.
    count: int  # Events, or a key's calls.

    @property
    def is_agent(self) -> bool:
        return not self.action

    @property
    def how(self) -> str:
        return str(Action(self.action).label) if self.action else "Read through the API"


@dataclass(frozen=True, repr=False)
class ReaderSubject:
    digest: str
    label: str  # Blank unless the reader may know it.
    home: Tenant
    app_id: str
    erased: bool = False
    listed: bool = True  # If not, only the log and the counts know them now.


def list_readers(access: Access, digests: Collection[str], *, limit: int | None = None) -> list[ReaderDay]:
    """Return who read these people or their aliases, newest day first, in the tenants where `access` may audit."""
    log = AuditLog(access)
    activity.flush()
    everyone = add_aliases(log, digests)
    shown = log.events.filter(match_mentions(everyone), action__in=READS, outcome=Event.Outcome.DONE)
    staff = shown.values_list(TruncDate("at", tzinfo=UTC), "actor", "action").annotate(Count("pk"))
    counted = DailyRead.objects.filter(in_scopes(log.scopes), person__in=everyone)
    keys = counted.values_list("day", "key").annotate(Sum("count")).order_by("-day", "key")
    rows = [
        *staff.order_by(TruncDate("at", tzinfo=UTC).desc(), "actor", "action")[:limit],
        # An id that has since been unlinked may have left its count with the person's other id.
        *((day, f"key:{key}", "", max(count, 1)) for day, key, count in keys[:limit]),
    ]
    rows = sorted(rows, key=lambda row: row[0], reverse=True)[:limit]
    names = get_actor_names(actor for _, actor, _, _ in rows)
    return [ReaderDay(day, actor, names[actor], action, count) for day, actor, action, count in rows]


def look_up_readers(access: Access, text: str, *, limit: int) -> tuple[list[ReaderSubject], list[ReaderDay]]:
    """Find people by an id or a hash, or by a name or address for those who may read. An erased person is found too.

    Readers come only with a single match, so that one person's are never shown as another's.
    """
    log = AuditLog(access)
    digests = find_person_refs(log, text)
    people = directory.select_main_people(log).filter(digest__in=digests)
    labels = {person: person.label for person in log.filter_readable(people)}
    if labels:
        audit_events.record(log, Action.AUDIT_VIEWED, (), labels)
    matches = [
        ReaderSubject(person.digest, labels.get(person, ""), log.home(person.project_id, person.app_id), person.app_id)
        for person in people
    ]
    matches += _find_unlisted_people(log, text, digests)
    return matches, list_readers(access, digests, limit=limit) if len(matches) < 2 else []


def _find_unlisted_people(log: AuditLog, text: str, digests: Collection[str]) -> list[ReaderSubject]:
    """Return those who were erased, and those whose data was read before the last of it was deleted."""
    listed = directory.select_visible_people(log).filter(digest__in=digests)
    gone = set(digests) - set(listed.values_list("digest", flat=True))
    suppressions = Suppression.objects.filter(in_scopes(log.scopes), digest__in=gone, erased_at__isnull=False)
    erased = {row.digest: (row.project_id, row.app_id) for row in suppressions}
    reads = log.events.filter(match_mentions(gone), action__in=READS).values_list("people", flat=True)
    activity.flush()
    counts = DailyRead.objects.filter(in_scopes(log.scopes), person__in=gone)
    read = {digest for people in reads.iterator() for digest in people if digest in gone}
    read.update(counts.values_list("person", flat=True).distinct())
    hash_scopes = list_hash_scopes(log)
    scopes = {digest: (pk, app_id or "") for pk, app_id in hash_scopes for digest in person_digests(pk, app_id, text)}
    found = {digest: scope for digest, scope in scopes.items() if digest in read} | erased
    by_scope = {scope: digest for digest, scope in found.items()}  # The spellings of an id are one person.
    return [
        ReaderSubject(digest, "", log.home(pk, app_id), app_id, erased=digest in erased, listed=False)
        for (pk, app_id), digest in sorted(by_scope.items())
    ]
