"""Applies a ledger's suspensions and deletions of tenants again."""

from datetime import datetime

from django.db import transaction

from memadmin.site.backup.ledger import erasures
from memadmin.site.backup.ledger.replay import Replay
from memadmin.site.tenant_admin import deletion
from memadmin.tenants.models import Tenant
from memadmin.trail.actions import Action
from memadmin.trail.models import Event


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
            with transaction.atomic():
                deletion.purge_tenant(replay.access, tenant)
                replay.record(tenant.chain, "deletion")
        replay.clear_tenant_cache()


@transaction.atomic
def keep_suspensions(replay: Replay) -> None:
    """Suspend and resume tenants. The ledger may be older than the backup, so whichever was decided last wins."""
    made_at = datetime.fromisoformat(replay.ledger["made_at"])
    entries = {entry["id"]: entry for entry in replay.ledger["tenants"] if "suspended_at" in entry}
    for tenant in Tenant.objects.filter(pk__in=entries, deleted_at=None):
        suspended_at = entries[tenant.pk]["suspended_at"]
        resumed = Event.objects.filter(chain=tenant.chain, action=Action.TENANT_RESUMED)
        if suspended_at and not tenant.suspended_at and not resumed.filter(at__gt=suspended_at).exists():
            Tenant.objects.filter(pk=tenant.pk).update(suspended_at=suspended_at)
            replay.record(tenant.chain, "suspension")
        elif not suspended_at and tenant.suspended_at and tenant.suspended_at < made_at:
            Tenant.objects.filter(pk=tenant.pk).update(suspended_at=None)
            replay.record(tenant.chain, "reopening")
