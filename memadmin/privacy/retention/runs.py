"""Runs retention rules, each once a day or when asked. A run that is cut short goes on by looking again."""

from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from datetime import datetime, timedelta
from functools import partial
from itertools import takewhile
from typing import Any

from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from memadmin.backends.filter_evaluation import matches
from memadmin.backends.filters import Filter
from memadmin.backends.memory import Memory
from memadmin.core.access import SYSTEM, Access, on_behalf_of
from memadmin.core.db.locking import locked
from memadmin.core.errors import NotFound, Problem
from memadmin.core.jobs import job_handler
from memadmin.core.unicode import compose
from memadmin.memories import hooks
from memadmin.memories.hooks import READER_FACTORIES, ListingReader
from memadmin.memories.stores import Stores
from memadmin.memories.write import trash
from memadmin.memories.write.app_chunks import chunk_by_app
from memadmin.memories.write.reasons import Reason, ReasonCode
from memadmin.memories.write.revisions import Act
from memadmin.privacy.erasure.targets import open_stores
from memadmin.privacy.retention import rules
from memadmin.privacy.retention.models import RetentionRule, RetentionRun
from memadmin.tenants.models import Tenant
from memadmin.trail import chains
from memadmin.trail.actions import Action
from memadmin.trail.models import Event

State = RetentionRun.State

EVERY = timedelta(days=1)
RETRY = timedelta(hours=1)
MAX_FAILURES_COUNTED = 6  # By then the wait is a day.
# At Mem0, `RetentionReader` checks a rule each day. If it is this late, the rule runs by itself.
GRACE = timedelta(hours=2)
AgentRun = tuple[str | None, str]  # An `app_id` and a `run_id`.


@locked()
def start_run(access: Access, pk: int) -> RetentionRun:
    """Queue a run of the rule, unless one is under way."""
    rule = rules.get_rule(access, pk)
    if not rules.get_active_rules().select_for_update(no_key=True).filter(pk=pk).first():
        raise NotFound("That retention rule has been removed.")
    run = rule.runs.filter(state=State.RUNNING).first()
    if not run:
        run = rule.runs.create(actor=access.actor.ref, actor_label=access.actor.label)
        run.start()
    return run


def start_due_runs() -> None:
    now = timezone.now()
    at_mem0 = Q(rule__tenant__connection__isnull=False) | Q(rule__tenant__parent__connection__isnull=False)
    in_time = Q(created_at__gt=now - EVERY) | Q(at_mem0, created_at__gt=now - EVERY - GRACE)
    recent = Q(in_time, state=State.DONE) | Q(created_at__gt=now - RETRY)
    due = rules.get_active_rules().exclude(Exists(RetentionRun.objects.filter(recent, rule=OuterRef("pk"))))
    for rule in due.select_related("tenant"):
        if not _is_backing_off(rule, now):
            with suppress(NotFound):  # It has been removed meanwhile, and the other rules are still due.
                start_run(SYSTEM.within(rule.tenant.parts), rule.pk)


def _is_backing_off(rule: RetentionRule, now: datetime) -> bool:
    """Return whether a failing rule must wait. The wait doubles with each failure in a row, up to a day."""
    latest = rule.runs.order_by("-pk")[:MAX_FAILURES_COUNTED]
    failed = list(takewhile(lambda run: run.state == State.FAILED, latest))
    return bool(failed) and now - failed[0].created_at < min(RETRY * 2 ** (len(failed) - 1), EVERY)


@job_handler(RetentionRun)
def run_rule(run: RetentionRun) -> Iterator[int]:
    stores = open_stores(on_behalf_of(run.actor, run.actor_label), run.rule.tenant)
    try:
        yield from _sweep(run, stores)
        if not (run.deleted or run.held) and _is_active(run.rule):
            run.flag = rules.explain_no_match(stores, run.rule)
    except Problem as problem:
        run.deleted += problem.changed
        _end_run(run, stores, problem)
        raise
    _end_run(run, stores)


def _sweep(run: RetentionRun, stores: Stores) -> Iterator[int]:
    rule = run.rule
    position = run.position
    # Being old does not make a fact untrue, so nothing is retracted.
    act = Act(Action.MEMORY_DELETED, Reason(ReasonCode.OUTDATED.value, rule.reference))
    run.held = 0  # After a kill, the held memories are counted again.
    where = rules.build_filter(rule, run.created_at)
    select_due = partial(rules.select_due, rule, stores, now=run.created_at)
    if _is_active(rule):
        hooks.drop_matching_writes(stores, where, select_due)
    for found in trash.walk_until_empty(stores, where):
        for chunk in [found] if stores.uses_mem0 else chunk_by_app(found):
            # In the local store, no write or hold slips in between the check and the delete, and the counts are exact.
            with nullcontext() if stores.uses_mem0 else locked(*stores.list_lock_paths(chunk)):
                if not _is_active(rule):
                    return
                counts = trash.trash_memories(stores, act, select_due(_reload_matching(stores, chunk, where)))
                run.deleted += counts.count
                run.held += counts.held
                run.save(update_fields=["deleted", "held"])
        position += len(found)
        yield position


def _reload_matching(stores: Stores, found: list[Memory], where: Filter) -> list[Memory]:
    """Drop the memories that were edited since the listing, and no longer match. Mem0 is not asked twice."""
    if not stores.is_local(found):
        return found
    return [memory for memory in stores.get_many(memory.handle for memory in found) if matches(where, memory)]


def _is_active(rule: RetentionRule) -> bool:
    return rules.get_active_rules().filter(pk=rule.pk).exists()


@locked()
def _end_run(run: RetentionRun, stores: Stores, problem: Problem | None = None) -> None:
    run.finished_at = timezone.now()
    run.save(update_fields=["deleted", "held", "flag", "finished_at"])
    outcome = Event.Outcome.FAILED if problem else Event.Outcome.DONE
    details: dict[str, Any] = {"rule": run.rule_id, "run": run.pk, "deleted": run.deleted, "held": run.held}
    details |= {"flag": str(run.flag), "code": problem.code if problem else None}
    chains.append_event(run.rule.tenant.chain, stores.access.actor, Action.RETENTION_RAN, outcome=outcome, **details)


class RetentionReader(ListingReader):
    """Checks one rule against the daily listing at Mem0, so that a rule with nothing to delete makes no call.

    It deletes no memory itself. If one is due, it starts a run, which reads Mem0 again.
    """

    def __init__(self, rule: RetentionRule) -> None:
        super().__init__(open_stores(SYSTEM, rule.tenant), rule.tenant.project)
        self.rule = rule
        self.now = timezone.now()
        self.where = rules.build_filter(rule, self.now)
        self.deletable: set[AgentRun] = set()
        self.held: Counter[AgentRun] = Counter()
        self.active: set[AgentRun] = set()
        self.matches_at_any_age = False

    def read(self, memories: list[Memory], read_at: datetime) -> None:
        rule = self.rule
        memories = [memory for memory in memories if rule.tenant.scope.contains(memory.project_id, memory.app_id)]
        at_any_age = rules.build_ageless_filter(rule)
        self.matches_at_any_age |= any(matches(at_any_age, memory) for memory in memories)
        if rule.idle_days:
            since = self.now - timedelta(rule.idle_days)
            self.active.update(_get_agent_run(memory) for memory in memories if memory.updated_at >= since)
        old = [memory for memory in memories if matches(self.where, memory)]
        deletable = {memory.handle for memory in trash.filter_deletable(self.stores, old)} if old else set()
        self.deletable.update(_get_agent_run(memory) for memory in old if memory.handle in deletable)
        self.held.update(_get_agent_run(memory) for memory in old if memory.handle not in deletable)

    def finish(self, *, whole: bool) -> None:
        if not _is_active(self.rule):
            return
        if self.deletable - self.active or not whole:
            start_run(SYSTEM.within(self.rule.tenant.parts), self.rule.pk)
            return
        hooks.drop_matching_writes(self.stores, self.where, self._drop_active)
        held = sum(count for run, count in self.held.items() if run not in self.active)
        flag = RetentionRun.Flag.NOT_YET if self.matches_at_any_age else RetentionRun.Flag.NO_MATCH
        actor = {"actor": SYSTEM.actor.ref, "actor_label": SYSTEM.actor.label}
        _end_run(self.rule.runs.create(**actor, state=State.DONE, held=held, flag="" if held else flag), self.stores)

    def _drop_active(self, memories: list[Memory]) -> list[Memory]:
        return [memory for memory in memories if _get_agent_run(memory) not in self.active]


def _get_agent_run(memory: Memory) -> AgentRun:
    return memory.app_id, compose(memory.run_id or "")


def open_readers(stores: Stores, project: Tenant) -> Iterator[RetentionReader]:
    for rule in rules.get_project_rules(project).select_related("tenant__parent__parent"):
        if not rule.runs.filter(created_at__gt=timezone.now() - RETRY).exists():
            yield RetentionReader(rule)


READER_FACTORIES.append(open_readers)
