"""Narrows, counts and scans the rows of any table that belongs to projects and apps."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, reduce
from operator import or_
from typing import Any

from django.db.models import BooleanField, Exists, Func, Q, QuerySet, TextField
from django.db.models.functions import Cast

from memadmin.backends.contract import Count, Scope, TextMatcher

COUNT_LIMIT = 10_000  # A page counts no further.
MOST_LISTED_PROJECTS = 20  # Up to here a query names the projects, since a planner does better with values.


class WholeProjects(Sequence[Scope]):
    """A scope for each project that a query selects. Only iterating loads them all, and `in_scopes` does not."""

    def __init__(self, projects: QuerySet[Any], includes: Callable[[int], bool]) -> None:
        self._ids = projects.order_by().values_list("pk", flat=True)
        self._includes = includes

    def __getitem__(self, index: Any) -> Any:
        return self._scopes[index]

    def __iter__(self) -> Iterator[Scope]:
        return iter(self._scopes)

    def __len__(self) -> int:
        return len(self._scopes)

    def __bool__(self) -> bool:
        return bool(self._first_ids)

    def includes(self, project_id: int) -> bool:
        return project_id in self._first_ids if self._are_few else self._includes(project_id)

    @property
    def condition(self) -> Q:
        return Q(project_id__in=self._first_ids if self._are_few else self._ids)

    @cached_property
    def _first_ids(self) -> list[int]:
        return list(self._ids[: MOST_LISTED_PROJECTS + 1])

    @property
    def _are_few(self) -> bool:
        return len(self._first_ids) <= MOST_LISTED_PROJECTS

    @cached_property
    def _scopes(self) -> list[Scope]:
        return [Scope(pk) for pk in sorted(self._first_ids if self._are_few else self._ids.all())]


def is_in_scopes(scopes: Iterable[Scope], project_id: int, app_id: str | None) -> bool:
    if isinstance(scopes, WholeProjects):
        return scopes.includes(project_id)
    return any(scope.contains(project_id, app_id) for scope in scopes)


def has_project(scopes: Iterable[Scope], project_id: int) -> bool:
    """Return whether the scopes have any part of this project."""
    if isinstance(scopes, WholeProjects):
        return scopes.includes(project_id)
    return any(scope.project_id == project_id for scope in scopes)


def group_by_index(scopes: Sequence[Scope]) -> list[Sequence[Scope]]:
    """Split scopes into groups whose rows one index gives in order: whole projects together, and apps by project."""
    if isinstance(scopes, WholeProjects):
        return [scopes]
    whole = [scope for scope in scopes if scope.apps is None]
    return [whole, *([scope] for scope in scopes if scope.apps is not None)]


def in_scopes(scopes: Iterable[Scope]) -> Q:
    """Return the condition for rows in these scopes, on any table with `project_id` and `app_id` columns."""
    if isinstance(scopes, WholeProjects):
        return scopes.condition
    scopes = list(scopes)
    whole = Q(project_id__in=[scope.project_id for scope in scopes if scope.apps is None and not scope.without])
    only_apps = [Q(project_id=scope.project_id, app_id__in=scope.apps) for scope in scopes if scope.apps is not None]
    other_apps = [Q(~Q(app_id__in=scope.without), project_id=scope.project_id) for scope in scopes if scope.without]
    return reduce(or_, only_apps + other_apps, whole)


def hide_from_planner(condition: Q | Exists) -> Q:
    """Return the same condition, in a form that a planner only tests rows by, and never starts from."""
    return Q(Func(condition, template="(%(expressions)s) IS TRUE", output_field=BooleanField()))


def count_up_to(rows: QuerySet[Any], limit: int | None = None) -> Count:
    """Count rows up to `limit`. The default is `COUNT_LIMIT`, which is quick enough for a page."""
    limit = limit or COUNT_LIMIT
    count = rows.order_by()[: limit + 1].count()
    return Count(min(count, limit), exact=count <= limit)


def scan_columns(rows: QuerySet, key: str, columns: Sequence[str], matcher: TextMatcher) -> Iterator[str]:
    """Yield the key of each row with a term in these columns. Making models would take ten times as long."""
    is_json = [rows.model._meta.get_field(name).get_internal_type() == "JSONField" for name in columns]
    for row_key, *texts in rows.values_list(key, *(Cast(name, TextField()) for name in columns)).iterator():
        flat = " ".join(filter(None, texts))
        if "\\" in flat or matcher.may_be_in(flat):  # In JSON, an escape may stand for any letter.
            values = [json.loads(text) if text and parse else text for text, parse in zip(texts, is_json, strict=True)]
            if matcher.occur_in(values):
                yield row_key
