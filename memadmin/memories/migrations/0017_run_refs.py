"""Leads from each run to the stored traces that name it and whose asker is not known."""

from collections.abc import Iterator
from typing import Any

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

from memadmin.core.secrets import keyed_hash
from memadmin.core.unicode import compose

CHUNK = 500


def add_run_refs(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    traces = apps.get_model("memories", "Trace").objects.using(editor.connection.alias)
    ref_model = apps.get_model("memories", "TraceRef")
    rows = traces.filter(askers=[]).order_by("pk").values_list("pk", "project", "question")
    after = 0
    while chunk := list(rows.filter(pk__gt=after)[:CHUNK]):
        ref_model.objects.using(editor.connection.alias).bulk_create(
            ref_model(trace_id=pk, ref=f"run.{project_id}.{keyed_hash('run', project_id, run_id)}")
            for pk, project_id, question in chunk
            for run_id in set(_find_runs(question["where"]))
        )
        after = chunk[-1][0]


def _find_runs(where: list[Any], negated: bool = False) -> Iterator[str]:
    if where[0] in ("AND", "OR", "NOT"):
        for item in where[1:]:
            yield from _find_runs(item, negated != (where[0] == "NOT"))
    elif where[0] == "run_id" and where[1] == "in" and not negated:
        yield from map(compose, where[3:])


class Migration(migrations.Migration):
    dependencies = [("memories", "0016_model_names")]

    operations = [migrations.RunPython(add_run_refs, migrations.RunPython.noop)]
