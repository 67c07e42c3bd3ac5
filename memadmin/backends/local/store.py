"""The `Backend` over memadmin's own tables. One instance serves any number of projects."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import compress

from django.db.models import Count as RowCount
from django.db.models import F, Max, Min, Q, QuerySet
from django.db.models.functions import TruncDate

from memadmin.backends.contract import (
    By,
    Capabilities,
    Change,
    Count,
    Group,
    HistoryEntry,
    Outcome,
    Page,
    Ranking,
    Scope,
    Search,
    Share,
    TextMatcher,
    check_changes,
)
from memadmin.backends.filters import Field, Filter
from memadmin.backends.local import search as local_search
from memadmin.backends.local import writes
from memadmin.backends.local.conversion import to_memory
from memadmin.backends.local.models import Facet, StoredMemory
from memadmin.backends.local.selective_filters import build_index_condition
from memadmin.backends.local.sql import compile_filter
from memadmin.backends.memory import Memory, derive_key
from memadmin.backends.querysets import COUNT_LIMIT, capped, in_scopes, scan_columns
from memadmin.backends.spellings import add_spellings
from memadmin.core import limits
from memadmin.core.db.chunks import chunks
from memadmin.core.times import EPOCH
from memadmin.core.web.pagination import damaged_cursor

_MOST_SORTED = 5000  # So many rows are sorted faster than a listing by time would come upon them.
_MOST_CATEGORIES = 5000  # Agents may make up any number. Only the commonest are counted.
_MICROSECOND = timedelta(microseconds=1)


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
    capabilities = Capabilities("The built-in store")
    cut_short = False

    def __init__(self, scopes: Sequence[Scope], *, brief: bool = False) -> None:
        self.scopes, self._brief = scopes, brief

    key_for = staticmethod(derive_key)

    def get(self, keys: Sequence[str]) -> list[Memory]:
        # Scope is checked here and not in SQL, where it would tempt SQLite away from the unique index.
        everything = StoredMemory.objects.defer("vector", "terms")
        rows = (row for chunk in chunks(keys) for row in everything.filter(key__in=chunk))
        found = {row.key: to_memory(row) for row in rows if self._holds(row)}
        return [found[key] for key in keys if key in found]

    def page(self, where: Filter, *, limit: int, cursor: str = "", offset: int = 0, oldest_first: bool = False) -> Page:
        where = add_spellings(where)
        order = ("created_at", "pk") if oldest_first else ("-created_at", "-pk")
        rows = (
            StoredMemory.objects.filter(compile_filter(where), build_index_condition(where, _MOST_SORTED))
            .defer("vector", "terms")
            .order_by(*order)
        )
        if cursor:
            rows = rows.filter(_build_cursor_condition(cursor, "gt" if oldest_first else "lt"))
        parts = [rows.filter(in_scopes(scopes)) for scopes in _group_by_index(self.scopes)]
        end = offset + limit + 1
        if len(parts) == 1:
            found = list(parts[0][offset:end])
        else:
            heads = (row for part in parts for row in part[:end])
            found = sorted(heads, key=lambda row: (row.created_at, row.pk), reverse=not oldest_first)[offset:end]
        return Page(
            memories=[to_memory(row) for row in found[:limit]],
            cursors=[f"{(row.created_at - EPOCH) // _MICROSECOND}.{row.pk}" for row in found[:limit]],
            more=len(found) > limit,
        )

    def walk(self, where: Filter, *, with_states: bool = True) -> Iterator[list[Memory]]:
        cursor, more = "", True
        seen = _RowSet()  # A repeat gives a memory a later time, at which the walk would meet it again.
        while more and (part := self.page(where, limit=limits.CHUNK, cursor=cursor, oldest_first=True)).memories:
            row_ids = [int(place.rpartition(".")[2]) for place in part.cursors]
            if unseen := list(compress(part.memories, map(seen.add, row_ids))):
                yield unseen
            cursor, more = part.cursors[-1], part.more

    def timeline(self, where: Filter, *, oldest_first: bool = False) -> Iterator[Memory]:
        order = ("observed_at", "public_id") if oldest_first else ("-observed_at", "-public_id")
        rows = self._rows(where).filter(observed_at__isnull=False).defer("vector", "terms").order_by(*order)
        return map(to_memory, rows.iterator(chunk_size=50))

    def keys(self, where: Filter) -> Iterator[tuple[int, str]]:
        return self._rows(where).values_list("project_id", "key").iterator()

    def count(self, where: Filter) -> Count:
        rows = self._rows(where).filter(build_index_condition(add_spellings(where), 10 * COUNT_LIMIT))
        return capped(rows) if self._brief else Count(rows.count())

    def search(self, where: Filter, search: Search) -> Ranking:
        return local_search.run_search(self.scopes, add_spellings(where), search)

    def groups(self, where: Filter, field: Field) -> list[Group]:
        rows = self._rows(where).exclude(Q((field.value, ""))).values_list("project_id", "app_id", F(field.value))
        totals = rows.annotate(n=RowCount("pk"), first=Min("created_at"), last=Max("updated_at"))
        return [Group(project_id, app_id or None, *rest) for project_id, app_id, *rest in totals]

    def shares(self, since: datetime) -> Iterator[Share]:
        rows, counted = StoredMemory.objects.filter(in_scopes(self.scopes)), RowCount("pk")
        days = rows.filter(created_at__gte=since).values_list("app_id", TruncDate("created_at", tzinfo=UTC))
        yield from (Share(app or None, By.DAY, day.isoformat(), n) for app, day, n in days.annotate(counted))
        classes = rows.values_list("app_id", "memory_class").annotate(counted)
        yield from (Share(app or None, By.CLASS, name, n) for app, name, n in classes)
        named = rows.filter(facets__kind=Facet.Kind.CATEGORY).values_list("app_id", "facets__value")
        for some in chunks(named.annotate(n=counted, example=Min("pk")).order_by("-n")[:_MOST_CATEGORIES]):
            examples = StoredMemory.objects.defer("vector", "terms").in_bulk([pk for *_, pk in some])
            found = ((app, name, n, examples[pk]) for app, name, n, pk in some if pk in examples)
            yield from (Share(app or None, By.CATEGORY, name, n, to_memory(row)) for app, name, n, row in found)

    def scan(self, attributes: Sequence[str], matcher: TextMatcher) -> Iterator[Memory]:
        rows = StoredMemory.objects.filter(in_scopes(self.scopes))
        for keys in chunks(scan_columns(rows, "key", attributes, matcher)):
            yield from self.get(keys)

    def vectors(self, memories: Sequence[Memory]) -> dict[str, bytes]:
        """Return the vectors of the model that made most of them."""
        by_model: dict[str, dict[str, bytes]] = {}
        for keys in chunks(memory.key for memory in memories if self._holds(memory)):
            rows = StoredMemory.objects.filter(key__in=keys).values_list("key", "vector_model", "vector")
            for key, model, vector in rows:
                if vector:
                    by_model.setdefault(model, {})[key] = bytes(vector)
        return max(by_model.values(), key=len, default={})

    def history(self, memory: Memory) -> list[HistoryEntry]:
        return []

    def stage(self, changes: Sequence[Change]) -> Callable[[], Iterator[Outcome]]:
        check_changes(self.scopes, changes)
        staged = writes.stage(changes)
        return lambda: iter(writes.write(staged))

    def _rows(self, where: Filter) -> QuerySet[StoredMemory]:
        return StoredMemory.objects.filter(in_scopes(self.scopes), compile_filter(add_spellings(where)))

    def _holds(self, item: StoredMemory | Memory) -> bool:
        return any(scope.holds(item.project_id, item.app_id) for scope in self.scopes)


def _group_by_index(scopes: Sequence[Scope]) -> list[list[Scope]]:
    """Groups that one index gives in order. Asked for several at once, SQLite would sort all their rows."""
    whole = [scope for scope in scopes if scope.apps is None]
    return ([whole] if whole else []) + [[scope] for scope in scopes if scope.apps is not None]


def _build_cursor_condition(cursor: str, beyond: str) -> Q:
    try:
        microseconds, pk = map(int, cursor.split("."))
        moment = EPOCH + microseconds * _MICROSECOND
    except (ValueError, OverflowError):
        raise damaged_cursor() from None
    # The first part is implied by the second, but it is the one that an index can seek to.
    return Q((f"created_at__{beyond}e", moment)) & (Q((f"created_at__{beyond}", moment)) | Q((f"pk__{beyond}", pk)))
