"""How erasure and the access export treat the tables and files of libraries. See `people.data_registry`."""

from django.apps import apps
from django_tasks_db.models import DBTaskResult

from memadmin.core.models import OutboxMessage, QueuedJob, SecretMark
from memadmin.people.data_registry import DataSource
from memadmin.site.backup.models import Decision
from memadmin.site.models import TaskSchedule
from memadmin.site.tenant_admin.models import TenantCount

_STAFF_ONLY = ("auth", "contenttypes", "sessions")

DATA_SOURCES: list[DataSource] = []
EXEMPT_STORES = {
    "It holds counts for each app, and names nobody.": (TenantCount,),
    "It tells the installation's secrets from others.": (SecretMark,),
    "It holds only references, until they have been handled.": (OutboxMessage,),
    "Like the audit log, it holds only private keys, codes and times.": (Decision,),
    "They serve staff's sign-in.": tuple(
        model for label in _STAFF_ONLY for model in apps.get_app_config(label).get_models(include_auto_created=True)
    ),
    "A task carries only a row's number, and is deleted before it runs.": (DBTaskResult,),
    "It holds only a running job's number, its tenant's path, and times.": (QueuedJob,),
    "It holds only the names of periodic tasks, and times.": (TaskSchedule,),
    "They are the product's own styles and scripts.": ("staticfiles",),
}
