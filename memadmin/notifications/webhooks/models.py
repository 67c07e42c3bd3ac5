"""Where a tenant's events go, and each one's way there."""

from datetime import timedelta

from django.db import models
from django.utils import timezone

from memadmin.agents.models import Agent
from memadmin.tenants.models import Tenant


class EventType(models.TextChoices):
    MEMORY_ADD = "memory_add", "A memory is added"
    MEMORY_UPDATE = "memory_update", "A memory is changed"
    MEMORY_DELETE = "memory_delete", "A memory is deleted"
    MEMORY_CATEGORIZE = "memory_categorize", "A memory gets categories"
    REQUEST_COMPLETED = "request_completed", "A privacy request has ended"
    REVIEW_OPENED = "review_opened", "Something needs review"
    ALERT_RAISED = "alert_raised", "An alert is raised"
    ALERT_CLEARED = "alert_cleared", "An alert has cleared"


MEMORY_EVENTS = [event_type.value for event_type in EventType if event_type.startswith("memory_")]
ALERT_EVENTS = [EventType.ALERT_RAISED.value, EventType.ALERT_CLEARED.value]
TEST_EVENT = "test"


class Endpoint(models.Model):
    """A URL that gets the events of a tenant, and of those below it. A deleted one's row stays, for the ledger."""

    class Format(models.TextChoices):
        JSON = "json", "Signed JSON"
        SLACK = "slack", "Slack message"

    tenant = models.ForeignKey(Tenant, models.PROTECT, related_name="+")
    org = models.ForeignKey(Tenant, models.PROTECT, related_name="+")  # Lets a key's lookup ask if there is any.
    agent = models.ForeignKey(Agent, models.PROTECT, null=True, related_name="+")  # If one of its keys made it.
    name = models.CharField(max_length=100)
    encrypted_url = models.TextField()  # Slack's, and many others, are a credential.
    host = models.CharField(max_length=300)
    format = models.CharField(max_length=5, choices=Format, default=Format.JSON)
    event_types = models.JSONField(default=list)
    unmasked = models.BooleanField(default=False)  # Whoever chose the URL may read what is masked.
    encrypted_secret = models.TextField()
    encrypted_old_secret = models.TextField(blank=True)  # It signs too, for a while after a rotation.
    rotated_at = models.DateTimeField(null=True)
    is_active = models.BooleanField(default=True)  # One that staff turned off gets no events.
    failing_since = models.DateTimeField(null=True)
    paused_at = models.DateTimeField(null=True)  # It failed for too long. Its events wait.
    created_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(default=timezone.now)
    deleted_at = models.DateTimeField(null=True)

    OVERLAP = timedelta(days=1)

    @property
    def state(self) -> str:
        if not self.is_active:
            return "off"
        if self.paused_at:
            return "paused"
        return "failing" if self.failing_since else "active"

    @property
    def signs_with_old_secret(self) -> bool:
        return bool(self.encrypted_old_secret and self.rotated_at and timezone.now() < self.rotated_at + self.OVERLAP)


class Delivery(models.Model):
    """One event, for one endpoint. It stores no text: `payloads` reads that for each attempt."""

    class State(models.TextChoices):
        PENDING = "pending"
        DELIVERED = "delivered"
        FAILED = "failed"
        SKIPPED = "skipped"

    LIFETIME = timedelta(days=7)

    endpoint = models.ForeignKey(Endpoint, models.CASCADE, related_name="deliveries")
    message_id = models.CharField(max_length=36, unique=True)  # The same for each attempt, so a receiver can dedupe.
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+", db_index=False)  # Where it happened.
    event_type = models.CharField(max_length=20)
    ref = models.CharField(max_length=120, blank=True)
    at = models.DateTimeField(db_index=True)
    state = models.CharField(max_length=10, choices=State, default=State.PENDING)
    due_at = models.DateTimeField(null=True)  # Only a pending one has it.
    attempts = models.PositiveSmallIntegerField(default=0)
    attempted_at = models.DateTimeField(null=True)
    status = models.PositiveSmallIntegerField(null=True)  # The receiver's last.
    fault = models.TextField(blank=True)

    class Meta:
        indexes = [
            models.Index(fields=["endpoint", "due_at"], condition=models.Q(due_at__isnull=False), name="due_deliveries")
        ]
