"""Finds tenants by what someone types, and pages them in the order of their tree."""

import re
from typing import Any

from django.db.models import Q, QuerySet, Value
from django.db.models.functions import Replace
from django.http import HttpRequest

from memadmin.core.web.pagination import paginate
from memadmin.tenants.models import Tenant

MOST_WORDS = 10
# Each tenant's descendants come straight after it. By path alone, "acme-eu" would come before "acme/bot".
TREE_ORDER = Replace("path", Value("/"), Value(" "))


def search_tenants(tenants: QuerySet[Tenant], text: str) -> QuerySet[Tenant]:
    """Return the tenants that have each word of the text in their name or their path, in any letter case."""
    words = set(text.split())
    if len(words) > MOST_WORDS:  # So many can only be a whole name.
        words = {text.strip()}
    for word in words:
        if not word.isprintable():
            return tenants.none()
        # SQLite's LIKE knows the letter case of ASCII alone, which is all that a path can have.
        matches = Q(name__icontains=word) | Q(path__icontains=word)
        tenants = tenants.filter(matches if word.isascii() else Q(name__iregex=re.escape(word)))
    return tenants


def load_in_order(pks: list[int]) -> list[Tenant]:
    """Load a page's tenants. Their ids are sorted first, since sorting whole rows with their parents is slow."""
    tenants = Tenant.objects.order_by().in_bulk(pks)
    return [tenants[pk] for pk in pks]


def list_first(tenants: QuerySet[Tenant], count: int) -> list[Tenant]:
    """Return the first few tenants by path, which an index has in order, as a tree."""
    return sorted(tenants.order_by("path")[:count], key=lambda tenant: tenant.parts)


def paginate_tenants(request: HttpRequest, tenants: QuerySet[Tenant]) -> dict[str, Any]:
    """Return the context of `tenant_list`: the requested page of the tenants that match `?q=`."""
    text = request.GET.get("q", "").strip()
    pks, pager = paginate(request, search_tenants(tenants, text).order_by(TREE_ORDER).values_list("pk", flat=True))
    searchable = bool(text or pager.previous or pager.next)
    return {"tenants": load_in_order(pks), "pager": pager, "searchable": searchable}
