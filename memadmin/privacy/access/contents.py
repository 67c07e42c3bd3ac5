"""Gathers all that is held on some people into one document."""

from collections.abc import Callable, Iterator, Sequence, Sized
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from memadmin.audit.readers import readers_of
from memadmin.backends.memory import Memory
from memadmin.backends.serialization import to_row
from memadmin.core.db.chunks import chunks
from memadmin.core.times import to_iso
from memadmin.memories.models import Revision, Trashed
from memadmin.memories.read import replacements, search
from memadmin.memories.stores import Stores
from memadmin.people import data_registry, suppression
from memadmin.people.data_registry import Subject
from memadmin.people.models import Person
from memadmin.trail.actions import Action

KIND, FORMAT_VERSION = "access_export", 1

NOT_INCLUDED = {
    "others": "Memories of other people that mention you, and memories whose subject is not known.",
    "backups": "Backups, and files exported earlier.",
    "mem0": "Mem0's own history and logs.",
    "mem0_direct": "Reads by agents that call Mem0 directly.",
}


def memories(stores: Stores, people: list[Person]) -> Iterator[list[Memory]]:
    """A store that fails stops the export: a part must not pass for the whole."""
    for store in stores.split():
        for part in store.walk(search.about(people)):
            yield from chunks(part)


def trashed(people: Sequence[Person]) -> list[str]:
    return list(Subject(people).rows(Trashed).values_list("handle", flat=True))


def with_sources(stores: Stores, some: Sequence[Memory]) -> list[dict[str, Any]]:
    """The rows of an export, each with how it came to be stored. One that went straight to Mem0 has no such record."""
    revisions = Revision.objects.filter(handle__in=[each.handle for each in some]).defer("before", "after", "note")
    origins = {
        each.handle: {"how": each.get_action_display(), "by": each.actor_label, "at": to_iso(each.at)}
        for each in revisions.filter(action__in=[Action.MEMORY_ADDED, Action.MEMORY_IMPORTED]).order_by("-pk")
    }
    return [
        {"memory_key": each.handle, "tenant": stores.home_of(each).path, "origin": origins.get(each.handle)}
        | to_row(each)
        for each in replacements.update_links(stores, some)
    ]


def person(stores: Stores, main: Person) -> dict[str, Any]:
    home = stores.home(main.project_id, main.app_id)
    who = {"user_id": main.user_id, "name": main.name, "not_remembered": suppression.is_stopped(main)}
    return who | {"tenant": home.path, "product": home.brand["product_name"]}


def other_data(people: Sequence[Person]) -> Iterator[tuple[str, Iterator[list[dict[str, Any]]]]]:
    """Each kind's label, and its rows a chunk at a time."""
    who = Subject(people)
    for holding in data_registry.everything():
        if export := holding.exporter(who):
            yield holding.label, _exported(holding.find(who), export)


def document(stores: Stores, reference: str, people: list[Person], memories: Sized, others: Sized) -> dict[str, Any]:
    who, remotes = Subject(people), [stores.projects[each.project_id].remote for each in people]
    applies = {"mem0": any(remotes), "mem0_direct": any(remote and remote.direct for remote in remotes)}
    return {
        "kind": KIND,
        "v": FORMAT_VERSION,
        "reference": reference,
        "made_at": to_iso(timezone.now()),
        "people": [person(stores, each) for each in people if each.alias_of not in people],
        "memories": memories,
        "other_data": others,
        "readers": [
            {"day": str(each.day), "who": each.name, "agent": each.is_agent, "how": each.how, "times": each.count}
            for each in readers_of(stores.access, who.digests)
        ],
        "not_included": [what for code, what in NOT_INCLUDED.items() if applies.get(code, True)],
    }


def _exported(rows: QuerySet[Any], export: Callable[[Any], dict[str, Any]]) -> Iterator[list[dict[str, Any]]]:
    """By their keys, since the job writes between chunks, and SQLite refuses that behind a cursor left open."""
    for keys in chunks(list(rows.order_by("pk").values_list("pk", flat=True))):
        exported = map(export, rows.model._default_manager.filter(pk__in=keys).order_by("pk"))
        yield [row for row in exported if row]  # An empty one is not for them to see.
