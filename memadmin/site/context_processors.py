"""What surrounds every page: the brand, the tenant switcher and the sections."""

from typing import Any

from django.conf import settings
from django.urls import reverse
from django.utils.functional import SimpleLazyObject

from memadmin.core.access import Permission
from memadmin.site.attention import find_menu_badge
from memadmin.site.sections import find_section, group_sections, list_sections
from memadmin.site.switcher import build_switcher
from memadmin.tenants.brands import appearance
from memadmin.tenants.middleware import StaffRequest


def page_layout(request: StaffRequest) -> dict[str, Any]:
    """Return the layout's context. Fragments and error pages use little of it, so what needs a query is lazy."""
    context: dict[str, Any] = {
        "demo": settings.DEMO,
        "brand": SimpleLazyObject(lambda: appearance.get_request_brand(request)),
    }
    access = getattr(request, "access", None)
    if not access:
        return context
    offered = list_sections(access)
    current = find_section(offered, request.path)
    return context | {
        "may": {permission.value: access.allows(permission) for permission in Permission},
        "section_groups": lambda: [
            (name, [(section, find_menu_badge(access, section.route)) for section in group])
            for name, group in group_sections(offered)
        ],
        "section": current,
        "tabs": [
            {"label": tab.label, "route": tab.route, "current": request.path.startswith(reverse(tab.route))}
            for tab in (current.tabs if current else ())
            if (request.full_access.allows(tab.permission, ()) if tab.for_operators else access.allows(tab.permission))
        ],
        "switcher": SimpleLazyObject(lambda: build_switcher(request, current)),
    }
