"""The lists of memories, each with the open memory beside it."""

from collections.abc import Callable
from typing import Any

from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from memadmin.backends.local.embedder import has_model
from memadmin.core import links
from memadmin.core.access import Permission
from memadmin.core.errors import NotFound, Unavailable
from memadmin.core.pages import render_list, wants
from memadmin.memories import bulk, finding, viewing
from memadmin.memories.views.filters import MemoryFilters, TrashFilters
from memadmin.tenants.gate import StaffRequest, needs
from memadmin.tenants.reach import Reach


def beside_detail(
    request: StaffRequest, template: str, listing: Callable[[], dict[str, Any]], *, searchable: bool = True
) -> HttpResponse:
    """A list, and the memory that `?open=` names. When htmx asks only for that, the list is not read."""
    context: dict[str, Any] = {"back": links.here(request)}
    if handle := request.GET.get("open"):
        try:
            context["detail"] = viewing.detail(request.access, handle)
        except NotFound:
            context["detail_missing"] = True
        except Unavailable as failure:
            context["detail_fault"] = str(failure)
    if wants(request, "detail"):
        return render(request, "memories/pane.html", context)
    return (render_list if searchable else render)(request, template, context | listing())


@require_safe
@needs(Permission.READ)
def memories(request: StaffRequest) -> HttpResponse:
    def listing() -> dict[str, Any]:
        form = MemoryFilters(request)
        if not form.is_valid():
            return {"form": form}
        results = finding.find(request.access, form.query(), cursor=links.cursor(request))
        by_words = results.reading is finding.Reading.WORDS
        return {
            "form": form,
            "results": results,
            "pager": links.pager(request, results.next_cursor),
            "marked": form.cleaned_data["q"] if by_words else "",
            "words_alone": by_words and _lacks_meaning(request),
        }

    return beside_detail(request, "memories/list.html", listing)


@require_safe
@needs(Permission.READ)
def trash(request: StaffRequest) -> HttpResponse:
    def listing() -> dict[str, Any]:
        form = TrashFilters(request).required()
        text, person = form.cleaned_data["q"], form.cleaned_data["person"]
        page = viewing.trash_page(request.access, text=text, person=person, before=links.number_cursor(request))
        pager = links.pager(request, page.next_cursor)
        return {"form": form, "page": page, "pager": pager, "batches": bulk.recent(request.user)}

    return beside_detail(request, "memories/trash.html", listing)


def _lacks_meaning(request: StaffRequest) -> bool:
    """Only the own store needs our embedding model. Mem0 has its own."""
    return not has_model() and not all(each.remote for each in Reach(request.access, Permission.READ).projects.values())
