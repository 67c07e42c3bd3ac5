"""The stored counts that the overview shows."""

from django.db import models
from django.utils import timezone

from memadmin.core.limits import ID_LENGTH
from memadmin.tenants.models import Tenant


class OverviewCount(models.Model):
    """When a project's memories were last counted."""

    project = models.OneToOneField(Tenant, models.CASCADE)
    counted_at = models.DateTimeField(null=True)
    due_at = models.DateTimeField(default=timezone.now)  # It is not counted again before this.
    events = models.PositiveBigIntegerField(null=True)  # How many audit events it had then. None asks for a recount.
    whole = models.BooleanField(default=True)  # False where Mem0's listing was cut short.
    fault = models.TextField(blank=True)  # Why the last try failed. The counts are then those from before it.

    class Meta:
        db_table = "insights_stocktake"


class Figure(models.Model):
    """How many of an app's memories share a day of writing, a class or a category.

    A category's name may be personal. So it is kept as part of one memory that has it, and goes when that does.
    """

    project = models.ForeignKey(Tenant, models.CASCADE, related_name="+")
    app_id = models.CharField(max_length=ID_LENGTH, blank=True)  # Blank for all that is in no registered app.
    by = models.CharField(max_length=8)  # A `contract.By`.
    value = models.TextField(blank=True)
    count = models.PositiveBigIntegerField()
    handle = models.CharField(max_length=80, blank=True, db_index=True)
    person = models.CharField(max_length=32, blank=True, db_index=True)
