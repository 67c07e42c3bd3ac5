"""Adds, lists and removes retention rules, and finds the memories that one applies to."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import Prefetch, Q, QuerySet
from django.utils import timezone

from memadmin.backends.contract import Count
from memadmin.backends.filters import Condition, Field, Filter, Op, all_of, build_special_filter, equals, present
from memadmin.backends.memory import Memory
from memadmin.core import validation
from memadmin.core.access import Access, Permission
from memadmin.core.cli.field_options import set_fields
from memadmin.core.db.locking import locked
from memadmin.core.errors import Conflict, Invalid, NotFound
from memadmin.core.unicode import compose
from memadmin.memories import audit_events
from memadmin.memories.read import search
from memadmin.memories.stores import DisplayedMemory, Stores
from memadmin.memories.write import trash
from memadmin.people import legal_holds
from memadmin.privacy.erasure.targets import open_stores
from memadmin.privacy.retention.models import RetentionRule, RetentionRun
from memadmin.tenants import policies, suspension, tree
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import list_accessible_tenants, select_accessible_tenants
from memadmin.trail import chains
from memadmin.trail.actions import Action

CONDITIONS = ("memory_class", "category", "special_category", "age_days", "idle_days")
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


def draft_rule(access: Access, tenant: Tenant, conditions: Mapping[str, object]) -> RetentionRule:
    """Return a validated rule that is not saved, to preview or to add."""
    access.require(Permission.PRIVACY, tenant.parts)
    tree.require_project_or_app(tenant)
    rule = RetentionRule(tenant=tenant)
    if not set_fields(rule, conditions, allowed=CONDITIONS):
        raise Invalid("Give a class, a category or a number of days. A rule with none would delete every memory.")
    rule.category = validation.clean_label(rule.category, "category") if rule.category else ""
    return rule


def add_rule(access: Access, tenant: Tenant, conditions: Mapping[str, object]) -> RetentionRule:
    rule = draft_rule(access, tenant, conditions)
    with locked(tenant.lock_path):
        suspension.require_no_tombstone(tenant)
        existing = (
            get_active_rules().filter(tenant=tenant, **{name: getattr(rule, name) for name in CONDITIONS}).first()
        )
        if existing:
            raise Conflict(f"{tenant.path} already has this rule, as {existing.reference}.")
        rule.save()
        _record_decision(access, rule, policies.ON)
        details = {name: getattr(rule, name) for name in ("memory_class", "age_days", "idle_days")}
        details["by_category"] = bool(rule.category) or None  # Its name is free text.
        details["special_category"] = rule.special_category or None
        chains.append_event(tenant.chain, access.actor, Action.RETENTION_ADDED, rule=rule.pk, **details)
        return rule


def remove_rule(access: Access, pk: int) -> RetentionRule:
    """Stop a rule, and any run of it. Its row and its runs stay, as evidence."""
    rule = get_rule(access, pk)
    with locked(rule.tenant.lock_path):
        _record_decision(access, rule, None)
        if get_active_rules().filter(pk=pk).update(removed_at=timezone.now()):
            chains.append_event(rule.tenant.chain, access.actor, Action.RETENTION_REMOVED, rule=rule.pk)
        return rule


def get_active_rules() -> QuerySet[RetentionRule]:
    return RetentionRule.objects.filter(removed_at=None)


def get_project_rules(project: Tenant) -> QuerySet[RetentionRule]:
    """Return the active rules of a project and of its apps."""
    return get_active_rules().filter(Q(tenant=project) | Q(tenant__parent=project))


def list_rules(access: Access) -> QuerySet[RetentionRule]:
    """Return the active rules, each with its `last_run`."""
    latest = Prefetch("runs", RetentionRun.objects.order_by("-pk")[:1], to_attr="latest")
    rules = _get_visible_rules(access).filter(removed_at=None)
    return rules.order_by("tenant__path", "pk").prefetch_related(latest)


def list_inherited(access: Access) -> list[RetentionRule]:
    """Return the rules of projects of which only some apps are accessible. They apply to those apps too."""
    if access.allows(Permission.PRIVACY, ()):
        return []
    tenants = list_accessible_tenants(access, Permission.PRIVACY)
    above = {tenant.project for tenant in tenants if tenant.app_id} - set(tenants)
    return list(get_active_rules().filter(tenant__in=above).order_by("pk"))


def get_rule(access: Access, pk: int) -> RetentionRule:
    rule = _get_visible_rules(access).filter(pk=pk).first()
    if not rule:
        raise NotFound("There is no such retention rule here.")
    return rule


def is_imposed(access: Access, rule: RetentionRule) -> bool:
    """Return whether someone with a higher role added the rule, so that this actor cannot remove it."""
    return policies.get_imposed_limit(access, rule.tenant, f"retention:{rule.pk}", Permission.PRIVACY) is not None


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
    special = [build_special_filter(rule.special_category)] if rule.special_category else []
    return all_of(*(equals(field, value) for field, value in named if value), *special, *in_a_run)


def _record_decision(access: Access, rule: RetentionRule, leeway: int | None) -> None:
    label = f"The rule {rule.reference}"
    name = f"retention:{rule.pk}"
    policies.enforce_protection(access, rule.tenant, name, leeway, label=label, permission=Permission.PRIVACY)


def _get_visible_rules(access: Access) -> QuerySet[RetentionRule]:
    access.require(Permission.PRIVACY)
    rules = RetentionRule.objects.filter(tenant__in=select_accessible_tenants(access, Permission.PRIVACY))
    return rules.select_related("tenant__parent__parent")
