"""Puts a fact's messages on its pane, which belongs to a package below this one."""

from typing import Any

from django import template

from memadmin.agents.extraction import sources
from memadmin.backends.memory import Memory

register = template.Library()


@register.inclusion_tag("memories/sources.html", takes_context=True)
def source_messages(context: template.RequestContext, memory: Memory) -> dict[str, Any]:
    said, count = sources.behind(context["request"].access, memory)
    return {"said": said, "earlier": count - len(said)}
