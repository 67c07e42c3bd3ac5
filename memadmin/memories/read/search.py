"""Runs the dashboard's search box: interprets what was typed, and pages through all backends as one list."""

import heapq
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum, auto
from itertools import islice

from django.utils.http import urlsafe_base64_decode, urlsafe_base64_encode

from memadmin.backends.contract import RELEVANT_SCORE, Backend, Count, Hit, Page, Search, get_rank_key
from memadmin.backends.filters import EVERYTHING, Field, Filter, all_of, any_of, equals, equals_or_absent
from memadmin.backends.memory import Memory
from memadmin.core.access import Access
from memadmin.core.db.chunks import chunks
from memadmin.core.web.pagination import PAGE_SIZE, make_cursor_error, take_page
from memadmin.memories import audit_events, people_index
from memadmin.memories.remote import pending
from memadmin.memories.stores import DisplayedMemory, ListingGap, Stores
from memadmin.memories.write import trash
from memadmin.people import aliases, directory, lookup
from memadmin.people.models import Person
from memadmin.tenants.models import Tenant
from memadmin.trail.actions import Action

PEOPLE_SHOWN = 6

_EMAIL_ADDRESS = re.compile(r"[^\s@]+@[^\s@]*")  # Also one that is still being typed.


@dataclass(frozen=True)
class SearchQuery:
    text: str = ""
    where: Filter = EVERYTHING
    person: str = ""  # An id or, failing that, a whole name or email address.
    as_words: bool = False  # Search for the text even though it is somebody's id or name.
    oldest_first: bool = False
    exact: bool = False  # Score every memory, where a large scope would be narrowed to the likeliest.


class QueryKind(StrEnum):
    """What the typed text was taken to be."""

    NOTHING = auto()
    MEMORY_ID = auto()
    PERSON = auto()
    UNKNOWN_ADDRESS = auto()  # An email address that nobody has. What is close to it in meaning is other people's.
    WORDS = auto()


@dataclass(frozen=True)
class SearchResults:
    rows: list[DisplayedMemory]
    total: Count
    next_cursor: str
    reading: QueryKind = QueryKind.NOTHING
    people: list[tuple[Person, Tenant]] = field(default_factory=list)
    trashed_handle: str = ""  # Set when the text is the id of a memory in the trash.
    gaps: list[ListingGap] = field(default_factory=list)
    pending: int = 0  # Adds and deletes that Mem0 has yet to confirm.
    skips_masked: bool = False


def find_memories(access: Access, query: SearchQuery, *, cursor: str = "") -> SearchResults:
    stores = Stores(access, brief=True)
    kind, where = _interpret_query(stores, query)
    if kind is QueryKind.WORDS:
        hits, total = _rank_hits(stores, where, query.text, PAGE_SIZE + 1, _decode_last_hit(cursor), exact=query.exact)
        hits, next_cursor = take_page(hits, lambda hit: _encode_cursor([hit.score, hit.tiebreak]))
        memories = [hit.memory for hit in hits]
        scores = {hit.memory.handle: hit.score for hit in hits}
    else:
        memories, next_cursor = read_page(stores, where, cursor, oldest_first=query.oldest_first)
        total = stores.count(where)
        scores = {}
    people, trashed = [], None
    if query.text and not cursor:
        matcher = directory.find_exact_matches if kind is QueryKind.PERSON else directory.find_by_prefix
        people = list(stores.hidden.narrow_people(matcher(stores, query.text))[:PEOPLE_SHOWN])
        if kind is QueryKind.UNKNOWN_ADDRESS and not people:
            similar = lookup.find_similar_people(stores, query.text)
            people = [person for person in similar if not stores.hidden.includes_person(person)]
        trashed = trash.list_trashed(stores).filter(public_id__in=list_id_spellings(query.text)).first()
    audit_events.record(stores, Action.MEMORY_SEARCHED if query.text else Action.MEMORY_LISTED, memories, people)
    return SearchResults(
        people=[(person, stores.home(person.project_id, person.app_id)) for person in people],
        rows=stores.show(memories, scores),
        total=total,
        next_cursor=next_cursor,
        reading=kind,
        trashed_handle=trashed.handle if trashed else "",
        gaps=stores.gaps,
        pending=pending.count_pending(stores),
        skips_masked=stores.masking_policy.skips_masked(query.where, by_words=kind is QueryKind.WORDS),
    )


def count_matches(access: Access, query: SearchQuery) -> Count:
    """Count what `find_memories` would return. It shows nobody, so it is not audited."""
    stores = Stores(access, brief=True)
    kind, where = _interpret_query(stores, query)
    if kind is QueryKind.WORDS:
        return _rank_hits(stores, where, query.text, PAGE_SIZE + 1, exact=query.exact)[1]
    return stores.count(where)


def find_handles(stores: Stores, query: SearchQuery, *, limit: int) -> list[str]:
    """Return up to `limit` handles of what `find_memories` would list and `stores` has access to."""
    # What the text means, and which memories are relevant, depend on all that the actor can read.
    readable = Stores(stores.access)
    kind, where = _interpret_query(readable, query)
    if kind is QueryKind.WORDS:
        same_scopes = list(readable.scopes) == list(stores.scopes)
        excess = 0 if same_scopes else readable.count(where).value - stores.count(where).value
        hits, _ = _rank_hits(readable, where, query.text, limit + excess)
        return [memory.handle for memory in _keep_accessible(stores, hits)][:limit]
    found = (f"{project_id}.{key}" for backend in stores.backends for project_id, key in backend.keys(where))
    return list(islice(found, limit))


def read_page(
    stores: Stores, where: Filter, cursor: str, *, oldest_first: bool = False, size: int = PAGE_SIZE
) -> tuple[list[Memory], str]:
    """Return a page merged from all backends, and the next page's cursor, which has a position in each of them."""
    positions = _decode_cursor(cursor) if cursor else {}
    if not isinstance(positions, dict) or not all(isinstance(position, str) for position in positions.values()):
        raise make_cursor_error()

    def read(backend: Backend) -> tuple[str, Page]:
        name = str(backend.scopes[0].project_id) if backend.capabilities.remote else "local"
        return name, backend.page(where, limit=size, cursor=positions.get(name, ""), oldest_first=oldest_first)

    streams, more = [], False
    for name, part in stores.ask_backends(read):
        streams.append([(memory, name, position) for memory, position in zip(part.memories, part.cursors, strict=True)])
        more |= part.more
    merged = list(heapq.merge(*streams, key=lambda entry: entry[0].created_at, reverse=not oldest_first))
    positions |= {name: position for _, name, position in merged[:size]}
    next_cursor = _encode_cursor(positions) if more or merged[size:] else ""
    return [memory for memory, _, _ in merged[:size]], next_cursor


def walk_chunks(stores: Stores, where: Filter) -> Iterator[list[Memory]]:
    """Yield every match, a chunk at a time. From the local store they come oldest first."""
    return (chunk for part in stores.walk(where) for chunk in chunks(part))


def walk_matches(stores: Stores, query: SearchQuery) -> Iterator[list[Memory]]:
    """Yield all that `find_memories` would page through and that `stores` has access to, a chunk at a time."""
    readable = Stores(stores.access)
    kind, where = _interpret_query(readable, query)
    if kind is not QueryKind.WORDS:
        yield from walk_chunks(stores, where)
        return
    after = None
    batch_size = 100 * PAGE_SIZE
    while hits := _rank_hits(readable, where, query.text, batch_size, after)[0]:
        yield from stores.drop_newly_hidden(chunks(_keep_accessible(stores, hits)))
        after = hits[-1].score, hits[-1].tiebreak
        if len(hits) < batch_size:
            return


def _keep_accessible(stores: Stores, hits: list[Hit]) -> list[Memory]:
    return [hit.memory for hit in hits if stores.covers(hit.memory.project_id, hit.memory.app_id)]


def build_people_filter(people: list[Person]) -> Filter:
    """Match the memories that came from these people. The same id in another app is someone else."""
    ids_by_app: dict[tuple[int, str], list[str]] = {}
    for person in people:
        ids_by_app.setdefault((person.project_id, person.app_id), []).append(person.user_id)
    alternatives = []
    for (project_id, app_id), user_ids in ids_by_app.items():
        in_app = equals(Field.PROJECT_ID, project_id), equals_or_absent(Field.APP_ID, app_id)
        alternatives.append(all_of(*in_app, equals(Field.SUBJECT, *user_ids)))
    return any_of(*alternatives)


def list_id_spellings(memory_id: str) -> tuple[str, str]:
    """Return an id as it was typed and in lower case, since some tools print a UUID in capitals."""
    return memory_id, memory_id.lower()


def _interpret_query(stores: Stores, query: SearchQuery) -> tuple[QueryKind, Filter]:
    where = all_of(query.where, _build_person_filter(stores, query.person)) if query.person else query.where
    where = stores.masking_policy.narrow_to_readable(where)
    if not query.text:
        return QueryKind.NOTHING, where
    if not query.as_words:
        people_index.index_user_id(stores, query.text)
        people = list(directory.find_exact_matches(stores, query.text))
        if people:
            return QueryKind.PERSON, all_of(where, build_people_filter(directory.include_aliases(people)))
        ids = list_id_spellings(query.text)
        by_id = equals(Field.ID, *ids, *stores.find_new_ids(ids).values())
        if stores.count(by_id).value:
            return QueryKind.MEMORY_ID, all_of(where, by_id)
        if _EMAIL_ADDRESS.fullmatch(query.text):
            return QueryKind.UNKNOWN_ADDRESS, all_of(where, build_people_filter([]))
    return QueryKind.WORDS, stores.masking_policy.narrow_to_readable(where, by_words=True)


def _build_person_filter(stores: Stores, text: str) -> Filter:
    # An exact id comes first: a filter can lead to a bulk delete, and "Alice" may be someone other than "alice".
    people = list(directory.find_exact_matches(stores, text))
    if not people or directory.find_by_id(stores, text):
        return aliases.add_aliases_to_filter(stores.scopes, equals(Field.SUBJECT, text))
    return build_people_filter(directory.include_aliases(people))


def _rank_hits(
    stores: Stores, where: Filter, text: str, limit: int, after: tuple[float, str] | None = None, *, exact: bool = True
) -> tuple[list[Hit], Count]:
    search = Search(text, limit, RELEVANT_SCORE, after, typing=True, exact=exact)
    rankings = stores.ask_backends(lambda backend: backend.search(where, search))
    hits = sorted((hit for ranking in rankings for hit in ranking.hits), key=get_rank_key)
    return hits[:limit], stores.total([ranking.total for ranking in rankings])


def _decode_last_hit(cursor: str) -> tuple[float, str] | None:
    match _decode_cursor(cursor) if cursor else None:
        case None:
            return None
        case [float(score), str(tiebreak)]:
            return score, tiebreak
    raise make_cursor_error()


def _encode_cursor(value: object) -> str:
    return urlsafe_base64_encode(json.dumps(value, separators=(",", ":")).encode())


def _decode_cursor(cursor: str) -> object:
    try:
        return json.loads(urlsafe_base64_decode(cursor))
    except (ValueError, RecursionError):
        raise make_cursor_error() from None
