from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

JOB_PATH = "memadmin.core.jobs.run_job"
PERIODIC_PATH = "memadmin.site.periodic_tasks.run_periodic_task"


def hand_over_queued_tasks(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    """Make the unfinished periodic tasks due. A worker queues the running jobs from their own rows when it starts."""
    tasks = apps.get_model("django_tasks_database", "DBTaskResult").objects
    unfinished = tasks.filter(task_path=PERIODIC_PATH, status__in=["READY", "RUNNING"])
    names = {arguments["args"][0] for arguments in unfinished.values_list("args_kwargs", flat=True)}
    apps.get_model("site", "TaskSchedule").objects.filter(name__in=names).delete()
    tasks.filter(task_path__in=[JOB_PATH, PERIODIC_PATH]).delete()
    tasks.exclude(status="READY").delete()


class Migration(migrations.Migration):
    dependencies = [
        ("site", "0006_counted_events"),
    ]

    operations = [migrations.RunPython(hand_over_queued_tasks, migrations.RunPython.noop)]
