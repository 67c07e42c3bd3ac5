"""Pages a list, by `page` and `page_size` or by `offset` and `limit`."""

from dataclasses import dataclass
from typing import TypeVar

from django.http import HttpRequest
from pydantic import Field

from memadmin.agents.mem0_options import Operation
from memadmin.api.inputs import ArgumentsIn, Size
from memadmin.api.mem0.schemas import PageOut
from memadmin.core.errors import Invalid

T = TypeVar("T")

PAGE_SIZE = 100
# For clients that never page, and take what they are given for the whole.
UNPAGED = 10_000
_MAX_POSITION = 10**9


@dataclass(frozen=True)
class PageWindow:
    offset: int
    size: int
    numbered: bool

    def build_page(self, request: HttpRequest, results: list[T], count: int) -> PageOut[T]:
        next_offset = self.offset + self.size
        return {
            "count": count,
            "next": self._build_link(request, next_offset) if next_offset < count else None,
            "previous": self._build_link(request, max(self.offset - self.size, 0)) if self.offset else None,
            "results": results,
        }

    def _build_link(self, request: HttpRequest, offset: int) -> str:
        query = request.GET.copy()
        if self.numbered:
            query["page"] = str(offset // self.size + 1)
        else:
            query["offset"] = str(offset)
        return request.build_absolute_uri(f"?{query.urlencode()}")


class PageIn(ArgumentsIn):
    operation = Operation.BROWSE

    page: int | None = Field(None, ge=1, le=_MAX_POSITION)
    page_size: Size | None = None
    offset: int | None = Field(None, ge=0, le=_MAX_POSITION, description="In place of `page`.")
    limit: Size | None = Field(None, description="The same as `page_size`.")
    top_k: Size | None = Field(None, description="The same as `page_size`.")

    @property
    def size(self) -> int | None:
        return self.page_size or self.limit or self.top_k

    def get_window(self, default_size: int = PAGE_SIZE) -> PageWindow:
        if self.page and self.offset is not None:
            raise Invalid("Send `page` or `offset`, not both.", field="offset")
        size = self.size or default_size
        return PageWindow(self.offset or ((self.page or 1) - 1) * size, size, numbered=self.offset is None)
