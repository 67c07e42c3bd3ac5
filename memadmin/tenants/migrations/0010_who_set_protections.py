"""Reads from the audit log who set each protection, and shortens the trash that a looser undo window had kept."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from django.db import migrations
from django.utils import timezone

LEVELS = ("org", "project", "app")
DAYS = ("undo_days", "trace_days")
DEFAULT_UNDO_DAYS = 7
SENSITIVE = ("card", "iban", "national_id", "email", "phone", "api_key")
REVIEW_LEEWAY = {"refuse": 0, "redact": 1, "flag": 2}


def note_who_set_them(apps: Any, schema_editor: Any) -> None:
    log = apps.get_model("trail", "Event").objects
    for tenant in apps.get_model("tenants", "Tenant").objects.filter(deleted_at=None):
        level = tenant.path.count("/") + 1
        events = log.filter(
            chain__name=f"{LEVELS[level - 1]}:{tenant.pk}",
            action__in=["tenant.updated", "retention.added", "retention.removed"],
            outcome="done",
        )
        latest = {
            name: (event.actor, leeway) for event in events.order_by("seq") for name, leeway in _set(tenant, event)
        }
        for name, (actor, leeway) in latest.items():
            if leeway is not None:
                depth = _depth(apps, actor, tenant, name)
                if depth < level:
                    tenant.imposed[name] = {str(depth): leeway}
        if tenant.imposed:
            tenant.save(update_fields=["imposed"])


def shorten_trash(apps: Any, schema_editor: Any) -> None:
    trash = apps.get_model("memories", "Trashed").objects
    tenants = list(apps.get_model("tenants", "Tenant").objects.filter(parent__isnull=False, deleted_at=None))
    for tenant in tenants:
        chosen = next((place.undo_days for place in reversed(_lineage(tenant)) if place.undo_days), DEFAULT_UNDO_DAYS)
        allowed = _undo_days(tenant)
        if allowed == chosen:
            continue
        if tenant.parent.parent_id:
            rows = trash.filter(project=tenant.parent_id, app_id=_slug(tenant))
        else:
            app_ids = [_slug(app) for app in tenants if app.parent_id == tenant.pk]
            rows = trash.filter(project=tenant.pk).exclude(app_id__in=app_ids)
        due = timezone.now() + timedelta(days=allowed)  # From today, so that the upgrade itself destroys nothing.
        rows.filter(purge_at__gt=due).update(purge_at=due)


def _set(tenant: Any, event: Any) -> Iterator[tuple[str, int | None]]:
    """Yield each protection that an event changed, with its leeway."""
    if event.action != "tenant.updated":
        yield f"retention:{event.details['rule']}", 0 if event.action == "retention.added" else None
    for name in event.details.get("fields", []):
        if name in DAYS:
            yield name, getattr(tenant, name)
        elif name in ("masking", "require_totp"):
            yield name, 0 if getattr(tenant, name) in ("on", True) else None
        elif name == "approval":
            yield name, 0 if event.details.get("approval") else None
    for detector, _, rule in (change.partition(":") for change in event.details.get("rules", [])):
        if detector in SENSITIVE:
            yield f"review:{detector}", REVIEW_LEEWAY.get(rule)


def _depth(apps: Any, actor: str, tenant: Any, name: str) -> int:
    kind, _, pk = actor.partition(":")
    if kind != "staff":
        return 0
    roles = ["operator", "admin", *(["privacy"] if name == "approval" or name.startswith("retention:") else [])]
    places = [None, *(place.pk for place in _lineage(tenant))]
    held = apps.get_model("tenants", "Membership").objects.filter(staff=pk, role__in=roles)
    depths = [places.index(place) for place in held.values_list("tenant", flat=True) if place in places]
    # Someone who has left may have been above it, so their rule binds. It makes no exception to the default days.
    return min(depths, default=2 if name in DAYS else len(places) - 2)


def _undo_days(tenant: Any) -> int:
    if tenant.parent is None:
        return tenant.undo_days or DEFAULT_UNDO_DAYS
    most = _undo_days(tenant.parent)
    if tenant.undo_days and not any(place.undo_days for place in _lineage(tenant.parent)):
        most = min(
            (days for depth, days in tenant.imposed.get("undo_days", {}).items() if int(depth) <= 1), default=most
        )
    return min(tenant.undo_days or most, most)


def _lineage(tenant: Any) -> list[Any]:
    return [*(_lineage(tenant.parent) if tenant.parent else []), tenant]


def _slug(tenant: Any) -> str:
    return tenant.path.rpartition("/")[2]


class Migration(migrations.Migration):
    dependencies = [
        ("tenants", "0009_protections_and_remote_adds"),
        ("trail", "0004_outcome_index"),
        ("memories", "0010_places_of_files"),
    ]

    operations = [
        migrations.RunPython(note_who_set_them, migrations.RunPython.noop),
        migrations.RunPython(shorten_trash, migrations.RunPython.noop),
    ]
