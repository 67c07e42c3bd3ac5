"""Pages through the section's lists."""

from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest

from memadmin.core import links

PAGE = 50


def paged(request: HttpRequest, rows: QuerySet[Any]) -> dict[str, Any]:
    """By offset: these lists grow by a few rows a day."""
    start = links.number_cursor(request) or 0
    found = list(rows[start : start + PAGE + 1])
    return {"rows": found[:PAGE], "pager": links.pager(request, str(start + PAGE) if len(found) > PAGE else "")}
