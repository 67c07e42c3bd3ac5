"""Works out who asked and who was served in the traces that are stored, which list both alike."""

from collections.abc import Iterator
from importlib import import_module
from typing import Any

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

from memadmin.people.models import person_digest

CHUNK = 100


def fill_roles(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    traces = apps.get_model("memories", "Trace").objects.using(editor.connection.alias)
    revisions = apps.get_model("memories", "Revision").objects.using(editor.connection.alias)
    after = 0
    while chunk := list(traces.filter(pk__gt=after).order_by("pk")[:CHUNK]):
        handles = {hit[0] for trace in chunk for hit in trace.served}
        owner_of = dict(revisions.filter(handle__in=handles).values_list("handle", "person"))
        for trace in chunk:
            _fill(trace, owner_of)
        traces.bulk_update(chunk, ["askers", "owners"])
        after = chunk[-1].pk


def _fill(trace: Any, owner_of: dict[str, str]) -> None:
    trace.owners = {}
    for place, (handle, _, _) in enumerate(trace.served):
        if owner_of.get(handle) in trace.people:
            trace.owners.setdefault(owner_of[handle], []).append(place)
    wanted, excluded = set[str](), set[str]()
    for user_id, negated in _named(trace.question["where"]):
        digests = {person_digest(trace.project_id, app_id, user_id) for app_id in trace.people.values()}
        (excluded if negated else wanted).update(digests & set(trace.people))
    # Whoever was neither named nor served sent the message, unless a hit of unknown origin may have been theirs.
    others = set(trace.people) - wanted - excluded - set(trace.owners)
    if all(hit[0] in owner_of for hit in trace.served):
        trace.askers = sorted(others or wanted)
    else:
        trace.askers = sorted(wanted | others) if wanted else []


def _named(where: list[Any], negated: bool = False) -> Iterator[tuple[str, bool]]:
    if where[0] in ("AND", "OR", "NOT"):
        for item in where[1:]:
            yield from _named(item, negated != (where[0] == "NOT"))
    elif where[0] in ("user_id", "subject") and where[1] == "in":
        yield from ((user_id, negated) for user_id in where[3:])


def describe_indexes_again(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    """SQLite adds a column by making the table anew, which drops what it was told of the indexes."""
    if editor.connection.vendor == "sqlite":
        editor.execute("ANALYZE sqlite_master")
        editor.execute("DELETE FROM sqlite_stat1 WHERE tbl = 'memories_trace'")
        import_module("memadmin.memories.migrations.0009_trace_indexes").describe_indexes(apps, editor)


class Migration(migrations.Migration):
    dependencies = [("memories", "0012_trace_roles")]

    operations = [
        migrations.RunPython(fill_roles, migrations.RunPython.noop),
        migrations.RunPython(describe_indexes_again, migrations.RunPython.noop),
    ]
