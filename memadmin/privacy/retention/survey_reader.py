"""Checks a project's rules against its daily listing at Mem0, so that a rule with nothing to delete makes no call."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta

from django.utils import timezone

from memadmin.backends.filter_evaluation import matches
from memadmin.backends.memory import Memory
from memadmin.core.access import SYSTEM
from memadmin.core.unicode import compose
from memadmin.memories import hooks
from memadmin.memories.hooks import READER_FACTORIES, ListingReader
from memadmin.memories.stores import Stores
from memadmin.memories.write import trash
from memadmin.privacy.retention import rule_matches, rules, runs
from memadmin.privacy.retention.models import RetentionRule, RetentionRun
from memadmin.tenants.models import Tenant

AgentRun = tuple[str | None, str]  # An `app_id` and a `run_id`.


class RetentionReader(ListingReader):
    """Checks one rule, and deletes no memory itself. If one is due, it starts a run, which reads Mem0 again."""

    def __init__(self, rule: RetentionRule) -> None:
        super().__init__(rule_matches.open_stores(SYSTEM, rule), rule.tenant.project)
        self.rule = rule
        self.now = timezone.now()
        self.where = rule_matches.build_filter(rule, self.now)
        self.deletable: set[AgentRun] = set()
        self.held: Counter[AgentRun] = Counter()
        self.active: set[AgentRun] = set()
        self.matches_at_any_age = False

    def read(self, memories: list[Memory], read_at: datetime) -> None:
        rule = self.rule
        memories = [memory for memory in memories if rule.tenant.scope.contains(memory.project_id, memory.app_id)]
        at_any_age = rule_matches.build_ageless_filter(rule)
        self.matches_at_any_age |= any(matches(at_any_age, memory) for memory in memories)
        if rule.idle_days:
            since = self.now - timedelta(rule.idle_days)
            self.active.update(_get_agent_run(memory) for memory in memories if memory.updated_at >= since)
        old = [memory for memory in memories if matches(self.where, memory)]
        deletable = {memory.handle for memory in trash.filter_deletable(self.stores, old)} if old else set()
        self.deletable.update(_get_agent_run(memory) for memory in old if memory.handle in deletable)
        self.held.update(_get_agent_run(memory) for memory in old if memory.handle not in deletable)

    def finish(self, *, whole: bool) -> None:
        if not rules.get_active_rules().filter(pk=self.rule.pk).exists():
            return
        if self.deletable - self.active or not whole:
            runs.start_run(SYSTEM, self.rule.pk)
            return
        hooks.drop_matching_writes(self.stores, self.where, self._drop_active)
        held = sum(count for run, count in self.held.items() if run not in self.active)
        flag = RetentionRun.Flag.NOT_YET if self.matches_at_any_age else RetentionRun.Flag.NO_MATCH
        runs.record_empty_run(self.stores, self.rule, held=held, flag="" if held else flag)

    def _drop_active(self, memories: list[Memory]) -> list[Memory]:
        return [memory for memory in memories if _get_agent_run(memory) not in self.active]


def _get_agent_run(memory: Memory) -> AgentRun:
    return memory.app_id, compose(memory.run_id or "")


def open_readers(stores: Stores, project: Tenant) -> Iterator[RetentionReader]:
    for rule in rules.get_project_rules(project).select_related("tenant__parent__parent"):
        if not rule.runs.filter(created_at__gt=timezone.now() - runs.RETRY).exists():
            yield RetentionReader(rule)


READER_FACTORIES.append(open_readers)
