"""Implements `Backend` over memadmin's own tables. One instance serves any number of projects."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import compress

from django.db.models import Count as RowCount
from django.db.models import F, Max, Min, Q, QuerySet
from django.db.models.functions import TruncDate

from memadmin.backends import contract
from memadmin.backends.contract import By, Change, Count, Group, Outcome, Page, Ranking, Scope, Search, Share
from memadmin.backends.filters import EVERYTHING, Field, Filter, add_spellings
from memadmin.backends.local import writes
from memadmin.backends.local.conversion import to_memory
from memadmin.backends.local.models import SEARCH_COLUMNS, Facet, StoredMemory
from memadmin.backends.local.search import run_search
from memadmin.backends.local.sql import build_index_condition, compile_filter
from memadmin.backends.memory import Memory, derive_key
from memadmin.backends.querysets import COUNT_LIMIT, count_up_to, group_by_index, in_scopes, is_in_scopes, scan_columns
from memadmin.core import limits
from memadmin.core.db.chunks import chunks
from memadmin.core.times import EPOCH, MICROSECOND
from memadmin.core.web.pagination import make_cursor_error

_MOST_SORTED = 5000  # Sorting this many rows is faster than finding them in a listing by time.
_MOST_CATEGORIES = 5000  # Agents may make up any number. Only the commonest are counted.


class _RowSet:
    """Keeps row ids at about one bit each, since an export may pass millions."""

    def __init__(self) -> None:
        self._blocks: dict[int, int] = {}

    def add(self, row_id: int) -> bool:
        """Add an id, and return whether it is new."""
        block, bit = divmod(row_id, 4096)
        before = self._blocks.get(block, 0)
        self._blocks[block] = before | 1 << bit
        return self._blocks[block] != before


class LocalStore:
    capabilities = contract.Capabilities("The built-in store")
    cut_short = False
    key_for = staticmethod(derive_key)

    def __init__(self, scopes: Sequence[Scope], *, brief: bool = False, hidden: contract.Hidden | None = None) -> None:
        self.scopes = scopes
        self._brief = brief
        self._hidden = hidden

    def get(self, keys: Sequence[str]) -> list[Memory]:
        # Scope is checked here and not in SQL, where it would tempt SQLite away from the unique index.
        everything = StoredMemory.objects.defer(*SEARCH_COLUMNS)
        rows = (row for chunk in chunks(keys) for row in everything.filter(key__in=chunk))
        found = {row.key: to_memory(row) for row in rows if self._is_in_scope(row)}
        memories = [found[key] for key in keys if key in found]
        return [memory for memory in memories if not (self._hidden and self._hidden.includes(memory))]

    def page(self, where: Filter, *, limit: int, cursor: str = "", offset: int = 0, oldest_first: bool = False) -> Page:
        where = self._prepare_filter(where)
        order = ("created_at", "pk") if oldest_first else ("-created_at", "-pk")
        rows = StoredMemory.objects.filter(compile_filter(where), build_index_condition(where, _MOST_SORTED))
        rows = rows.defer(*SEARCH_COLUMNS).order_by(*order)
        if cursor:
            rows = rows.filter(_build_cursor_condition(cursor, "gt" if oldest_first else "lt"))
        # Asked for several groups at once, SQLite would sort them all.
        queries = [rows.filter(in_scopes(scopes)) for scopes in group_by_index(self.scopes) if scopes]
        end = offset + limit + 1
        if len(queries) == 1:
            found = list(queries[0][offset:end])
        else:
            heads = (row for query in queries for row in query[:end])
            found = sorted(heads, key=lambda row: (row.created_at, row.pk), reverse=not oldest_first)[offset:end]
        cursors = [f"{(row.created_at - EPOCH) // MICROSECOND}.{row.pk}" for row in found[:limit]]
        return Page([to_memory(row) for row in found[:limit]], cursors, more=len(found) > limit)

    def walk(self, where: Filter, *, with_states: bool = True) -> Iterator[list[Memory]]:
        seen = _RowSet()  # A repeat gives a memory a later time, at which the walk would meet it again.
        page = self.page(where, limit=limits.CHUNK, oldest_first=True)
        while page.memories:
            is_new = [seen.add(int(cursor.rpartition(".")[2])) for cursor in page.cursors]
            if any(is_new):
                yield list(compress(page.memories, is_new))
            if not page.more:
                return
            page = self.page(where, limit=limits.CHUNK, cursor=page.cursors[-1], oldest_first=True)

    def timeline(self, where: Filter, *, oldest_first: bool = False) -> Iterator[Memory]:
        order = ("observed_at", "public_id") if oldest_first else ("-observed_at", "-public_id")
        rows = self._select_rows(where).filter(observed_at__isnull=False).defer(*SEARCH_COLUMNS).order_by(*order)
        return map(to_memory, rows.iterator(chunk_size=50))

    def keys(self, where: Filter) -> Iterator[tuple[int, str]]:
        return self._select_rows(where).values_list("project_id", "key").iterator()

    def count(self, where: Filter) -> Count:
        rows = self._select_rows(where).filter(build_index_condition(add_spellings(where), 10 * COUNT_LIMIT))
        return count_up_to(rows) if self._brief else Count(rows.count())

    def search(self, where: Filter, search: Search) -> Ranking:
        return run_search(self.scopes, self._prepare_filter(where), search)

    def groups(self, where: Filter, field: Field) -> list[Group]:
        rows = self._select_rows(where).exclude(Q((field.value, "")))
        owners = rows.values_list("project_id", "app_id", F(field.value))
        totals = owners.annotate(n=RowCount("pk"), first=Min("created_at"), last=Max("updated_at"))
        return [Group(project_id, app_id or None, *rest) for project_id, app_id, *rest in totals]

    def shares(self, since: datetime) -> Iterator[Share]:
        rows = self._select_rows(EVERYTHING)
        days = rows.filter(created_at__gte=since).values_list("app_id", TruncDate("created_at", tzinfo=UTC))
        for app_id, day, count in days.annotate(RowCount("pk")):
            yield Share(app_id or None, By.DAY, day.isoformat(), count)
        for app_id, name, count in rows.values_list("app_id", "memory_class").annotate(RowCount("pk")):
            yield Share(app_id or None, By.CLASS, name, count)
        categories = rows.filter(facets__kind=Facet.Kind.CATEGORY).values_list("app_id", "facets__value")
        for chunk in chunks(categories.annotate(n=RowCount("pk"), example=Min("pk")).order_by("-n")[:_MOST_CATEGORIES]):
            examples = StoredMemory.objects.defer(*SEARCH_COLUMNS).in_bulk([pk for *_, pk in chunk])
            for app_id, name, count, pk in chunk:
                if pk in examples:
                    yield Share(app_id or None, By.CATEGORY, name, count, to_memory(examples[pk]))

    def scan(self, attributes: Sequence[str], matcher: contract.TextMatcher) -> Iterator[Memory]:
        rows = StoredMemory.objects.filter(in_scopes(self.scopes))
        for keys in chunks(scan_columns(rows, "key", attributes, matcher)):
            yield from self.get(keys)

    def vectors(self, memories: Sequence[Memory]) -> dict[str, bytes]:
        """Return the vectors of the model that made most of them."""
        by_model: dict[str, dict[str, bytes]] = {}
        for keys in chunks(memory.key for memory in memories if self._is_in_scope(memory)):
            rows = StoredMemory.objects.filter(key__in=keys).values_list("key", "vector_model", "vector")
            for key, model, vector in rows:
                if vector:
                    by_model.setdefault(model, {})[key] = bytes(vector)
        return max(by_model.values(), key=len, default={})

    def history(self, memory: Memory) -> list[contract.HistoryEntry]:
        return []

    def stage(self, changes: Sequence[Change]) -> Callable[[], Iterator[Outcome]]:
        contract.check_changes(self.scopes, changes)
        staged = writes.stage_changes(changes)
        return lambda: iter(writes.write_staged(staged))

    def _select_rows(self, where: Filter) -> QuerySet[StoredMemory]:
        return StoredMemory.objects.filter(in_scopes(self.scopes), compile_filter(self._prepare_filter(where)))

    def _prepare_filter(self, where: Filter) -> Filter:
        return add_spellings(self._hidden.narrow_filter(where) if self._hidden else where)

    def _is_in_scope(self, item: StoredMemory | Memory) -> bool:
        return is_in_scopes(self.scopes, item.project_id, item.app_id)


def _build_cursor_condition(cursor: str, beyond: str) -> Q:
    try:
        microseconds, pk = map(int, cursor.split("."))
        moment = EPOCH + microseconds * MICROSECOND
    except (ValueError, OverflowError):
        raise make_cursor_error() from None
    # The first part is implied by the second, but it is the one that an index can seek to.
    return Q((f"created_at__{beyond}e", moment)) & (Q((f"created_at__{beyond}", moment)) | Q((f"pk__{beyond}", pk)))
