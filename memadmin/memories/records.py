"""Stores, recalls and deletes the structured records of agents."""

import hashlib
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice

from django.utils import timezone

from memadmin.backends import filters
from memadmin.backends.contract import Add, Backend, Hit, Search, Status
from memadmin.backends.filter_evaluation import to_canonical_json
from memadmin.backends.filters import Condition, Field, Filter, Not, Op, all_of, equals, present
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
from memadmin.memories.write.checks import check_adds
from memadmin.memories.write.commit import commit
from memadmin.memories.write.revisions import Act
from memadmin.people import aliases, suppression
from memadmin.tenants.models import Tenant
from memadmin.trail.actions import Action

# What a caller writes, as attributes of `Memory`. Writing an id again replaces them all.
PAYLOAD_FIELDS = (
    *("memory_class", "kind", "text", "content", "metadata", "tags", "source"),
    *("observed_at", "expires_at", "embedding", "version"),
)


@dataclass(frozen=True, repr=False)
class RecordNamespace:
    """Names a namespace of one app, or of the project itself. The same name in another app is another namespace."""

    app_id: str | None
    namespace: str


@dataclass(frozen=True, repr=False, kw_only=True)
class RecordQuery:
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
    return f"mem_{hashlib.sha256(to_canonical_json(parts).encode()).hexdigest()[:24]}"


def build_record(tenant: Tenant, row: edits.MemoryFields) -> Memory:
    """Return a valid, unsaved record. With no id of its own, it gets one from its other fields."""
    record = edits.build_memory(tenant, row)
    return replace(record, id=row.get("id") or derive_id(to_row(record, (*PAYLOAD_FIELDS, "namespace", "subject"))))


def check_records(access: Access, records: Sequence[Memory]) -> None:
    """Refuse now what `remember` would refuse later, for a caller that has several writes to make."""
    stores = Stores(access)
    stores.require(Permission.WRITE, records)
    records = aliases.use_main_ids(_respell(stores, records))
    suppression.require_storable(records)
    stores.require_fit_for_mem0(records)
    known = {_get_identity(record): record for record in _find_known(stores, records)}
    for record in records:
        old = known.get(_get_identity(record))
        known[_get_identity(record)] = _replace_payload(old, record) if old else record


def remember(access: Access, record: Memory) -> Memory:
    """Store a record. One that has its id already is replaced, and kept as a revision."""
    stores = Stores(access)
    stores.require(Permission.WRITE, [record])
    [record] = _respell(stores, [record])
    trashed = _find_trashed(stores, [record])
    if trashed:
        if not check_adds(stores, [record])[0]:
            return record
        # Its id leads to its revisions, so it comes back, and what it said becomes one of them.
        _replace_payload(trashed[0].memory, record)  # It raises if the replacement would be refused.
        trash.restore_rows(stores, Act(Action.MEMORY_RESTORED), trashed)
    [outcome] = commit(stores, Act(Action.MEMORY_ADDED), [Add(record)])
    if outcome.status in (Status.DONE, Status.WITHHELD):
        return outcome.memory
    stores.hidden.require_changeable([outcome.memory])
    if stores.hidden.includes(outcome.memory):  # Its replacement would be served to nobody, and then erased with it.
        raise Conflict("This `id` belongs to a record that is being erased. Use another.", code="erased", field="id")
    act = Act(Action.MEMORY_UPDATED)
    latest = edits.apply_edit(stores, act, [outcome.memory], lambda old: _replace_payload(old, record))
    if not latest:
        raise Conflict("This record was forgotten while it was being replaced. Try again.")
    return latest[outcome.memory.handle]


def store_new(access: Access, records: Sequence[Memory]) -> None:
    """Store the records that are new. One that has since been corrected or deleted stays so."""
    if not records:
        return
    stores = Stores(access)
    stores.require(Permission.WRITE, records)
    records = _respell(stores, records)
    trashed = {_get_identity(row.memory) for row in _find_trashed(stores, records)}
    new = {_get_identity(record): record for record in reversed(records) if _get_identity(record) not in trashed}
    commit(stores, Act(Action.MEMORY_ADDED), [Add(record) for record in reversed(new.values())])


def is_known(access: Access, record: Memory) -> bool:
    """Return whether `store_new` would skip a record, since its id is stored or in the trash."""
    stores = Stores(access)
    records = _respell(stores, [record])
    return bool(_find_trashed(stores, records) or stores.get_many(stores.locate_handles(records)))


def get(access: Access, location: RecordNamespace, record_id: str) -> Memory:
    found = _find_by_id(Stores(access), location, record_id)
    if found:
        return min(found, key=lambda record: record.namespace != location.namespace)
    raise NotFound("There is no such record in this namespace. It may have expired, or been forgotten.")


def forget(access: Access, location: RecordNamespace, record_id: str) -> bool:
    """Move a record to the trash, and return whether there was one."""
    access.require(Permission.DELETE)
    stores = Stores(access)
    stores.require_active_app(location.app_id)  # It would otherwise say that there is no such record.
    found = _find_by_id(stores, location, record_id)
    return bool(found and trash.trash_memories(stores, Act(Action.MEMORY_DELETED), found).count)


def build_question(location: RecordNamespace, query: RecordQuery) -> Question:
    text = query.query or ""
    words = query.text_contains or ""
    where = all_of(*_build_namespace_filters(location), *_build_conditions(query))
    return Question(text, where, query.limit, text_contains=words, offset=query.offset, oldest_first=query.oldest_first)


def recall(access: Access, request: Question, *, brief: bool = False) -> list[Hit]:
    """Return the records that answer a question. With no query, they come in order of time, and each scores 0."""
    stores = Stores(access, brief=brief)
    backend = stores.project_backend
    where = _build_served_filter(stores, request.where)
    end = request.offset + request.limit
    if request.query:
        exact = bool(request.text_contains or request.offset)
        found = _walk_hits(backend, where, Search(request.query, end, exact=exact))
    else:
        found = (Hit(record, 0) for record in backend.timeline(where, oldest_first=request.oldest_first))
    if request.text_contains:
        found = (hit for hit in found if contains_text(hit.memory, request.text_contains))
    return list(islice(found, request.offset, end))


def contains_text(record: Memory, words: str) -> bool:
    texts = [record.wording]
    if not record.text:
        texts += _walk_strings(record.content)  # As JSON spells them, their quotes and line breaks would not be found.
    folded_words = _fold_case(words)
    return any(folded_words in _fold_case(text) for text in texts)


def _build_conditions(query: RecordQuery) -> Iterator[Filter]:
    listed = {Field.MEMORY_CLASS: query.classes, Field.KIND: query.kinds, Field.TAGS: query.tags_any}
    yield from (equals(field, *values) for field, values in listed.items() if values)
    yield from (equals(Field.TAGS, tag) for tag in query.tags_all)
    if query.since:
        yield Condition(Field.OBSERVED_AT, Op.GTE, query.since)
    if query.until:
        yield Condition(Field.OBSERVED_AT, Op.LTE, query.until)
    if query.user_id:
        yield equals(Field.SUBJECT, query.user_id)


def _walk_hits(backend: Backend, where: Filter, search: Search) -> Iterator[Hit]:
    """Yield the hits, best first, and ask for more only if the caller reads on."""
    while hits := backend.search(where, search).hits:
        yield from hits
        if len(hits) < search.limit:
            return
        search = replace(search, limit=4 * search.limit, after=(hits[-1].score, hits[-1].tiebreak))


def _walk_strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _walk_strings(child)


def _fold_case(text: str) -> str:
    """Fold case here, since no database finds "STRASSE" in "Straße". Turkish's four letters i count as one."""
    return unicodedata.normalize("NFC", text.casefold()).replace("i\u0307", "i").replace("\u0131", "i")


def _replace_payload(old: Memory, new: Memory) -> Memory:
    """Return `old` with `new`'s payload, or the very same object if that changes nothing."""
    resolved, new = aliases.use_main_ids([old, new])
    if resolved.subject and new.subject and compose(resolved.subject) != compose(new.subject):
        # Its revisions would hand one person's words to the other, and hide them from the first one's erasure.
        raise Conflict("This `id` belongs to another person's record. Use another.", code="other_person", field="id")
    after = edits.with_fields(old, to_row(new, PAYLOAD_FIELDS))
    return replace(after, subject=new.subject, updated_at=timezone.now()) if new.subject and not old.subject else after


def _find_by_id(stores: Stores, location: RecordNamespace, record_id: str) -> list[Memory]:
    """Return the record with this id. There may be one under each spelling of the namespace."""
    where = _build_served_filter(stores, all_of(*_build_namespace_filters(location), equals(Field.ID, record_id)))
    return stores.project_backend.page(where, limit=len(list_spellings(location.namespace))).memories


def _respell(stores: Stores, records: Sequence[Memory]) -> list[Memory]:
    """Spell each record's namespace as the stored record with its id does, since its key is made from both."""
    respelled = []
    for record in records:
        drafts = [replace(record, namespace=spelling) for spelling in list_spellings(record.namespace or "")]
        if len(drafts) > 1:
            stored = {_get_identity(known) for known in _find_known(stores, drafts)}
            record = next((draft for draft in drafts if _get_identity(draft) in stored), record)
        respelled.append(record)
    return respelled


def _build_namespace_filters(location: RecordNamespace) -> tuple[Filter, Filter]:
    return filters.equals_or_absent(Field.APP_ID, location.app_id), equals(Field.NAMESPACE, location.namespace)


def _build_served_filter(stores: Stores, where: Filter) -> Filter:
    stores.hidden.require_askable(where)
    expanded = aliases.add_aliases_to_filter(stores.scopes, scopes.keep_people_apart(where))
    # Every record has a time. Saying so lets the database use the index that has only records.
    return all_of(expanded, present(Field.OBSERVED_AT), Not(filters.build_expired_filter()))


def _find_trashed(stores: Stores, records: Sequence[Memory]) -> list[Trashed]:
    rows = trash.list_trashed(stores)
    return [row for chunk in chunks(stores.locate_handles(records)) for row in rows.filter(handle__in=chunk)]


def _find_known(stores: Stores, records: Sequence[Memory]) -> list[Memory]:
    """Return the live and the trashed records that have these records' ids."""
    return stores.get_many(stores.locate_handles(records)) + [row.memory for row in _find_trashed(stores, records)]


def _get_identity(record: Memory) -> tuple[str | None, ...]:
    return record.app_id, record.namespace, record.id
