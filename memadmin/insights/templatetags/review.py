"""What the review queue shows beside its items and on other pages, and a retraction on its memory's pane."""

from typing import Any

from django import template

from memadmin.backends.memory import Memory
from memadmin.insights.corrections import copies
from memadmin.insights.review import decisions, queue

register = template.Library()
register.simple_tag(lambda access, person: queue.count_items(access, person=person.digest), name="open_reviews")

MOST_LINKS = 5  # Of each kind.


@register.simple_tag
def review_choices(loaded: queue.LoadedItem) -> dict[str, decisions.PairResolution]:
    """Return what each decision on a pair would do, by the decision's name."""
    if loaded.item.kind not in (decisions.Kind.CONFLICT, decisions.Kind.DUPLICATE):
        return {}
    return {side: decisions.plan_resolution(loaded, newer=side == "newer") for side in ("older", "newer")}


@register.inclusion_tag("corrections/copies.html", takes_context=True)
def retracted_copies(context: template.Context, memory: Memory) -> dict[str, Any]:
    report = copies.get_copy_report(memory.handle)
    kinds = {"Memory to check": report.left, "Copy in the trash": report.trashed, "Corrected copy": report.corrected}
    links = [
        (f"{label} ({number})" if len(handles) > 1 else label, handle)
        for label, handles in kinds.items()
        for number, handle in enumerate(handles[:MOST_LINKS], 1)
    ]
    tone = "warning" if report.left or report.pending or report.unfinished else "info"
    return {"summary": report.summary, "tone": tone, "links": links, "back": context.get("back")}
