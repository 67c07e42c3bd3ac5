"""Keeps the list of people in step with the memories."""

from collections.abc import Iterator, Mapping

from django.db import transaction

from memadmin.backends.filters import Field, present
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
    if not job.position:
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


def forget_unremembered(purged: list[Memory]) -> None:
    """Drop the people of whom nothing is left, unless staff typed their details."""
    digests = set(map(directory.digest_of, purged))
    left = Revision.objects.filter(person__in=digests).values("person")
    Person.objects.filter(digest__in=digests, typed_name="", typed_email="").exclude(digest__in=left).delete()


def _clear_found(stores: Stores) -> None:
    """What an earlier key found is no longer known to be a name or an address."""
    while people := list(directory.visible(stores).exclude(found_name="", found_email="")[: limits.CHUNK]):
        for person in people:
            person.found_name = person.found_email = ""
            person.refold()
        with transaction.atomic():
            Person.objects.bulk_update(people, Person.DETAILS)
            events.record(stores, Action.PERSON_UPDATED, (), people)
