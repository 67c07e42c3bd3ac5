"""What the review queue shows beside its items, and on other pages."""

from django import template

from memadmin.insights.review import decisions, queue

register = template.Library()
register.simple_tag(lambda access, person: queue.count_items(access, person=person.digest), name="open_reviews")


@register.simple_tag
def review_choices(case: queue.ReviewCase) -> dict[str, decisions.PairResolution]:
    """Return what each decision on a pair would do, by the decision's name."""
    if case.item.kind not in (decisions.Kind.CONFLICT, decisions.Kind.DUPLICATE):
        return {}
    return {"older": decisions.plan_resolution(case, newer=False), "newer": decisions.plan_resolution(case, newer=True)}
