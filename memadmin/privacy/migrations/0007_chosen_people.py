from django.apps.registry import Apps
from django.db import migrations, models


def settle_planned_requests(apps: Apps, schema_editor: object) -> None:
    """A request whose matches were ticked is about those people. An id that nobody had was no choice of anyone."""
    requests = apps.get_model("privacy", "Request").objects
    directory, markers = apps.get_model("people", "Person").objects, apps.get_model("people", "Marker").objects
    for request in list(requests.defer("note")):
        ticked = request.plan.get("people", [])
        people = list(directory.filter(digest__in=ticked).select_related("alias_of"))
        named = [person for person in people if person.user_id == request.user_id] or people
        erased = markers.filter(digest__in=ticked, erased_at__isnull=False).values_list("digest", flat=True)
        chosen = {(person.alias_of or person).digest for person in named}
        chosen |= set(erased) - {person.digest for person in people}
        if chosen:
            requests.filter(pk=request.pk).update(chosen=sorted(chosen))


class Migration(migrations.Migration):
    dependencies = [
        ("people", "0002_aliases_holds_markers"),
        ("privacy", "0006_erasure_of_nobody"),
    ]

    operations = [
        migrations.AddField(model_name="request", name="chosen", field=models.JSONField(default=list)),
        migrations.AddField(model_name="request", name="from_page", field=models.BooleanField(default=False)),
        migrations.RunPython(settle_planned_requests, migrations.RunPython.noop),
    ]
