"""Adds, lists and removes retention rules."""

from collections.abc import Mapping

from django.db import transaction
from django.db.models import Prefetch, Q, QuerySet
from django.utils import timezone

from memadmin.core import validation
from memadmin.core.access import Access, Permission
from memadmin.core.cli.field_options import set_fields
from memadmin.core.errors import Conflict, Invalid, NotFound
from memadmin.privacy.retention.models import RetentionRule, RetentionRun
from memadmin.tenants import policies, tree
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import list_accessible_tenants
from memadmin.trail import chains
from memadmin.trail.actions import Action

CONDITIONS = ("memory_class", "category", "age_days", "idle_days")


def draft_rule(access: Access, tenant: Tenant, conditions: Mapping[str, object]) -> RetentionRule:
    """Return a validated rule that is not saved, to preview or to add."""
    access.require(Permission.PRIVACY, tenant.parts)
    tree.require_project_or_app(tenant)
    rule = RetentionRule(tenant=tenant)
    if not set_fields(rule, conditions, allowed=CONDITIONS):
        raise Invalid("Give a class, a category or a number of days. A rule with none would delete every memory.")
    rule.category = validation.clean_label(rule.category, "category") if rule.category else ""
    return rule


@transaction.atomic
def add_rule(access: Access, tenant: Tenant, conditions: Mapping[str, object]) -> RetentionRule:
    rule = draft_rule(access, tenant, conditions)
    existing = get_active_rules().filter(tenant=tenant, **{name: getattr(rule, name) for name in CONDITIONS}).first()
    if existing:
        raise Conflict(f"{tenant.path} already has this rule, as {existing.reference}.")
    rule.save()
    _record_decision(access, rule, policies.ON)
    details = {name: getattr(rule, name) for name in ("memory_class", "age_days", "idle_days")}
    details["by_category"] = bool(rule.category) or None  # Its name is free text.
    chains.append_event(tenant.chain, access.actor, Action.RETENTION_ADDED, rule=rule.pk, **details)
    return rule


@transaction.atomic
def remove_rule(access: Access, pk: int) -> RetentionRule:
    """Stop a rule, and any run of it. Its row and its runs stay, as evidence."""
    rule = get_rule(access, pk)
    _record_decision(access, rule, None)
    if get_active_rules().filter(pk=pk).update(removed_at=timezone.now()):
        chains.append_event(rule.tenant.chain, access.actor, Action.RETENTION_REMOVED, rule=rule.pk)
    return rule


def get_active_rules() -> QuerySet[RetentionRule]:
    return RetentionRule.objects.filter(removed_at=None)


def get_project_rules(project: Tenant) -> QuerySet[RetentionRule]:
    """Return the active rules of a project and of its apps."""
    return get_active_rules().filter(Q(tenant=project) | Q(tenant__parent=project))


def list_rules(access: Access) -> list[RetentionRule]:
    """Return the active rules, each with its `last_run`."""
    latest = Prefetch("runs", RetentionRun.objects.order_by("-pk")[:1], to_attr="latest")
    rules = _get_visible_rules(access).filter(removed_at=None)
    return list(rules.order_by("tenant__path", "pk").prefetch_related(latest))


def list_inherited(access: Access) -> list[RetentionRule]:
    """Return the rules of projects of which only some apps are accessible. They apply to those apps too."""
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


def _record_decision(access: Access, rule: RetentionRule, leeway: int | None) -> None:
    label = f"The rule {rule.reference}"
    name = f"retention:{rule.pk}"
    policies.enforce_protection(access, rule.tenant, name, leeway, label=label, permission=Permission.PRIVACY)


def _get_visible_rules(access: Access) -> QuerySet[RetentionRule]:
    access.require(Permission.PRIVACY)
    rules = RetentionRule.objects.filter(tenant__in=list_accessible_tenants(access, Permission.PRIVACY))
    return rules.select_related("tenant__parent__parent")
