"""The stored counts that the Tenants view shows."""

from django.db import models
from django.utils import timezone

from memadmin.tenants.models import Tenant


class TenantCount(models.Model):
    """A project's counts, from when it was last counted."""

    project = models.OneToOneField(Tenant, models.CASCADE)
    total = models.JSONField(default=dict)  # A `counts.AppCounts`.
    apps = models.JSONField(default=dict)  # One for each `app_id`, registered or not.
    counted_at = models.DateTimeField(null=True)
    due_at = models.DateTimeField(default=timezone.now)  # It is not counted again before this.
    events = models.PositiveBigIntegerField(null=True)  # How many audit events it had then. None asks for a recount.
    fault = models.TextField(blank=True)  # Why the last try failed. The counts are then those from before it.

    class Meta:
        db_table = "site_census"
