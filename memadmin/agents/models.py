"""Agents, their keys, and the receipts of their calls."""

import uuid

from django.db import models
from django.utils import timezone

from memadmin.core.limits import ID_LENGTH
from memadmin.memories.models import Pending
from memadmin.tenants.models import Tenant


class Agent(models.Model):
    tenant = models.ForeignKey(Tenant, models.PROTECT, related_name="agents")  # A project or an app.
    name = models.CharField(max_length=ID_LENGTH)
    read_only = models.BooleanField(default=False)
    allow_wipe = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=timezone.now)

    SETTINGS = ("read_only", "allow_wipe")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "name"], name="one_agent_per_name")]


class Key(models.Model):
    """A revoked key keeps its row, so that the audit log's `key:<pk>` still has a name."""

    agent = models.ForeignKey(Agent, models.PROTECT, related_name="keys")
    prefix = models.CharField(max_length=20, unique=True)
    digest = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(default=timezone.now)
    revoked_at = models.DateTimeField(null=True)

    @property
    def ref(self) -> str:
        return f"key:{self.pk}"


class Call(models.Model):
    """What Mem0 calls an event: the receipt of an add or a bulk delete. It holds no text and no person's id."""

    class Kind(models.TextChoices):
        ADD = "ADD"
        DELETE_ALL = "DELETE_ALL"
        DELETE_USER = "DELETE_USER"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    project = models.ForeignKey(Tenant, models.CASCADE, related_name="+")
    app_id = models.CharField(max_length=ID_LENGTH, blank=True)
    kind = models.CharField(max_length=12, choices=Kind)
    results = models.JSONField(default=list)  # For an add: each memory's handle, and whether it was new.
    count = models.PositiveIntegerField()  # How many memories were added or deleted.
    pending = models.ForeignKey(Pending, models.CASCADE, null=True, related_name="+")  # An add that is done later.
    deletes = models.ManyToManyField(Pending, related_name="+")  # Those that Mem0 had yet to confirm.
    started_at = models.DateTimeField()
    completed_at = models.DateTimeField(default=timezone.now, db_index=True)

    class Meta:
        indexes = [models.Index(fields=["project", "completed_at"])]

    @property
    def awaited(self) -> list[Pending]:
        if self.kind == self.Kind.ADD:
            return [self.pending] if self.pending else []
        return list(self.deletes.all())

    @property
    def status(self) -> str:
        states = {row.state for row in self.awaited}
        unfinished = (state for state in (Pending.State.PENDING, Pending.State.FAILED) if state in states)
        return next(unfinished, Pending.State.SUCCEEDED)

    @property
    def handles(self) -> list[tuple[str, bool]]:
        return [(handle, True) for handle in self.pending.added] if self.pending else self.results
