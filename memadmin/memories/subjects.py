"""Keeps the list of people in step with the memories."""

from collections.abc import Iterator, Mapping

from django.db import transaction
from django.db.models import Exists, OuterRef

from memadmin.backends.filters import Field, all_of, equals, exactly, present
from memadmin.backends.memory import Memory
from memadmin.core import limits
from memadmin.core.access import SYSTEM, Access
from memadmin.memories import events
from memadmin.memories.models import PeopleScan, Revision
from memadmin.memories.stores import Stores
from memadmin.people import directory
from memadmin.people.models import Person
from memadmin.tenants import tree
from memadmin.tenants.models import Tenant
from memadmin.trail.actions import Action


def configure(access: Access, tenant: Tenant, values: Mapping[str, object]) -> PeopleScan | None:
    """Change a tenant's settings. A new metadata key starts a scan, so that it applies to what is stored too."""
    with transaction.atomic():
        if not {"name_key", "email_key"} & set(tree.configure(access, tenant, values)):
            return None
        job = PeopleScan.objects.create(tenant=tenant)
        job.start()
        return job


def scan(job: PeopleScan) -> Iterator[int]:
    stores = Stores(SYSTEM.within(job.tenant.parts))
    if not job.cursor:  # Not the position, which is saved a moment after the first names are.
        _clear_found(stores)
    position = job.position
    for index, backend in enumerate(stores.backends):
        started, _, cursor = job.cursor.partition(" ")
        if index < int(started or 0):
            continue
        cursor, more = cursor if started == str(index) else "", True
        while more:
            page = backend.page(present(Field.SUBJECT), limit=limits.CHUNK, cursor=cursor, oldest_first=True)
            cursor, more = page.cursors[-1] if page.cursors else "", page.more
            with transaction.atomic():
                if changed := directory.notice(stores, page.memories):
                    events.record(stores, Action.PERSON_UPDATED, (), changed)
                job.cursor = f"{index} {cursor}"
                job.save(update_fields=["cursor"])
            position += len(page.memories)
            yield position


def forget(stores: Stores, purged: list[Memory]) -> None:
    """Drop the details that these memories gave, and the people of whom nothing is left, unless staff typed theirs."""
    sources = {(directory.digest_of(memory), memory.created_at) for memory in purged}
    people = Person.objects.filter(digest__in={digest for digest, _ in sources})
    left = Exists(Revision.objects.filter(person=OuterRef("digest")))
    people.filter(typed_name="", typed_email="").exclude(left).delete()
    for person in people:
        if sources & {(person.digest, person.found_name_at), (person.digest, person.found_email_at)}:
            _find_again(stores, person)


def _find_again(stores: Stores, person: Person) -> None:
    person.clear_found()
    person.save(update_fields=Person.DETAILS)
    theirs = all_of(
        equals(Field.PROJECT_ID, person.project_id),
        exactly(Field.APP_ID, person.app_id),
        equals(Field.SUBJECT, person.user_id),
    )
    backend, cursor = stores.backend_of(person.project_id), ""
    while (page := backend.page(theirs, limit=limits.CHUNK, cursor=cursor, oldest_first=True)).memories:
        directory.notice(stores, page.memories)
        cursor = page.cursors[-1]


def _clear_found(stores: Stores) -> None:
    """What an earlier key found is no longer known to be a name or an address."""
    while people := list(directory.visible(stores).exclude(found_name="", found_email="")[: limits.CHUNK]):
        for person in people:
            person.clear_found()
        with transaction.atomic():
            Person.objects.bulk_update(people, Person.DETAILS)
            events.record(stores, Action.PERSON_UPDATED, (), people)
