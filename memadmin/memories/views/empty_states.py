"""Says which one change to an empty list would find something, and how many."""

import copy
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import TypeVar

from memadmin.backends.contract import Count
from memadmin.core.access import Access
from memadmin.core.web import links
from memadmin.core.web.forms import FilterForm
from memadmin.tenants.middleware import StaffRequest

F = TypeVar("F", bound=FilterForm)
FilterChange = tuple[str, dict[str, str]]  # What to call it, and the new values of the form's fields.

MOST_SHOWN = 3


@dataclass(frozen=True)
class Remedy:
    label: str
    url: str
    count: Count


def pick_remedies(*candidates: Iterable[Remedy]) -> list[Remedy]:
    """Return the first few remedies that find something. Each costs a count, so the later ones are never made."""
    return list(islice((remedy for remedy in chain(*candidates) if remedy.count.value), MOST_SHOWN))


def suggest_remedies(
    request: StaffRequest,
    form: F,
    count: Callable[[Access, F], Count],
    *,
    likely: Iterable[FilterChange] = (),
    elsewhere: Iterable[Remedy] = (),
) -> list[Remedy]:
    """Try the page's own `likely` changes, dropping each filter, and the same search `elsewhere`."""

    def try_changes(changes: Iterable[FilterChange]) -> Iterator[Remedy]:
        for label, change in changes:
            changed = copy.copy(form)
            changed.cleaned_data = form.cleaned_data | change
            url = links.get_current_url(request, after=None, open=None, **change)
            yield Remedy(label, url, count(request.access, changed))

    filters = (field for field in form if field.name not in form.chipless_fields or field.name in form.chipless_filters)
    removals = ((f"Remove the filter “{field.label}”", {field.name: ""}) for field in filters if field.data)
    clearing = [("Clear the search", {"q": ""})] if form.cleaned_data.get("q") else []
    everywhere = suggest_all_tenants(request, lambda access: count(access, form))
    return pick_remedies(try_changes(likely), try_changes(removals), everywhere, elsewhere, try_changes(clearing))


def suggest_all_tenants(request: StaffRequest, count: Callable[[Access], Count]) -> Iterator[Remedy]:
    if request.GET.get("at") and request.full_access != request.access:
        url = links.get_current_url(request, at=None, after=None, open=None)
        yield Remedy("Look in all tenants", url, count(request.full_access))
