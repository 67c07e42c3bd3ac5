"""The schedule of periodic tasks. It imports the features' models, since Django looks for models only here."""

from django.db import models

from memadmin.site.backup.models import Decision
from memadmin.site.tenant_admin.models import TenantCount

__all__ = ["Decision", "TaskSchedule", "TenantCount"]


class TaskSchedule(models.Model):
    """When a periodic task is next due. One that has no row is due now, or is too frequent to have one."""

    name = models.CharField(max_length=60, primary_key=True)
    due_at = models.DateTimeField()
