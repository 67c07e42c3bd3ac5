"""Adds the people whom memories name to the directory, with the names and addresses in the memories' metadata."""

from itertools import chain

from memadmin.backends.memory import Memory
from memadmin.core import limits
from memadmin.core.db.locking import locked
from memadmin.people import directory, legal_holds
from memadmin.people.models import Person, Suppression, person_digest
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import AccessibleTenants


def discover_people(tenants: AccessibleTenants, memories: list[Memory], *, just_written: bool = False) -> list[Person]:
    """List the memories' subjects, with the details in their metadata. Return those whose details changed.

    Unless this transaction has `just_written` the memories, an erasure may have run since they were read.
    """
    if just_written:
        return _save_changes(*_find_changes(tenants, memories))
    changed = []
    # Most pages show nothing new, and take no lock. One that spans apps must not hold one while it waits for another.
    for path in sorted(tenants.list_lock_paths(chain(*_find_changes(tenants, memories)))):
        in_app = [memory for memory in memories if tenants.get_lock_path(memory.project_id, memory.app_id) == path]
        with locked(path):
            changed += _save_changes(*_find_changes(tenants, _drop_erased(tenants, in_app)))
    return changed


def _drop_erased(tenants: AccessibleTenants, memories: list[Memory]) -> list[Memory]:
    """Leave out the memories that an erasure, of their person or of their tenant, has removed or will remove."""
    homes = [tenants.home(memory.project_id, memory.app_id) for memory in memories]
    lineages = {tenant.pk for home in set(homes) for tenant in home.lineage}
    deleted = set(Tenant.objects.filter(pk__in=lineages, closed_at__isnull=False).values_list("pk", flat=True))
    digests = set(map(directory.get_subject_digest, memories)) - {None}
    erased = Suppression.objects.filter(digest__in=digests, erased_at__isnull=False)
    suppressions: dict[str | None, Suppression] = {row.digest: row for row in erased}
    kept = []
    for memory, home in zip(memories, homes, strict=True):
        row = suppressions.get(directory.get_subject_digest(memory))
        if row and row.erased_at and (row.erasing or memory.earliest_time < row.erased_at):
            continue
        if deleted.isdisjoint(tenant.pk for tenant in home.lineage):
            kept.append(memory)
    return kept


def _find_changes(tenants: AccessibleTenants, memories: list[Memory]) -> tuple[list[Person], ...]:
    """Return, unsaved, the people who are new, those whose row differs, and those whose name or address does."""
    known = directory.find_subjects(memories)
    new = []
    touched = {}
    changed = {}
    for memory in memories:
        if not memory.subject:
            continue
        digest = person_digest(memory.project_id, memory.app_id, memory.subject)
        if digest not in known:
            known[digest] = directory.draft_person(memory.project_id, memory.app_id, memory.subject)
            new.append(known[digest])
        person = known[digest]
        home = tenants.home(memory.project_id, memory.app_id)
        for attribute, policy in (("found_name", "name_key"), ("found_email", "email_key")):
            value = memory.metadata.get(home.policy(policy))
            detail = value.strip() if isinstance(value, str) and len(value) <= limits.ID_LENGTH else ""
            since = getattr(person, f"{attribute}_at")
            if not detail or (since and memory.created_at < since):
                continue
            if getattr(person, attribute) not in ("", detail) and person.pk and legal_holds.find_holds([person]):
                continue
            if detail != getattr(person, attribute):
                changed[digest] = person
            elif since == memory.created_at:
                continue
            setattr(person, attribute, detail)
            setattr(person, f"{attribute}_at", memory.created_at)
            touched[digest] = person
        person.refold()
    return new, list(touched.values()), list(changed.values())


def _save_changes(new: list[Person], touched: list[Person], changed: list[Person]) -> list[Person]:
    if touched or new:
        Person.objects.bulk_update([person for person in touched if person.pk], Person.DETAILS)
        directory.insert_people(new)
    return changed
