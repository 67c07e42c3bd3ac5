"""Counts the junk and the deletes among agents' writes. Calls and recalls are counted by the API's guard."""

from django.utils import timezone

from memadmin.agents.usage import activity
from memadmin.backends.contract import Outcome
from memadmin.insights.detectors.junk import is_junk
from memadmin.memories.stores import Stores
from memadmin.memories.write.revisions import Act, register_listener
from memadmin.trail.actions import Action


@register_listener
def _count_writes(stores: Stores, act: Act, outcomes: list[Outcome]) -> None:
    actor = stores.access.actor
    if not actor.is_agent:
        return
    if act.action is Action.MEMORY_DELETED:  # One person who asks to be forgotten is no burst.
        activity.count_traffic(actor.number, timezone.now(), deletes=1 if act.forgets else len(outcomes))
    elif act.action in (Action.MEMORY_ADDED, Action.MEMORY_UPDATED):
        junk = sum(is_junk(outcome.memory.text) for outcome in outcomes if outcome.memory.text)
        if junk:
            activity.count_traffic(actor.number, timezone.now(), junk=junk)
