"""Shows the lists of memories, each with the open memory beside it."""

from collections.abc import Callable, Iterator
from typing import Any

from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from memadmin.backends.contract import Count
from memadmin.backends.inference.registry import has_model
from memadmin.core.access import Access, Permission
from memadmin.core.errors import NotFound, Unavailable
from memadmin.core.web import links
from memadmin.core.web.pagination import build_pager, get_cursor, get_number_cursor
from memadmin.core.web.responses import is_htmx_target, render_list
from memadmin.memories import hooks
from memadmin.memories.filter_forms import MemoryFilters, TrashFilters
from memadmin.memories.read import search, staff_reads
from memadmin.memories.views.empty_states import Remedy, suggest_remedies
from memadmin.memories.write import bulk
from memadmin.tenants.middleware import StaffRequest, requires_permission
from memadmin.tenants.permissions import AccessibleTenants


def render_with_detail(
    request: StaffRequest, template: str, listing: Callable[[], dict[str, Any]], *, searchable: bool = True
) -> HttpResponse:
    """Render a list, and the memory that `?open=` names. When htmx asks only for the memory, the list is not read."""
    context: dict[str, Any] = {"back": links.get_current_url(request)}
    handle = request.GET.get("open")
    if handle:
        try:
            context["detail"] = staff_reads.get_detail(request.access, handle)
        except NotFound:
            context["detail_missing"] = True
        except Unavailable as failure:
            context["detail_fault"] = str(failure)
    if is_htmx_target(request, "detail"):
        return render(request, "memories/pane.html", context)
    return (render_list if searchable else render)(request, template, context | listing())


@require_safe
@requires_permission(Permission.READ)
def memories(request: StaffRequest) -> HttpResponse:
    def listing() -> dict[str, Any]:
        form = MemoryFilters(request)
        if not form.is_valid():
            return {"form": form}
        results = search.find_memories(request.access, form.build_query(), cursor=get_cursor(request))
        shows_record = any(row.memory.namespace for row in results.rows)
        if not (shows_record or hooks.has_records(AccessibleTenants(request.access, Permission.READ))):
            form.hide_record_filters()
        by_words = results.reading is search.QueryKind.WORDS
        return {
            "form": form,
            "results": results,
            "pager": build_pager(request, results.next_cursor),
            "marked": form.cleaned_data["q"] if by_words else "",
            "words_alone": by_words and _lacks_embedding_model(request),
            "remedies": [] if results.rows or results.gaps else _suggest_for_memories(request, form, results),
        }

    return render_with_detail(request, "memories/list.html", listing)


@require_safe
@requires_permission(Permission.READ)
def trash(request: StaffRequest) -> HttpResponse:
    def listing() -> dict[str, Any]:
        form = TrashFilters(request).require_valid()
        data = form.cleaned_data
        before = get_number_cursor(request)
        page = staff_reads.list_trash(request.access, text=data["q"], person=data["person"], before=before)
        pager = build_pager(request, page.next_cursor)
        context = {"form": form, "page": page, "pager": pager, "batches": bulk.list_recent(request.user)}
        return context | {"remedies": [] if page.rows else _suggest_for_trash(request, form)}

    return render_with_detail(request, "memories/trash.html", listing)


def suggest_memory_search(request: StaffRequest, text: str) -> Iterator[Remedy]:
    """Yield a search of the memories, for another list whose search found nothing."""
    if text:
        found = search.count_matches(request.access, search.SearchQuery(text))
        yield Remedy("Search the memories", links.build_url(request, "memories:memories", q=text), found)


def _suggest_for_memories(request: StaffRequest, form: MemoryFilters, results: search.SearchResults) -> list[Remedy]:
    def in_trash(text: str) -> Iterator[Remedy]:
        if all(field.data == text for field in form.filters if field.data):  # The trash has none of the other filters.
            found = staff_reads.count_trash(request.access, text=text)
            yield Remedy("Look in the trash", links.build_url(request, "memories:trash", q=text), found)

    by_words = [("Search the text instead", {"words": "1"})] if results.reading is search.QueryKind.PERSON else []
    return suggest_remedies(
        request,
        form,
        lambda access, other: search.count_matches(access, other.build_query()),
        likely=[*by_words, *form.suggest_changes()],
        elsewhere=in_trash(form.cleaned_data["q"] or form.cleaned_data["person"]),
    )


def _suggest_for_trash(request: StaffRequest, form: TrashFilters) -> list[Remedy]:
    def count(access: Access, other: TrashFilters) -> Count:
        return staff_reads.count_trash(access, text=other.cleaned_data["q"], person=other.cleaned_data["person"])

    return suggest_remedies(request, form, count, elsewhere=suggest_memory_search(request, form.cleaned_data["q"]))


def _lacks_embedding_model(request: StaffRequest) -> bool:
    """Return whether a search goes by words alone. Only the local store needs our embedding model, not Mem0."""
    if has_model():
        return False
    return bool(AccessibleTenants(request.access, Permission.READ).local_scopes)
