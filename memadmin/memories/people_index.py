"""Keeps the list of people in step with the memories."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from functools import partial
from itertools import chain

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, prefetch_related_objects
from django.utils import timezone

from memadmin.backends import local_tables
from memadmin.backends.contract import Backend
from memadmin.backends.filters import EVERYTHING, Field, Filter, all_of, any_of, equals, equals_or_absent, present
from memadmin.backends.memory import Memory
from memadmin.core import limits
from memadmin.core.access import SYSTEM, Access
from memadmin.core.db.chunks import chunks
from memadmin.core.db.contention import delete_unlocked
from memadmin.core.db.locking import locked
from memadmin.core.errors import Problem
from memadmin.core.jobs import job_handler
from memadmin.memories import audit_events
from memadmin.memories.hooks import READER_FACTORIES, ListingReader
from memadmin.memories.models import PeopleScan, Redaction, Revision
from memadmin.memories.stores import Stores
from memadmin.memories.write.app_chunks import chunk_by_app
from memadmin.people import data_registry, directory, discovery, legal_holds
from memadmin.people.models import Person, Suppression
from memadmin.tenants import connections, tree
from memadmin.tenants.models import Tenant
from memadmin.trail.actions import Action

FEW_PEOPLE = 10

_NO_OWN_DATA = Q(~Exists(Revision.objects.filter(person=OuterRef("digest"))), typed_name="", typed_email="")
_NOTHING_LEFT = Q(
    _NO_OWN_DATA,
    ~Exists(Person.objects.filter(alias_of=OuterRef("pk")).exclude(_NO_OWN_DATA, spelling_of__isnull=False)),
    alias_of__isnull=True,
)


def configure_tenant(access: Access, tenant: Tenant, values: Mapping[str, object]) -> PeopleScan | None:
    """Change a tenant's settings. A new metadata key starts a scan, so that it applies to what is stored too."""
    with locked(tenant.lock_path):
        if not {"name_key", "email_key"} & set(tree.configure(access, tenant, values)):
            return None
        job = PeopleScan.objects.create(tenant=tenant)
        job.start()
        return job


def rescan(project: Tenant) -> None:
    """Read a remote project's people anew, unless that is under way. Two calls at once may both start a scan."""
    with locked():
        scans = PeopleScan.objects.filter(tenant=project)
        if not scans.filter(state=PeopleScan.State.RUNNING).exists():
            delete_unlocked(scans.exclude(state=PeopleScan.State.RUNNING))
            PeopleScan.objects.create(tenant=project, clears=False).start()


class PeopleReader(ListingReader):
    """Lists the people of agents that call Mem0 directly, whom no write through memadmin has seen."""

    def read(self, memories: list[Memory], read_at: datetime) -> None:
        _index_people(self.stores, [memory for memory in memories if memory.subject], read_at)


class ScanRetrier(ListingReader):
    """Starts a failed scan of the project again, once Mem0 has given a whole listing."""

    def finish(self, *, whole: bool) -> None:
        last = PeopleScan.objects.filter(tenant=self.project).order_by("pk").last()
        if whole and last and last.state == PeopleScan.State.FAILED:
            last.start()


def _restart_scans(project: Tenant) -> None:
    """Take running scans from their workers, which are reading the former backend. They are then queued again."""
    scans = PeopleScan.objects.filter(tenant=project, state=PeopleScan.State.RUNNING)
    scans.update(leased_until=None, attempts=0)


READER_FACTORIES.append(lambda stores, project: [PeopleReader(stores, project)] if project.connection.direct else [])
READER_FACTORIES.append(lambda stores, project: [ScanRetrier(stores, project)])
connections.RESET_HOOKS.append(_restart_scans)


@job_handler(PeopleScan)
def scan_people(job: PeopleScan) -> Iterator[int]:
    """Run a scan. After a kill it starts over, which is safe: the newest memory's details win in any order."""
    stores = Stores(SYSTEM.within(job.tenant.parts))
    position = 0
    if job.clears:
        _clear_found_details(stores)
    unseen = set() if job.clears else set(directory.select_visible_people(stores).values_list("digest", flat=True))
    read_at = timezone.now()
    listings = (backend.walk(present(Field.SUBJECT), with_states=False) for backend in stores.backends)
    for memories in chain.from_iterable(listings):
        _index_people(stores, memories, read_at)
        unseen.difference_update(map(directory.get_subject_digest, memories))
        position += len(memories)
        yield position
        read_at = timezone.now()
    for digests in chunks(sorted(unseen), FEW_PEOPLE):
        yield position  # This comes first, so that a scan that has lost its lease drops nobody.
        _drop_absent(stores, digests, unseen)


def index_newest(stores: Stores) -> None:
    """List the people of the newest memories at Mem0, so that the list need not wait for a scan."""

    def read_newest(backend: Backend) -> list[Memory]:
        return backend.page(EVERYTHING, limit=limits.CHUNK).memories if backend.capabilities.remote else []

    for memories in filter(None, stores.ask_backends(read_newest)):
        discovery.discover_people(stores, memories)


def index_user_id(stores: Stores, text: str) -> None:
    """List the person with this id, who may have reached Mem0 directly since its people were last read."""
    if stores.remotes and " " not in text and not directory.find_exact_matches(stores, text).exists():
        discover_user_id(stores, text)


def discover_user_id(stores: Stores, user_id: str) -> None:
    """Ask each project at Mem0 for this id, even if someone of that name is listed already."""

    def read_one_memory(backend: Backend) -> list[Memory]:
        return backend.page(equals(Field.USER_ID, user_id), limit=1).memories if backend.capabilities.remote else []

    discovery.discover_people(stores, list(chain.from_iterable(stores.ask_backends(read_one_memory))))


def remove_details(stores: Stores, purged: list[Memory]) -> None:
    """Drop the details that these memories gave, and the people of whom nothing is left, unless staff typed theirs."""
    sources = {(directory.get_subject_digest(memory), memory.created_at) for memory in purged}
    at_mem0: dict[Tenant, list[Person]] = defaultdict(list)
    digests = directory.include_spellings({digest for digest, _ in sources if digest})
    unheld = digests - legal_holds.find_held_digests(digests)
    listed = list(Person.objects.filter(digest__in=unheld).annotate(gone=_NOTHING_LEFT))
    prefetch_related_objects([person for person in listed if person.gone], "spellings")
    unlisted = []
    for person in listed:
        nothing_left = person.gone and not any(map(data_registry.must_stay_listed, [person, *person.spellings.all()]))
        gave_details = sources & {(person.digest, person.found_name_at), (person.digest, person.found_email_at)}
        if nothing_left:
            unlisted.append(person.pk)
        elif gave_details:
            person.clear_found()
            person.save(update_fields=Person.DETAILS)
        if (project := stores.projects[person.project_id]).remote:
            if nothing_left or gave_details:
                at_mem0[project].append(person)
        elif gave_details and not nothing_left:
            their_memories = all_of(equals(Field.PROJECT_ID, project.pk), _build_person_filter(person))
            for memories in stores.get_backend(project.pk).walk(their_memories):
                discovery.discover_people(stores, memories)
    if unlisted:
        Person.objects.filter(pk__in=unlisted).delete()
    for project, people in at_mem0.items():  # Mem0 may have more of them, and is not called inside a transaction.
        if len(people) > FEW_PEOPLE:
            rescan(project)
        else:
            transaction.on_commit(partial(_reindex_at_mem0, project, people))


def drop_people_without_data(digests: Iterable[str]) -> None:
    Person.objects.filter(_NOTHING_LEFT, digest__in=digests).delete()


def _drop_absent(stores: Stores, digests: list[str], unseen: set[str]) -> None:
    """Unlist people who have no memory in the backend, as after a change of it, if nothing else is kept of them."""
    for people in chunk_by_app(Person.objects.filter(_NOTHING_LEFT, digest__in=digests)):
        with locked(*stores.list_lock_paths(people)):
            for person in Person.objects.filter(_NOTHING_LEFT, pk__in=[listed.pk for listed in people]):
                spellings = [person, *person.spellings.all()]
                if all(spelling.digest in unseen for spelling in spellings) and not _is_kept(spellings):
                    person.delete()


def _is_kept(spellings: list[Person]) -> bool:
    """Return whether a privacy officer may still need to find this person."""
    subject = data_registry.DataSubject(spellings)
    ids = [spelling.user_id for spelling in spellings]
    if local_tables.has_memories_of(spellings[0].project_id, ids):  # They are unseen while the project is at Mem0.
        return True
    kept = [source.find(subject) for source in data_registry.list_data_sources() if Person not in source.stores]
    kept.append(Suppression.objects.filter(digest__in=subject.digests))
    if any(rows.exists() for rows in kept) or legal_holds.find_holds(spellings):
        return True
    return any(map(data_registry.must_stay_listed, spellings))


def _index_people(stores: Stores, memories: list[Memory], read_at: datetime) -> None:
    """List these memories' people, but skip any memory that was redacted or destroyed after `read_at`."""
    for chunk in chunk_by_app(memories):
        with locked(*stores.list_lock_paths(chunk)):
            changed = discovery.discover_people(stores, _drop_outdated(stores, chunk, read_at))
            if changed:
                audit_events.record(stores, Action.PERSON_UPDATED, (), changed)


def _drop_outdated(stores: Stores, memories: list[Memory], read_at: datetime) -> list[Memory]:
    """Leave out what has been redacted since it was read. A redaction is dated after Mem0 has been changed.

    In the local store it is dated before it commits, so there the redacted memories are read again.
    """
    redactions = Redaction.objects.filter(handle__in=[memory.handle for memory in memories])
    is_local = stores.is_local(memories)
    outdated = set((redactions if is_local else redactions.filter(at__gte=read_at)).values_list("handle", flat=True))
    reread = stores.get_many(outdated) if is_local else []
    return [memory for memory in memories if memory.handle not in outdated] + reread


def _reindex_at_mem0(project: Tenant, people: list[Person]) -> None:
    """Look for these people's other memories at Mem0, without listing the whole project."""
    stores = Stores(SYSTEM.within(project.parts))
    read_at = timezone.now()
    their_memories = any_of(*map(_build_person_filter, people))
    try:
        for memories in stores.get_backend(project.pk).walk(their_memories, with_states=False):
            _index_people(stores, memories, read_at)
    except Problem:
        rescan(project)


def _build_person_filter(person: Person) -> Filter:
    return all_of(equals_or_absent(Field.APP_ID, person.app_id), equals(Field.SUBJECT, person.user_id))


def _clear_found_details(stores: Stores) -> None:
    """Clear the names and addresses that an earlier metadata key found, unless a legal hold keeps them."""
    described = directory.select_visible_people(stores).exclude(found_name="", found_email="")
    for listed in chunk_by_app(described.only("project", "app_id")):
        with locked(*stores.list_lock_paths(listed)):
            people = list(Person.objects.filter(pk__in=[person.pk for person in listed]))
            held = legal_holds.find_holds(people)
            people = [person for person in people if person.digest not in held]
            for person in people:
                person.clear_found()
            Person.objects.bulk_update(people, Person.DETAILS)
            if people:
                audit_events.record(stores, Action.PERSON_UPDATED, (), people)
