"""Counts whose data each key was given, by day. `activity` gathers the counts, so a search costs no write."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import date, datetime
from typing import NamedTuple

from django.db.models import F

from memadmin.agents.models import DailyRead
from memadmin.backends.memory import Memory
from memadmin.core import limits
from memadmin.core.db.chunks import chunks
from memadmin.people.models import Person, person_digest
from memadmin.tenants.suspension import DeletedApps


class SeenPerson(NamedTuple):
    project_id: int
    app_id: str
    person: str  # Their digest.


def identify_person(project_id: int, app_id: str | None, user_id: str) -> SeenPerson:
    return SeenPerson(project_id, app_id or "", person_digest(project_id, app_id, user_id))


def identify_subjects(memories: Iterable[Memory]) -> set[SeenPerson]:
    owners = {(memory.project_id, memory.app_id, memory.subject) for memory in memories if memory.subject}
    return {identify_person(*owner) for owner in owners}


def exclude_deleted_apps(calls: Counter[frozenset[SeenPerson]], *, since: datetime) -> Counter[frozenset[SeenPerson]]:
    """Leave out the people of apps that have been deleted since, or the next app with that id would show the reads."""
    deletions = DeletedApps()
    kept = Counter[frozenset[SeenPerson]]()
    for people, count in calls.items():
        remaining = (seen for seen in people if not deletions.includes_record(seen.project_id, seen.app_id, since))
        kept[frozenset(remaining)] += count
    return kept


def add_daily_reads(key_id: int, day: date, calls: Counter[frozenset[SeenPerson]]) -> None:
    """Add to a day's counts. Other processes use the same rows, so each is created if missing, and then increased."""
    everyone = sorted({seen for people in calls for seen in people})
    rows = (DailyRead(key_id=key_id, day=day, **seen._asdict()) for seen in everyone)
    DailyRead.objects.bulk_create(rows, batch_size=limits.CHUNK, ignore_conflicts=True)
    aliases = Person.objects.exclude(alias_of=None).values_list("digest", "alias_of__digest")
    batches = chunks(seen.person for seen in everyone)
    mains = {alias: main for batch in batches for alias, main in aliases.filter(digest__in=batch)}
    counts = Counter[str]()
    for people, count in calls.items():
        # A call that gave several ids of one person counts once, under one of them.
        once = {mains.get(seen.person, seen.person): seen.person for seen in people}
        counts.update(dict.fromkeys(once.values(), count))
    by_count = defaultdict(list)
    for digest, count in counts.items():
        by_count[count].append(digest)
    for count, digests in by_count.items():
        for chunk in chunks(digests):
            DailyRead.objects.filter(key=key_id, day=day, person__in=chunk).update(count=F("count") + count)
