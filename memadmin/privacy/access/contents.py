"""Gathers all the personal data of some people into one document."""

from collections.abc import Callable, Iterator, Sequence, Sized
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from memadmin.audit.readers import list_readers
from memadmin.backends.memory import Memory
from memadmin.backends.serialization import to_row
from memadmin.core.db.chunks import chunks
from memadmin.core.times import to_iso
from memadmin.memories.models import Revision
from memadmin.memories.read import replacements, search
from memadmin.memories.stores import Stores
from memadmin.people import data_registry, suppression
from memadmin.people.data_registry import DataSource, DataSubject
from memadmin.people.models import Person
from memadmin.trail.actions import Action

KIND = "access_export"
FORMAT_VERSION = 1

NOT_INCLUDED = {
    "others": "Memories of other people that mention you, and memories whose subject is not known.",
    "backups": "Backups, and files exported earlier.",
    "mem0": "Mem0's own history and logs.",
    "mem0_direct": "Reads by agents that call Mem0 directly.",
}


def read_memories(stores: Stores, people: list[Person]) -> Iterator[list[Memory]]:
    """Yield the people's memories in chunks. A store that fails stops this: a part must not pass for the whole."""
    for store in stores.split():
        for part in store.walk(search.build_people_filter(people)):
            yield from chunks(part)


def serialize_memories(stores: Stores, chunk: Sequence[Memory]) -> list[dict[str, Any]]:
    """Return the export's rows, each with how it was stored. A memory that went straight to Mem0 has no origin."""
    revisions = Revision.objects.filter(handle__in=[memory.handle for memory in chunk]).defer("before", "after", "note")
    origins = {
        revision.handle: {"how": revision.get_action_display(), "by": revision.actor_label, "at": to_iso(revision.at)}
        for revision in revisions.filter(action__in=[Action.MEMORY_ADDED, Action.MEMORY_IMPORTED]).order_by("-pk")
    }
    return [
        {"memory_key": memory.handle, "tenant": stores.get_tenant_of(memory).path, "origin": origins.get(memory.handle)}
        | to_row(memory)
        for memory in replacements.update_links(stores, chunk)
    ]


def _serialize_person(stores: Stores, main: Person) -> dict[str, Any]:
    home = stores.home(main.project_id, main.app_id)
    details = {"user_id": main.user_id, "name": main.name, "not_remembered": suppression.is_stopped(main)}
    return details | {"tenant": home.path, "product": home.brand["product_name"]}


def read_other_data(people: Sequence[Person]) -> Iterator[tuple[DataSource, Iterator[list[dict[str, Any]]]]]:
    """Yield each data source, and its rows in chunks."""
    subject = DataSubject(people)
    for source in data_registry.list_data_sources():
        export = source.get_exporter(subject)
        if export:
            yield source, _export_in_chunks(source.find(subject), export)


def build_document(
    stores: Stores, reference: str, people: list[Person], memories: Sized, others: Sized
) -> dict[str, Any]:
    remotes = [stores.projects[member.project_id].remote for member in people]
    applies = {"mem0": any(remotes), "mem0_direct": any(remote and remote.direct for remote in remotes)}
    return {
        "kind": KIND,
        "v": FORMAT_VERSION,
        "reference": reference,
        "made_at": to_iso(timezone.now()),
        "people": [_serialize_person(stores, main) for main in people if main.alias_of not in people],
        "memories": memories,
        "other_data": others,
        "readers": [
            {"day": str(row.day), "who": row.name, "agent": row.is_agent, "how": row.how, "times": row.count}
            for row in list_readers(stores.access, DataSubject(people).digests)
        ],
        "not_included": [description for code, description in NOT_INCLUDED.items() if applies.get(code, True)],
    }


def _export_in_chunks(rows: QuerySet[Any], export: Callable[[Any], dict[str, Any]]) -> Iterator[list[dict[str, Any]]]:
    """Yield rows by their keys: the job writes between chunks, and SQLite refuses that while a cursor is open."""
    for keys in chunks(list(rows.order_by("pk").values_list("pk", flat=True))):
        exported = map(export, rows.model._default_manager.filter(pk__in=keys).order_by("pk"))
        yield [row for row in exported if row]  # An empty row is one that the person must not see.
