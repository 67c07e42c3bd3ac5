"""Finds the memories that a retention rule applies to, and previews them."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.utils import timezone

from memadmin.backends.contract import Count
from memadmin.backends.filters import Condition, Field, Filter, Op, all_of, equals, present
from memadmin.backends.memory import Memory
from memadmin.core.access import Access
from memadmin.core.unicode import compose
from memadmin.memories import audit_events
from memadmin.memories.read import search
from memadmin.memories.stores import DisplayedMemory, Stores
from memadmin.memories.write import trash
from memadmin.people import legal_holds
from memadmin.privacy.erasure.targets import open_stores
from memadmin.privacy.retention.models import RetentionRule, RetentionRun
from memadmin.trail.actions import Action

SAMPLE_SIZE = 5
MAX_PREVIEW_READ = 5_000  # For a preview, which someone waits for.


@dataclass(frozen=True)
class RulePreview:
    going: Count
    held: int
    sample: list[DisplayedMemory]
    flag: RetentionRun.Flag | None

    @property
    def others(self) -> int:
        return self.going.value - len(self.sample)


def build_filter(rule: RetentionRule, now: datetime) -> Filter:
    """Return as much of the rule as a filter can express. Whether a run is idle is left to `select_due`."""
    ages = ((Field.CREATED_AT, rule.age_days), (Field.UPDATED_AT, rule.idle_days))
    old_enough = [Condition(field, Op.LTE, now - timedelta(days)) for field, days in ages if days]
    return all_of(build_ageless_filter(rule), *old_enough)


def select_due(rule: RetentionRule, stores: Stores, found: list[Memory], now: datetime) -> list[Memory]:
    """Drop the memories of active runs. Any write keeps a whole run, even in a class or category outside the rule."""
    if not rule.idle_days:
        return found
    recent = Condition(Field.UPDATED_AT, Op.GTE, now - timedelta(rule.idle_days))
    same_runs = equals(Field.RUN_ID, *{memory.run_id for memory in found})
    active = {(run.app_id, compose(run.value)) for run in stores.groups(all_of(same_runs, recent), Field.RUN_ID)}
    return [memory for memory in found if (memory.app_id, compose(memory.run_id or "")) not in active]


def explain_no_match(stores: Stores, rule: RetentionRule) -> RetentionRun.Flag:
    """Tell a misspelt rule from one whose time has not come."""
    first_chunk = next(search.walk_chunks(stores, build_ageless_filter(rule)), None)
    return RetentionRun.Flag.NOT_YET if first_chunk else RetentionRun.Flag.NO_MATCH


def preview_rule(access: Access, rule: RetentionRule) -> RulePreview:
    """Return what the rule would move to the trash now. The rule need not be saved."""
    stores = open_stores(access, rule.tenant)
    now = timezone.now()
    where = build_filter(rule, now)
    sample: list[Memory] = []
    read = going = held = 0
    exact = True
    for found in search.walk_chunks(stores, where):
        if read >= MAX_PREVIEW_READ:
            exact = False
            break
        old = select_due(rule, stores, found, now)
        deletable = trash.filter_deletable(stores, old)
        read += len(found)
        going += len(deletable)
        held += len(old) - len(deletable)
        sample += deletable[: SAMPLE_SIZE - len(sample)]
    count = Count(going, exact)
    if not (exact or rule.idle_days or legal_holds.select_active_holds().exists()):
        count = stores.count(where)
    audit_events.record(stores, Action.MEMORY_LISTED, sample)
    flag = explain_no_match(stores, rule) if exact and not going + held else None
    return RulePreview(count, held, stores.show(sample), flag)


def build_ageless_filter(rule: RetentionRule) -> Filter:
    named = ((Field.MEMORY_CLASS, rule.memory_class), (Field.CATEGORIES, rule.category))
    in_a_run = [present(Field.RUN_ID)] if rule.idle_days else []
    return all_of(*(equals(field, value) for field, value in named if value), *in_a_run)
