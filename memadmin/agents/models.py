"""Agents, their keys, and the receipts of their calls."""

import uuid
from datetime import datetime, timedelta

from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.utils import timezone

from memadmin.agents.extraction.models import AppInstructions, Extraction, Extractor, SourceMessage
from memadmin.core.limits import ID_LENGTH, ITEMS
from memadmin.core.times import EPOCH
from memadmin.memories.models import PendingChange
from memadmin.tenants.models import Tenant
from memadmin.tenants.tokens.models import Credential

# The features' models, which are imported because Django looks for models only here.
__all__ = ["AppInstructions", "Extraction", "Extractor", "SourceMessage"]


def default_patterns() -> list[str]:
    return ["ai.react.query", "ai.llm.response", "ai.tool.result"]


class Agent(models.Model):
    """A profile: the scope that its calls fall back on, and what it captures."""

    class ScopeMode(models.TextChoices):
        USER = "user"
        AGENT = "agent"
        BOTH = "both"

    class NamespaceMode(models.TextChoices):
        PER_AGENT = "per_agent"
        SHARED = "shared"

    tenant = models.ForeignKey(Tenant, models.PROTECT, related_name="agents")  # A project or an app.
    name = models.CharField(max_length=ID_LENGTH)
    # The name that it had before a rename, which stays its default `agent_id`, so that it keeps its memories.
    kept_id = models.CharField(max_length=ID_LENGTH, blank=True)
    deleted_at = models.DateTimeField(null=True, blank=True)  # The row stays, to name its keys in the audit log.
    read_only = models.BooleanField(default=False)
    allow_wipe = models.BooleanField(default=False)
    allow_webhooks = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=timezone.now)

    scope_mode = models.CharField(max_length=5, choices=ScopeMode, default=ScopeMode.USER)
    user_id = models.CharField(max_length=ID_LENGTH, blank=True)
    agent_id = models.CharField(max_length=ID_LENGTH, blank=True)
    room_as_run = models.BooleanField(default=False)
    context_limit = models.PositiveSmallIntegerField(
        default=5, validators=[MinValueValidator(1), MaxValueValidator(ITEMS)]
    )
    context_heading = models.CharField(max_length=ID_LENGTH, blank=True)
    context_dates = models.BooleanField(default=False)
    auto_save = models.BooleanField(default=False)

    namespace_mode = models.CharField(max_length=9, choices=NamespaceMode, default=NamespaceMode.PER_AGENT)
    shared_namespace = models.CharField(max_length=ID_LENGTH - len("shared:"), blank=True)
    auto_capture = models.BooleanField(default=True)
    capture_patterns = models.JSONField(default=default_patterns, blank=True)
    capture_rules = models.JSONField(default=dict, blank=True)

    FLAGS = ("read_only", "allow_wipe", "allow_webhooks")
    SETTINGS = (
        *("scope_mode", "user_id", "agent_id", "room_as_run", "context_limit", "auto_save", *FLAGS),
        *("context_heading", "context_dates"),
        *("namespace_mode", "shared_namespace", "auto_capture", "capture_patterns", "capture_rules"),
    )

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["tenant", "name"], condition=models.Q(deleted_at=None), name="one_standing_agent_per_name"
            )
        ]

    @property
    def default_id(self) -> str:
        """Return the `agent_id` for calls where neither the profile nor the message gives one."""
        return self.kept_id or self.name

    @property
    def label(self) -> str:
        """Return its name for lists of past actions, where a later agent may have the same one."""
        return f"{self.name}, deleted" if self.deleted_at else self.name


class Key(Credential):
    """A key that an agent calls the API with."""

    agent = models.ForeignKey(Agent, models.PROTECT, related_name="keys")
    # Whom it is confined to, in its own project or app. An erasure takes the id, and revokes the key.
    user_id = models.CharField(max_length=ID_LENGTH, blank=True)
    person = models.CharField(max_length=32, blank=True, db_index=True)  # Their digest.
    rotated = models.BooleanField(default=False)  # Then `expires_at` is the end of the overlap.
    rate_limit = models.PositiveIntegerField(null=True, blank=True, validators=[MinValueValidator(1)])
    # The minute that its rate limit is counted in. Written only while it has one.
    window_at = models.DateTimeField(null=True)
    window_calls = models.PositiveIntegerField(default=0)
    # How `entities.require_no_reset` recognises a reset. Kept only for a key that may delete, but not wipe.
    listed_entities_at = models.DateTimeField(null=True)
    first_entity = models.CharField(max_length=16, blank=True)  # Of that listing. An entity's id is a keyed hash.
    deleted_first_at = models.DateTimeField(null=True)

    @property
    def ref(self) -> str:
        return f"key:{self.pk}"

    @property
    def tenant(self) -> Tenant:
        return self.agent.tenant

    @property
    def calls_a_minute(self) -> int | None:
        """Return the rate limit. The key's own can only lower its tenant's."""
        return min(filter(None, [self.rate_limit, self.agent.tenant.policy("rate_limit")]), default=None)


class Refusal(models.Model):
    """An error that a key got, once or several times over. It stores no text, query or person's id."""

    NOTICE = 200  # With this status, only an option was turned down, and the call went on.

    key = models.ForeignKey(Key, models.CASCADE, related_name="refusals")
    route = models.CharField(max_length=100)
    status = models.PositiveSmallIntegerField()
    message = models.TextField()
    count = models.PositiveIntegerField(default=1)
    at = models.DateTimeField(default=timezone.now)  # The last time.


class Usage(models.Model):
    """What the keys of one project or app did in one month, in UTC."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="usage")
    month = models.DateField()  # Its first day.
    calls = models.PositiveBigIntegerField(default=0)  # Those that a live key made within its limits.
    writes = models.PositiveBigIntegerField(default=0)
    errors = models.PositiveBigIntegerField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "month"], name="one_usage_per_month")]


class Traffic(models.Model):
    """What one agent did in five minutes. Alerts are raised from these counts."""

    SPAN = timedelta(minutes=5)
    LIFETIME = timedelta(days=11)  # A week and a long weekend, so that an agent with days off is known to be older.

    agent = models.ForeignKey(Agent, models.CASCADE, related_name="+", db_index=False)
    start = models.DateTimeField(db_index=True)
    calls = models.PositiveIntegerField(default=0)  # Refused ones too.
    errors = models.PositiveIntegerField(default=0)
    outages = models.PositiveIntegerField(default=0)  # The errors that were Mem0's.
    recalls = models.PositiveIntegerField(default=0)  # Searches and contexts too.
    empty_recalls = models.PositiveIntegerField(default=0)
    junk = models.PositiveIntegerField(default=0)
    deletes = models.PositiveIntegerField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["agent", "start"], name="one_traffic_per_span")]

    @classmethod
    def get_start(cls, moment: datetime) -> datetime:
        return moment - (moment - EPOCH) % cls.SPAN


class DailyErrors(models.Model):
    """How many of one agent's calls got an error, in one day in UTC."""

    agent = models.ForeignKey(Agent, models.CASCADE, related_name="+", db_index=False)
    day = models.DateField()
    count = models.PositiveBigIntegerField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["agent", "day"], name="one_error_count_per_day")]


class BackendUsage(models.Model):
    """The calls that memadmin made to one project's Mem0 in one month, in UTC."""

    project = models.ForeignKey(Tenant, models.CASCADE, related_name="+")
    month = models.DateField()  # Its first day.
    adds = models.PositiveBigIntegerField(default=0)
    retrievals = models.PositiveBigIntegerField(default=0)
    others = models.PositiveBigIntegerField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "month"], name="one_backend_usage_per_month")]

    @property
    def total(self) -> int:
        return self.adds + self.retrievals + self.others


class DailyRead(models.Model):
    """How many of a key's calls were answered with one person's data, in one day in UTC."""

    key = models.ForeignKey(Key, models.CASCADE, related_name="+")
    project = models.ForeignKey(Tenant, models.CASCADE, related_name="+")
    app_id = models.CharField(max_length=ID_LENGTH, blank=True)
    person = models.CharField(max_length=32)  # Their digest.
    day = models.DateField()
    count = models.PositiveBigIntegerField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["person", "day", "key"], name="one_read_count_per_day")]


class Call(models.Model):
    """What Mem0 calls an event: the receipt of an add or a bulk delete. It stores no text and no person's id."""

    class Kind(models.TextChoices):
        ADD = "ADD"
        DELETE_ALL = "DELETE_ALL"
        DELETE_USER = "DELETE_USER"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    project = models.ForeignKey(Tenant, models.CASCADE, related_name="+")
    app_id = models.CharField(max_length=ID_LENGTH, blank=True)
    kind = models.CharField(max_length=12, choices=Kind)
    actor = models.CharField(max_length=40, blank=True)  # A key that is confined to one person sees only its own.
    # For an add: an entry for each memory, as `events.add_outcomes` writes it.
    results = models.JSONField(default=list)
    count = models.PositiveIntegerField()  # How many memories were added or deleted.
    skipped_suspended = models.BooleanField(default=False)  # A delete skipped a suspended app.
    pending = models.ForeignKey(PendingChange, models.CASCADE, null=True, related_name="+")  # An add done later.
    extraction = models.ForeignKey(Extraction, models.CASCADE, null=True, related_name="+")  # Or by our extractor.
    deletes = models.ManyToManyField(PendingChange, related_name="+")  # Those that Mem0 had yet to confirm.
    started_at = models.DateTimeField()
    completed_at = models.DateTimeField(default=timezone.now, db_index=True)

    class Meta:
        indexes = [models.Index(fields=["project", "completed_at"])]

    @property
    def pending_writes(self) -> list[PendingChange]:
        if self.kind == self.Kind.ADD:
            return [self.pending] if self.pending else []
        return list(self.deletes.all())

    @property
    def status(self) -> str:
        if self.extraction and self.extraction.state != Extraction.State.DONE:
            failed = self.extraction.state == Extraction.State.FAILED
            return PendingChange.State.FAILED if failed else PendingChange.State.PENDING
        states = {row.state for row in self.pending_writes}
        unfinished = (state for state in (PendingChange.State.PENDING, PendingChange.State.FAILED) if state in states)
        return next(unfinished, PendingChange.State.SUCCEEDED)

    @property
    def handles(self) -> list[tuple[str, bool]]:
        return [(handle, True) for handle in self.pending.added] if self.pending else self.results
