from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

OLD_PATH = "memadmin.site.server.chores.run_chore"
NEW_PATH = "memadmin.site.periodic_tasks.run_periodic_task"
RETIRED = ("rescan_people", "prune_remote_records")  # Surveys do their work.


def rename_queued_tasks(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    """Point the stored tasks at the function's new name, since the worker imports each by its path."""
    tasks = apps.get_model("django_tasks_database", "DBTaskResult").objects
    for name in RETIRED:
        tasks.filter(task_path=OLD_PATH, args_kwargs__args__0=name).delete()
    tasks.filter(task_path=OLD_PATH).update(task_path=NEW_PATH)


class Migration(migrations.Migration):
    dependencies = [
        ("django_tasks_database", "0021_conditional_partial_index_ordering"),
        ("site", "0002_decisions"),
    ]

    operations = [migrations.RunPython(rename_queued_tasks, migrations.RunPython.noop)]
