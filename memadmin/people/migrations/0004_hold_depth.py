"""Notes how high the role was that placed each standing hold, by the roles that its author has now."""

from typing import Any

from django.db import migrations, models


def note_depths(apps: Any, schema_editor: Any) -> None:
    for hold in apps.get_model("people", "Hold").objects.filter(released_at=None):
        hold.placed_depth = _depth(apps, hold)
        hold.save(update_fields=["placed_depth"])


def _depth(apps: Any, hold: Any) -> int:
    kind, _, pk = hold.placed_by.partition(":")
    if kind != "staff":
        return 0
    roles = apps.get_model("tenants", "Membership").objects.filter(staff=pk, role__in=["operator", "admin", "privacy"])
    parts = hold.tenant.path.split("/")
    places: list[list[str]] = [role.tenant.path.split("/") if role.tenant else [] for role in roles]
    # Someone who has left may have been the org's own officer.
    return min((len(place) for place in places if parts[: len(place)] == place), default=1)


class Migration(migrations.Migration):
    dependencies = [
        ("people", "0003_came_with"),
        ("tenants", "0008_traces"),
    ]

    operations = [
        migrations.AddField(model_name="hold", name="placed_depth", field=models.PositiveSmallIntegerField(default=3)),
        migrations.RunPython(note_depths, migrations.RunPython.noop),
    ]
