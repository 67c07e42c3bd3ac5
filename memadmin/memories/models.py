"""What memadmin keeps about memories, whichever backend holds them."""

from collections.abc import Iterator
from dataclasses import replace

from django.db import models
from django.utils import timezone

from memadmin.backends.memory import Memory
from memadmin.backends.rows import from_row
from memadmin.core.jobs import Job
from memadmin.core.limits import ID_LENGTH
from memadmin.memories.reasons import ReasonCode
from memadmin.tenants.models import Staff, Tenant
from memadmin.trail.actions import Action


class AboutMemory(models.Model):
    """A row that belongs to one memory, and goes when that is deleted for good."""

    handle = models.CharField(max_length=80, db_index=True)
    project = models.ForeignKey(Tenant, models.PROTECT, related_name="+")
    app_id = models.CharField(max_length=ID_LENGTH, blank=True)
    person = models.CharField(max_length=32, blank=True, db_index=True)  # The subject's digest.
    actor = models.CharField(max_length=40)
    actor_label = models.CharField(max_length=ID_LENGTH)
    at = models.DateTimeField(default=timezone.now)

    class Meta:
        abstract = True


class Batch(Job):
    """A bulk act. Its memories are fixed when they are counted, so it acts on exactly what was shown."""

    class Kind(models.TextChoices):
        DELETE = "delete"
        TAG = "tag"
        RESTORE = "restore"
        UNTAG = "untag"

    kind = models.CharField(max_length=10, choices=Kind)
    staff = models.ForeignKey(Staff, models.PROTECT, related_name="+")
    handles = models.JSONField(default=list)
    tag = models.CharField(max_length=ID_LENGTH, blank=True)
    reason = models.CharField(max_length=10, choices=ReasonCode, blank=True)
    ticket = models.CharField(max_length=40, blank=True)
    changed = models.PositiveIntegerField(default=0)
    undoes = models.OneToOneField("self", models.CASCADE, null=True, related_name="undo")

    def steps(self) -> Iterator[int]:
        from memadmin.memories import bulk  # Late, because the services import this module.

        return bulk.work(self)


class PeopleScan(Job):
    """Reads names and email addresses out of the metadata already stored, once a tenant has chosen the keys."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+")
    cursor = models.TextField(blank=True)

    def steps(self) -> Iterator[int]:
        from memadmin.memories import subjects

        return subjects.scan(self)


class Revision(AboutMemory):
    """One change. It keeps only the fields that changed, so the first one copies nothing."""

    action = models.CharField(max_length=40, choices=Action)
    before = models.JSONField(default=dict)
    after = models.JSONField(default=dict)
    reason = models.CharField(max_length=10, choices=ReasonCode, blank=True)
    ticket = models.CharField(max_length=40, blank=True)
    note = models.TextField(blank=True)
    batch = models.ForeignKey(Batch, models.SET_NULL, null=True, related_name="revisions")


class Trashed(AboutMemory):
    """A deleted memory. The backend no longer has it, so no read can serve it by mistake."""

    handle = models.CharField(max_length=80, unique=True)
    public_id = models.CharField(max_length=ID_LENGTH, db_index=True)
    snapshot = models.JSONField()
    purge_at = models.DateTimeField(db_index=True)
    batch = models.ForeignKey(Batch, models.SET_NULL, null=True, related_name="trashed")

    @property
    def memory(self) -> Memory:
        return replace(from_row(self.project_id, self.snapshot), key=self.handle.partition(".")[2])


class Feedback(AboutMemory):
    class Rating(models.TextChoices):
        POSITIVE = "POSITIVE", "Positive"
        NEGATIVE = "NEGATIVE", "Negative"
        VERY_NEGATIVE = "VERY_NEGATIVE", "Very negative"

    rating = models.CharField(max_length=13, choices=Rating)
    reason = models.TextField(blank=True)
