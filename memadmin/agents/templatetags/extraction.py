"""Shows a fact's source messages on its pane. It is a tag because `memories` may not import this package."""

from typing import Any

from django import template

from memadmin.agents.extraction import sources
from memadmin.backends.memory import Memory

register = template.Library()


@register.inclusion_tag("memories/sources.html", takes_context=True)
def source_messages(context: template.RequestContext, memory: Memory) -> dict[str, Any]:
    messages, count = sources.list_source_messages(context["request"].access, memory)
    return {"source_messages": messages, "earlier": count - len(messages)}
