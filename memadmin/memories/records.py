"""Structured records, as agents remember, recall and forget them."""

import hashlib
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice

from django.utils import timezone

from memadmin.backends.contract import Add, Backend, Hit, Search, Status
from memadmin.backends.filter_evaluation import canonical
from memadmin.backends.filters import Condition, Field, Filter, Not, Op, all_of, equals, exactly, expired, present
from memadmin.backends.memory import Memory
from memadmin.backends.serialization import to_row
from memadmin.core.access import Access, Permission
from memadmin.core.db.chunks import chunks
from memadmin.core.errors import Conflict, NotFound
from memadmin.core.unicode import compose, list_spellings
from memadmin.memories.models import Trashed
from memadmin.memories.read import scopes
from memadmin.memories.stores import Stores
from memadmin.memories.traces.queries import Question
from memadmin.memories.write import edits, trash
from memadmin.memories.write.admission import admitted
from memadmin.memories.write.commit import commit
from memadmin.memories.write.revisions import Act
from memadmin.people import aliases, suppression
from memadmin.tenants.models import Tenant
from memadmin.trail.actions import Action

# What a caller writes, as attributes of `Memory`. Writing an id again replaces them all.
PAYLOAD = (
    *("memory_class", "kind", "text", "content", "metadata", "tags", "source"),
    *("observed_at", "expires_at", "embedding", "version"),
)


@dataclass(frozen=True, repr=False)
class Shelf:
    """A namespace of one app, or of the project itself. The same name in another app is another shelf."""

    app_id: str | None
    namespace: str


@dataclass(frozen=True, repr=False, kw_only=True)
class Query:
    classes: Sequence[str] = ()
    kinds: Sequence[str] = ()
    tags_any: Sequence[str] = ()
    tags_all: Sequence[str] = ()
    text_contains: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    user_id: str | None = None
    query: str | None = None  # Ranks by meaning, in place of time.
    oldest_first: bool = False
    limit: int = 20
    offset: int = 0


def derive_id(*parts: object) -> str:
    return f"mem_{hashlib.sha256(canonical(parts).encode()).hexdigest()[:24]}"


def draft(tenant: Tenant, row: edits.Row) -> Memory:
    """A valid record that is not stored yet. With no id of its own, it gets one from its other fields."""
    record = edits.placed(tenant, row)
    return replace(record, id=row.get("id") or derive_id(to_row(record, (*PAYLOAD, "namespace", "subject"))))


def check(access: Access, records: Sequence[Memory]) -> None:
    """Refuse now what `remember` would refuse later, for a caller that has several writes to make."""
    stores = Stores(access)
    stores.require(Permission.WRITE, records)
    suppression.require_storable(records := aliases.resolved(_respell(stores, records)))
    stores.require_fit_for_mem0(records)
    stored = stores.get_many(stores.places(records))
    known = {_name(each): each for each in [*stored, *(row.memory for row in _in_trash(stores, records))]}
    for record in records:
        old = known.get(_name(record))
        known[_name(record)] = _replaced(old, record) if old else record


def remember(access: Access, record: Memory) -> Memory:
    """Store a record. One that has its id already is replaced, and kept as a revision."""
    stores = Stores(access)
    stores.require(Permission.WRITE, [record])
    [record] = _respell(stores, [record])
    if forgotten := _in_trash(stores, [record]):
        if not admitted(stores, [record])[0]:
            return record
        # Its id leads to its revisions, so it comes back, and what it said becomes one of them.
        _replaced(forgotten[0].memory, record)
        trash.bring_back(stores, Act(Action.MEMORY_RESTORED), forgotten)
    [outcome] = commit(stores, Act(Action.MEMORY_ADDED), [Add(record)])
    if outcome.status in (Status.DONE, Status.WITHHELD):
        return outcome.memory
    latest = edits.apply(stores, Act(Action.MEMORY_UPDATED), [outcome.memory], lambda old: _replaced(old, record))
    if not latest:
        raise Conflict("This record was forgotten while it was being replaced. Try again.")
    return latest[outcome.memory.handle]


def keep_once(access: Access, records: Sequence[Memory]) -> None:
    """Store those that are new. One that has since been corrected or deleted stays so."""
    if not records:
        return
    stores = Stores(access)
    stores.require(Permission.WRITE, records)
    records = _respell(stores, records)
    gone = {_name(row.memory) for row in _in_trash(stores, records)}
    fresh = {_name(record): record for record in reversed(records) if _name(record) not in gone}
    commit(stores, Act(Action.MEMORY_ADDED), [Add(record) for record in reversed(fresh.values())])


def is_known(access: Access, record: Memory) -> bool:
    """Say whether `keep_once` would pass a record over, since its id is stored or in the trash."""
    stores = Stores(access)
    records = _respell(stores, [record])
    return bool(_in_trash(stores, records) or stores.get_many(stores.places(records)))


def get(access: Access, shelf: Shelf, record_id: str) -> Memory:
    if found := _find(Stores(access), shelf, record_id):
        return min(found, key=lambda record: record.namespace != shelf.namespace)
    raise NotFound("There is no such record in this namespace. It may have expired, or been forgotten.")


def forget(access: Access, shelf: Shelf, record_id: str) -> bool:
    """Move a record to the trash, and say whether there was one."""
    access.require(Permission.DELETE)
    stores = Stores(access)
    stores.require_not_shut(shelf.app_id)  # It would otherwise say that there is no such record.
    found = _find(stores, shelf, record_id)
    return bool(found and trash.discard(stores, Act(Action.MEMORY_DELETED), found).count)


def question(shelf: Shelf, query: Query) -> Question:
    return Question(
        query.query or "",
        all_of(*_on(shelf), *_conditions(query)),
        query.limit,
        text_contains=query.text_contains or "",
        offset=query.offset,
        oldest_first=query.oldest_first,
    )


def recall(access: Access, asked: Question, *, brief: bool = False) -> list[Hit]:
    """With no query, they come by time, and each scores 0."""
    stores = Stores(access, brief=brief)
    backend, where = _backend(stores), _served(stores, asked.where)
    end = asked.offset + asked.limit
    if asked.query:
        found = _ranked(backend, where, Search(asked.query, end, exact=bool(asked.text_contains or asked.offset)))
    else:
        found = (Hit(record, 0) for record in backend.timeline(where, oldest_first=asked.oldest_first))
    if asked.text_contains:
        found = (hit for hit in found if contains(hit.memory, asked.text_contains))
    return list(islice(found, asked.offset, end))


def contains(record: Memory, words: str) -> bool:
    wanted = _folded(words)
    return any(wanted in _folded(text) for text in _texts(record))


def _conditions(query: Query) -> Iterator[Filter]:
    listed = {Field.MEMORY_CLASS: query.classes, Field.KIND: query.kinds, Field.TAGS: query.tags_any}
    yield from (equals(field, *wanted) for field, wanted in listed.items() if wanted)
    yield from (equals(Field.TAGS, tag) for tag in query.tags_all)
    yield from (Condition(Field.OBSERVED_AT, op, at) for op, at in ((Op.GTE, query.since), (Op.LTE, query.until)) if at)
    if query.user_id:
        yield equals(Field.SUBJECT, query.user_id)


def _ranked(backend: Backend, where: Filter, search: Search) -> Iterator[Hit]:
    """Best first, asking for more only if the caller reads on."""
    while hits := backend.search(where, search).hits:
        yield from hits
        if len(hits) < search.limit:
            return
        search = replace(search, limit=4 * search.limit, after=(hits[-1].score, hits[-1].tiebreak))


def _texts(record: Memory) -> Iterator[str]:
    yield record.wording
    if not record.text:
        yield from _strings(record.content)  # As JSON spells them, their quotes and line breaks would not be found.


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _strings(child)


def _folded(text: str) -> str:
    """Done here, because no database finds "STRASSE" in "Straße". Turkish has four letters i, which count as one."""
    return unicodedata.normalize("NFC", text.casefold()).replace("i\u0307", "i").replace("\u0131", "i")


def _replaced(old: Memory, new: Memory) -> Memory:
    """`old` with `new`'s payload, or the very same object if that changes nothing."""
    was, new = aliases.resolved([old, new])
    if was.subject and new.subject and compose(was.subject) != compose(new.subject):
        # Its revisions would hand one person's words to the other, and hide them from the first one's erasure.
        raise Conflict("This `id` belongs to another person's record. Use another.", code="other_person", field="id")
    after = edits.edited(old, to_row(new, PAYLOAD))
    return replace(after, subject=new.subject, updated_at=timezone.now()) if new.subject and not old.subject else after


def _find(stores: Stores, shelf: Shelf, record_id: str) -> list[Memory]:
    """Return the record with this id. There may be one under each spelling of the namespace."""
    where = _served(stores, all_of(*_on(shelf), equals(Field.ID, record_id)))
    return _backend(stores).page(where, limit=len(list_spellings(shelf.namespace))).memories


def _respell(stores: Stores, records: Sequence[Memory]) -> list[Memory]:
    """Spell each record's namespace as the stored record with its id does, since its key is made from both."""
    respelled = []
    for record in records:
        drafts = [replace(record, namespace=spelling) for spelling in list_spellings(record.namespace or "")]
        if len(drafts) > 1:
            stored = [*stores.get_many(stores.places(drafts)), *(row.memory for row in _in_trash(stores, drafts))]
            names = set(map(_name, stored))
            respelled.append(next((draft for draft in drafts if _name(draft) in names), record))
        else:
            respelled.append(record)
    return respelled


def _on(shelf: Shelf) -> tuple[Filter, Filter]:
    return exactly(Field.APP_ID, shelf.app_id), equals(Field.NAMESPACE, shelf.namespace)


def _served(stores: Stores, where: Filter) -> Filter:
    theirs = aliases.widen(stores.scopes, scopes.keep_people_apart(where))
    # Every record has a time. Saying so lets the database use the index that holds only records.
    return all_of(theirs, present(Field.OBSERVED_AT), Not(expired()))


def _backend(stores: Stores) -> Backend:
    [scope] = stores.scopes  # A key belongs to one project.
    return stores.backend_of(scope.project_id)


def _in_trash(stores: Stores, records: Sequence[Memory]) -> list[Trashed]:
    return [row for some in chunks(stores.places(records)) for row in trash.in_trash(stores).filter(handle__in=some)]


def _name(record: Memory) -> tuple[str | None, ...]:
    return record.app_id, record.namespace, record.id
