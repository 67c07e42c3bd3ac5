"""Traces, the index that finds them, and the daily counts that outlive them."""

from django.db import models

from memadmin.core.limits import ID_LENGTH
from memadmin.tenants.models import Tenant


class Trace(models.Model):
    """One search, recall or context. It stores the question, and no memory's text."""

    class Kind(models.TextChoices):
        SEARCH = "search"
        RECALL = "recall"
        CONTEXT = "context"

    at = models.DateTimeField()
    kind = models.CharField(max_length=7, choices=Kind)
    agent = models.CharField(max_length=ID_LENGTH)  # Its profile's name.
    key_app = models.CharField(max_length=ID_LENGTH, blank=True)  # The app that its key is confined to.
    project = models.ForeignKey(Tenant, models.PROTECT, related_name="+", db_index=False)
    app_id = models.CharField(max_length=ID_LENGTH, blank=True)  # Blank unless it keeps to one app.
    count = models.PositiveIntegerField()  # How many memories were served.
    people = models.JSONField()  # The digest of each who asked, was asked about or was served, with their `app_id`.
    askers = models.JSONField(default=list)  # Those of them whose words the question may be. Empty if unknown.
    owners = models.JSONField(default=dict)  # For those of them who were served, their places in `served`.
    served = models.JSONField()  # A `ServedHit` for each of the first memories.
    question = models.JSONField()  # A `Question`.

    class Meta:
        # The migration `trace_indexes` tells SQLite how narrow each of these is.
        indexes = [
            models.Index(fields=["project", "at"], name="trace_by_time"),
            models.Index(fields=["project", "app_id", "at"], name="trace_by_app"),
            models.Index(fields=["project", "agent", "at"], name="trace_by_agent"),
            models.Index(fields=["project", "kind", "at"], name="trace_by_kind"),
            models.Index(fields=["project", "at"], name="trace_if_empty", condition=models.Q(count=0)),
        ]


class TraceRef(models.Model):
    """Leads to a trace from a person's digest, from the handle of a memory that is nobody's, or from a run.

    A person's memory is found through its person, so that a search adds two rows and not one for each hit.
    """

    trace = models.ForeignKey(Trace, models.CASCADE, related_name="refs")
    ref = models.CharField(max_length=80, db_index=True)


class DailyRecall(models.Model):
    """How often one agent asked in one project or app, in one day in UTC. It is counted with traces off too."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+", db_index=False)
    day = models.DateField()
    agent = models.CharField(max_length=ID_LENGTH)
    count = models.PositiveBigIntegerField(default=0)
    empty = models.PositiveBigIntegerField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "day", "agent"], name="one_recall_count_per_day")]
