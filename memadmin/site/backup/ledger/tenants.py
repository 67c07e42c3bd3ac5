"""Applies a ledger's suspensions and deletions of tenants again."""

from datetime import datetime

from django.db import transaction

from memadmin.site.backup.ledger import erasures
from memadmin.site.backup.ledger.replay import Replay
from memadmin.site.tenant_admin import deletion
from memadmin.tenants.models import Tenant
from memadmin.trail.actions import Action
from memadmin.trail.models import Event


def delete(replay: Replay) -> None:
    """In the order that they happened, so that a slug is free again before its next owner is looked for."""
    entries = {entry["id"]: entry for entry in replay.ledger["tenants"]}
    replay.forget_tenants()  # Another ledger may have deleted some.
    for erasure in (each for each in replay.ledger["erasures"] if each["everyone"]):
        entry, tenant = entries[erasure["tenant_id"]], replay.tenant(erasure["tenant_id"])
        if tenant.deleted_at or not entry.get("closed_at"):
            continue
        Tenant.objects.filter(pk=tenant.pk, closed_at=None).update(closed_at=entry["closed_at"])
        if entry["deleted_at"]:  # One that was still under way goes on when `serve` starts.
            erasures.erase_one(replay, erasure)
            with transaction.atomic():
                deletion.bury(replay.access, tenant)
                replay.note(tenant.chain, "deletion")
        replay.forget_tenants()


@transaction.atomic
def suspend(replay: Replay) -> None:
    """The ledger may be older than the backup, so whichever was decided last stands."""
    made_at = datetime.fromisoformat(replay.ledger["made_at"])
    entries = {entry["id"]: entry for entry in replay.ledger["tenants"] if "suspended_at" in entry}
    for tenant in Tenant.objects.filter(pk__in=entries, deleted_at=None):
        since, row = entries[tenant.pk]["suspended_at"], Tenant.objects.filter(pk=tenant.pk)
        resumed = Event.objects.filter(chain=tenant.chain, action=Action.TENANT_RESUMED)
        if since and not tenant.suspended_at and not resumed.filter(at__gt=since).exists():
            row.update(suspended_at=since)
            replay.note(tenant.chain, "suspension")
        elif not since and tenant.suspended_at and tenant.suspended_at < made_at:
            row.update(suspended_at=None)
            replay.note(tenant.chain, "reopening")
