"""Makes the Unicode spellings of each listed id one person. No digest changes, so all that holds one stays valid."""

from typing import Any
from unicodedata import normalize

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.models import Q

from memadmin.core.secrets import keyed_hash

ID_LENGTH = 255


def link_spellings(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    people = apps.get_model("people", "Person").objects.using(editor.connection.alias)
    markers = apps.get_model("people", "Marker").objects.using(editor.connection.alias)
    names = people.values_list("project_id", "app_id", "folded_id", "user_id").iterator()
    varying = {
        (project_id, app_id, folded_id, normalize("NFC", user_id))
        for project_id, app_id, folded_id, user_id in names
        if len({user_id, normalize("NFC", user_id), normalize("NFD", user_id)}) > 1
    }
    for project_id, app_id, folded_id, composed in sorted(varying):
        place = {"project_id": project_id, "app_id": app_id}
        alike = people.filter(**place, folded_id=folded_id).order_by("pk")
        rows = [row for row in alike if normalize("NFC", row.user_id) == composed]
        main = _join_people(people, rows)
        shown = main if main in rows else rows[0]
        others = [row.pk for row in rows if row != shown]
        people.filter(Q(pk__in=others) | Q(came_with__in=others)).update(came_with=None)
        people.filter(pk__in=others).update(spelling_of=shown)
        for user_id in {composed, normalize("NFD", composed)} - {row.user_id for row in rows}:
            if len(user_id) <= ID_LENGTH:
                digest = keyed_hash("person", project_id, app_id or None, user_id)
                folded = {"folded_id": folded_id, "folded_label": folded_id}
                people.create(**place, **folded, digest=digest, user_id=user_id, alias_of=main, spelling_of=shown)
        family = people.filter(Q(pk=main.pk) | Q(alias_of=main)).values_list("digest", flat=True)
        _share_stop(markers, list(family), place)


def _join_people(people: Any, rows: list[Any]) -> Any:
    """Link the people who have these rows, and return the main one: the oldest, unless only another has details."""
    mains = people.filter(pk__in=[row.alias_of_id or row.pk for row in rows]).order_by("pk")
    main, *others = sorted(mains, key=_rank_details)
    for other in others:
        people.filter(alias_of=other, came_with=None, spelling_of=None).update(came_with=other)
        people.filter(Q(pk=other.pk) | Q(alias_of=other)).update(alias_of=main)
    return main


def _rank_details(person: Any) -> tuple[bool, ...]:
    return not person.typed_name, not person.found_name, not (person.typed_email or person.found_email)


def _share_stop(markers: Any, digests: list[str], place: dict[str, Any]) -> None:
    """Stop all of a person's ids if one is stopped, since a write under that one now goes to the main id."""
    stops = markers.filter(digest__in=digests, stopped_at__isnull=False)
    if stop := stops.order_by("stopped_at").first():
        for digest in set(digests) - set(stops.values_list("digest", flat=True)):
            markers.update_or_create(digest=digest, defaults=place | {"stopped_at": stop.stopped_at})


class Migration(migrations.Migration):
    dependencies = [("people", "0005_spellings")]

    operations = [migrations.RunPython(link_spellings, migrations.RunPython.noop)]
