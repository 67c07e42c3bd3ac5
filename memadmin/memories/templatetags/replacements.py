"""Says, in a memory's pane, what took its place."""

from typing import Any

from django import template

from memadmin.backends.memory import Memory
from memadmin.core.errors import NotFound, Unavailable
from memadmin.memories.read import replacements
from memadmin.memories.stores import Stores
from memadmin.memories.write import trash

register = template.Library()


@register.inclusion_tag("memories/replacement.html", takes_context=True)
def replacement_notice(context: template.RequestContext, memory: Memory) -> dict[str, Any]:
    stores = Stores(context["request"].access)
    handle = replacements.locate(stores, [memory]).get(memory.handle)
    notice = {"request": context["request"], "memory": memory, "handle": handle}
    if not handle:
        return notice
    try:
        _, trashed = trash.live_or_trashed(stores, handle)
    except NotFound:
        return notice | {"handle": None, "missing": True}
    except Unavailable:  # The link can still be tried.
        return notice
    return notice | {"trashed": bool(trashed)}
