"""Keeps tenants' deletions, suspensions, policies, approval rules and retention rules as they last were."""

from datetime import datetime
from typing import Any

from memadmin.core.db.locking import EVERYTHING, locked
from memadmin.privacy.requests.models import ApprovalRule
from memadmin.privacy.retention.models import RetentionRule
from memadmin.site.backup.ledger import erasures, rows
from memadmin.site.backup.ledger.decisions import DecisionKind
from memadmin.site.backup.ledger.events import select_unseen_events
from memadmin.site.backup.ledger.replay import Replay
from memadmin.site.tenant_admin import deletion
from memadmin.tenants.models import BRAND_FIELDS, Tenant
from memadmin.trail.actions import Action
from memadmin.trail.models import Event

_LIFECYCLE = ("id", "parent_id", "path", "created_at", "suspended_at", "closed_at", "deleted_at")
_UNDONE = ("name", "mem0_id", "name_key", "email_key", *BRAND_FIELDS)
# All the rest, so that a new policy is kept unless someone decides that it protects nobody.
POLICIES = rows.list_columns(Tenant, without=(*_LIFECYCLE, *_UNDONE, "imposed"))


def delete_tenants(replay: Replay) -> None:
    """Delete tenants in their original order, so that a slug is free again before its next owner is looked for."""
    replay.clear_tenant_cache()  # Another ledger may have deleted some.
    for erasure in replay.ledger["erasures"]:
        if not erasure["everyone"]:
            continue
        entry = replay.tenant_entries[erasure["tenant_id"]]
        tenant = replay.ensure_tenant(erasure["tenant_id"])
        if tenant.deleted_at or not entry.get("closed_at"):
            continue
        Tenant.objects.filter(pk=tenant.pk, closed_at=None).update(closed_at=entry["closed_at"])
        if entry["deleted_at"]:  # One that was still under way goes on when `serve` starts.
            erasures.apply_erasure(replay, erasure)
            with locked(EVERYTHING):
                deletion.purge_tenant(replay.access, tenant)
                replay.record(tenant.chain, "deletion")
        replay.clear_tenant_cache()


@locked(EVERYTHING)
def keep_suspensions(replay: Replay) -> None:
    """Suspend and resume tenants. The ledger may be older than the backup, so whichever was decided last wins."""
    made_at = datetime.fromisoformat(replay.ledger["made_at"])
    unseen = select_unseen_events(replay.ledger).filter(action=Action.TENANT_SUSPENDED)
    suspended_since = set(unseen.values_list("chain", flat=True))
    entries = {entry["id"]: entry for entry in replay.ledger["tenants"] if "suspended_at" in entry}
    for tenant in Tenant.objects.filter(pk__in=entries, deleted_at=None):
        suspended_at = entries[tenant.pk]["suspended_at"]
        resumed = Event.objects.filter(chain=tenant.chain, action=Action.TENANT_RESUMED)
        if suspended_at and not tenant.suspended_at and not resumed.filter(at__gt=suspended_at).exists():
            Tenant.objects.filter(pk=tenant.pk).update(suspended_at=suspended_at)
            replay.record(tenant.chain, "suspension")
        elif (
            not suspended_at
            and tenant.suspended_at
            and tenant.suspended_at < made_at
            and tenant.chain not in suspended_since
        ):
            Tenant.objects.filter(pk=tenant.pk).update(suspended_at=None)
            replay.record(tenant.chain, "reopening")


@locked(EVERYTHING)
def keep_policies(replay: Replay) -> None:
    approving = {values["org_id"] for values in replay.get_rows(ApprovalRule)}
    for values in replay.get_rows(Tenant):
        tenant = replay.find_tenant(values["id"])
        if not tenant:
            continue
        decided = [name for name in POLICIES if replay.has_last_word(DecisionKind.SETTING, tenant.chain, name)]
        for name in rows.update(tenant, values, decided):
            replay.record(tenant.chain, "policy", fields=[name])
        _keep_imposed(replay, tenant, values["imposed"])
        if tenant.level == "org" and replay.has_last_word(DecisionKind.SETTING, tenant.chain, "approval"):
            _keep_approval(replay, tenant, required=tenant.pk in approving)


@locked(EVERYTHING)
def keep_retention_rules(replay: Replay) -> None:
    """Add and remove rules. One is never edited and never comes back, so no ledger can undo a later decision."""
    for values in replay.get_rows(RetentionRule):
        tenant = replay.find_tenant(values["tenant_id"])
        if not tenant:
            continue
        rule = RetentionRule.objects.filter(tenant=tenant, created_at=values["created_at"]).first()
        if not rule:
            rule = rows.create(RetentionRule, values)
        elif rule.removed_at or not rows.update(rule, values, ["removed_at"]):
            continue
        replay.record(tenant.chain, "retention", rule=rule.pk, removed=bool(rule.removed_at))


def _keep_imposed(replay: Replay, tenant: Tenant, recorded: dict[str, Any]) -> None:
    """Keep who may loosen each protection, from the ledger that decides that protection."""
    imposed = dict(tenant.imposed)
    for name in recorded.keys() | tenant.imposed.keys():
        setting = "review_rules" if name.startswith("review:") else name
        if name.startswith("retention:"):  # It is set once, when its rule is added.
            imposed[name] = imposed.get(name) or recorded[name]
        elif replay.has_last_word(DecisionKind.SETTING, tenant.chain, setting):
            imposed[name] = recorded.get(name)
    if rows.update(tenant, {"imposed": {name: bounds for name, bounds in imposed.items() if bounds}}, ["imposed"]):
        replay.record(tenant.chain, "imposition")


def _keep_approval(replay: Replay, org: Tenant, *, required: bool) -> None:
    rules = ApprovalRule.objects.filter(org=org)
    if rules.exists() == required:
        return
    if required:
        ApprovalRule.objects.create(org=org)
    else:
        rules.delete()
    replay.record(org.chain, "policy", fields=["approval"])
