"""Adds the people whom memories name to the directory, with the names and addresses in the memories' metadata."""

from typing import Any

from django.db import transaction

from memadmin.backends.memory import Memory
from memadmin.core import limits
from memadmin.people import directory, legal_holds
from memadmin.people.models import Marker, Person
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import Reach


def notice(reach: Reach, memories: list[Memory], *, just_written: bool = False) -> list[Person]:
    """List the memories' subjects, with the details in their metadata. Returns those whose details changed.

    Unless this transaction has `just_written` the memories, an erasure may have run since they were read.
    """
    if just_written:
        return _save_changes(*_find_changes(reach, memories))
    if not any(_find_changes(reach, memories)):  # Most pages show nothing new, and need not wait for the write lock.
        return []
    with transaction.atomic():
        return _save_changes(*_find_changes(reach, _drop_erased(reach, memories)))


def _drop_erased(reach: Reach, memories: list[Memory]) -> list[Memory]:
    """Leave out the memories that an erasure, of their person or of their tenant, has removed or will remove."""
    homes = [reach.home(memory.project_id, memory.app_id) for memory in memories]
    lineages = {tenant.pk for home in set(homes) for tenant in home.lineage}
    closed = set(Tenant.objects.filter(pk__in=lineages, closed_at__isnull=False).values_list("pk", flat=True))
    erased = Marker.objects.filter(digest__in=set(map(directory.digest_of, memories)) - {None}, erased_at__isnull=False)
    markers: dict[str | None, Marker] = {marker.digest: marker for marker in erased}
    kept = []
    for memory, home in zip(memories, homes, strict=True):
        marker = markers.get(directory.digest_of(memory))
        is_erased = marker and marker.erased_at and (marker.erasing or memory.dated < marker.erased_at)
        if not is_erased and closed.isdisjoint(tenant.pk for tenant in home.lineage):
            kept.append(memory)
    return kept


def _find_changes(reach: Reach, memories: list[Memory]) -> tuple[list[Person], list[Person], list[Person]]:
    """Return, unsaved, the people who are new, those whose row differs, and those whose name or address does."""
    known, new, touched, changed = directory.people_of(memories), [], {}, {}
    for memory in memories:
        if not memory.subject:
            continue
        if (digest := directory.digest_of(memory) or "") not in known:
            new.append(known.setdefault(digest, directory.draft(memory.project_id, memory.app_id, memory.subject)))
        person, home = known[digest], reach.home(memory.project_id, memory.app_id)
        for attribute, policy in (("found_name", "name_key"), ("found_email", "email_key")):
            found, since = _clean_detail(memory.metadata.get(home.policy(policy))), getattr(person, f"{attribute}_at")
            if not found or (since and memory.created_at < since):
                continue
            if getattr(person, attribute) not in ("", found) and person.pk and legal_holds.on([person]):
                continue
            if found != getattr(person, attribute):
                changed[digest] = person
            elif since == memory.created_at:
                continue
            setattr(person, attribute, found)
            setattr(person, f"{attribute}_at", memory.created_at)
            touched[digest] = person
        person.refold()
    return new, list(touched.values()), list(changed.values())


def _save_changes(new: list[Person], touched: list[Person], changed: list[Person]) -> list[Person]:
    if touched or new:
        Person.objects.bulk_update([person for person in touched if person.pk], Person.DETAILS)
        directory.insert_people(new)
    return changed


def _clean_detail(value: Any) -> str:
    return value.strip() if isinstance(value, str) and len(value) <= limits.ID_LENGTH else ""
