"""Pages the dashboard's lists, by a cursor that travels in `?after=`.

Django's Paginator does not fit: it counts every row, and its numbered pages shift when rows are added above them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from django.db.models import QuerySet
from django.http import HttpRequest

from memadmin.core.errors import Invalid
from memadmin.core.web import links

PAGE_SIZE = 50
PAGES_REMEMBERED = 20

T = TypeVar("T")


@dataclass(frozen=True)
class Pager:
    """The URLs of the previous and the next page, each blank if there is none."""

    previous: str
    next: str


def get_cursor(request: HttpRequest, param: str = "after") -> str:
    return request.GET.get(param, "")


def get_number_cursor(request: HttpRequest, param: str = "after") -> int | None:
    cursor = get_cursor(request, param)
    if cursor and not links.is_row_number(cursor):
        raise make_cursor_error()
    return int(cursor) if cursor else None


def make_cursor_error() -> Invalid:
    return Invalid("This page's address is damaged. Go back to the first page.")


def take_page(
    rows: Sequence[T] | QuerySet[Any, T], cursor_of: Callable[[T], object] = str, size: int = PAGE_SIZE
) -> tuple[list[T], str]:
    """Return the first page of `rows`, and the cursor of its last row if more rows follow."""
    found = list(rows[: size + 1])
    next_cursor = str(cursor_of(found[size - 1])) if len(found) > size else ""
    return found[:size], next_cursor


def paginate(request: HttpRequest, rows: Sequence[T] | QuerySet[Any, T], param: str = "after") -> tuple[list[T], Pager]:
    """Return the requested page and its pager. The cursor is an offset, which suits a list that grows slowly.

    A second list on one page names a `param` of its own.
    """
    start = get_number_cursor(request, param) or 0
    page, next_cursor = take_page(rows[start:], lambda row: start + PAGE_SIZE)
    return page, build_pager(request, next_cursor, param)


def build_pager(request: HttpRequest, next_cursor: str, param: str = "after") -> Pager:
    # A cursor only leads forward, so the URL keeps the last few to go back by.
    cursors = request.GET.getlist(param)
    next_url = links.get_current_url(request, **{param: [*cursors, next_cursor][-PAGES_REMEMBERED:]}, open=None)
    previous_url = links.get_current_url(request, **{param: cursors[:-1]}, open=None)
    return Pager(previous_url if cursors else "", next_url if next_cursor else "")
