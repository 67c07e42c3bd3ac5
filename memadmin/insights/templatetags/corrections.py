"""What a retraction shows on its memory's pane."""

from typing import Any

from django import template

from memadmin.backends.memory import Memory
from memadmin.insights.corrections import copies

register = template.Library()

MOST_LINKS = 5  # Of each kind.


@register.inclusion_tag("corrections/copies.html", takes_context=True)
def retracted_copies(context: template.Context, memory: Memory) -> dict[str, Any]:
    found = copies.get_copy_report(memory.handle)
    kinds = {"Memory to check": found.left, "Copy in the trash": found.trashed, "Corrected copy": found.corrected}
    links = [
        (f"{label} ({number})" if len(handles) > 1 else label, handle)
        for label, handles in kinds.items()
        for number, handle in enumerate(handles[:MOST_LINKS], 1)
    ]
    tone = "warning" if found.left or found.pending or found.unfinished else "info"
    return {"summary": copies.summary(found), "tone": tone, "links": links, "back": context.get("back")}
