"""Stores what memadmin knows about memories, whichever backend has them."""

from dataclasses import replace
from datetime import timedelta
from functools import cached_property
from typing import Any, ClassVar

from django.db import models
from django.utils import timezone

from memadmin.backends.memory import Memory
from memadmin.backends.serialization import load_row
from memadmin.core.jobs import Job
from memadmin.core.limits import ID_LENGTH
from memadmin.memories.masking.models import Unmasking
from memadmin.memories.traces.models import DailyRecall, Trace, TraceRef
from memadmin.memories.transfer.models import Upload
from memadmin.memories.write.reasons import ReasonCode
from memadmin.tenants.models import Staff, Tenant, list_whole_installation
from memadmin.trail.actions import Action, action_choices

# The features' models, which are imported because Django looks for models only here.
__all__ = ["DailyRecall", "Trace", "TraceRef", "Unmasking", "Upload"]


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
    reach = models.JSONField(default=list_whole_installation)  # The tenant paths that its session opened.
    handles = models.JSONField(default=list)
    tag = models.CharField(max_length=ID_LENGTH, blank=True)
    reason = models.CharField(max_length=10, choices=ReasonCode, blank=True)
    ticket = models.CharField(max_length=40, blank=True)
    retract = models.BooleanField(default=False)
    changed = models.PositiveIntegerField(default=0)
    held = models.PositiveIntegerField(default=0)  # Left alone, because of a legal hold.
    undoes = models.OneToOneField("self", models.CASCADE, null=True, related_name="undo")

    owner_lookup = "staff__memberships__tenant__path"

    @cached_property
    def pending(self) -> int:
        """Return how many of its changes Mem0 has yet to confirm."""
        return self._count_changes(PendingChange.State.PENDING)

    @cached_property
    def unconfirmed(self) -> int:
        """Return how many of its changes Mem0 was sent, and never carried out."""
        return self._count_changes(PendingChange.State.FAILED)

    @property
    def stopped_short(self) -> bool:
        """Return whether it failed with work left. Its last change may have been confirmed since."""
        return self.state == self.State.FAILED and self.changed < self.total

    def _count_changes(self, state: str) -> int:
        return PendingChange.objects.filter(batch=self, state=state).values("handle").distinct().count()


class PeopleScan(Job):
    """Reads people, with their names and email addresses, out of the memories already stored."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+")
    clears = models.BooleanField(default=True)  # Whether what was found before no longer counts.

    one_at_a_time = True  # An older scan must not write details that a newer one has cleared.


class Copy(Job):
    """A copy from one tenant to another, or its dry run."""

    staff = models.ForeignKey(Staff, models.PROTECT, related_name="+")
    source = models.ForeignKey(Tenant, models.CASCADE, related_name="+")
    target = models.ForeignKey(Tenant, models.CASCADE, related_name="+")
    assign_app = models.CharField(max_length=ID_LENGTH, blank=True)
    dry_run = models.BooleanField()
    copied = models.PositiveIntegerField(default=0)  # In all of its runs.
    tally = models.JSONField(default=list)  # Labels and counts.
    comparison = models.JSONField(default=list)

    owner_lookup = "target__path"

    @property
    def stopped(self) -> bool:
        return self.state == self.State.FAILED


class Revision(AboutMemory):
    """One change. It keeps only the fields that changed, so the first one copies nothing."""

    action = models.CharField(max_length=40, choices=action_choices)
    before = models.JSONField(default=dict)
    after = models.JSONField(default=dict)
    reason = models.CharField(max_length=10, choices=ReasonCode, blank=True)
    ticket = models.CharField(max_length=40, blank=True)
    note = models.TextField(blank=True)
    partner = models.CharField(max_length=80, blank=True)  # The other memory's handle, in a decision on two.
    batch = models.ForeignKey(Batch, models.SET_NULL, null=True, related_name="revisions")


class Supersession(AboutMemory):
    """The decision that another memory replaces this one. It outlasts the other's stay in the trash, to apply again."""

    handle = models.CharField(max_length=80, unique=True)
    replacement = models.CharField(max_length=80, db_index=True)
    replacement_person = models.CharField(max_length=32, blank=True)  # It differs from `person` among aliases.
    unasked = models.BooleanField()  # A rule or a model decided it.
    # Keyed hashes of the two texts' words, so that a decision which an edit suspends applies again after its undo.
    own_words = models.CharField(max_length=32)
    replacement_words = models.CharField(max_length=32, blank=True)
    suspended = models.BooleanField(default=False)  # The replacement now says something else.


class Trashed(AboutMemory):
    """A deleted memory. The backend no longer has it, so no read can serve it by mistake."""

    handle = models.CharField(max_length=80, unique=True)
    public_id = models.CharField(max_length=ID_LENGTH, db_index=True)
    run_id = models.CharField(max_length=ID_LENGTH, blank=True, db_default="")  # As in the snapshot, for the index.
    snapshot = models.JSONField()
    purge_at = models.DateTimeField(db_index=True)
    batch = models.ForeignKey(Batch, models.SET_NULL, null=True, related_name="trashed")

    class Meta:
        indexes = [models.Index(fields=["project", "app_id", "run_id"], name="trash_by_run")]

    @property
    def memory(self) -> Memory:
        return replace(load_row(self.project_id, self.snapshot), key=self.handle.partition(".")[2])


class Feedback(AboutMemory):
    class Rating(models.TextChoices):
        POSITIVE = "POSITIVE", "Positive"
        NEGATIVE = "NEGATIVE", "Negative"
        VERY_NEGATIVE = "VERY_NEGATIVE", "Very negative"

    rating = models.CharField(max_length=13, choices=Rating)
    reason = models.TextField(blank=True)


class Lock(AboutMemory):
    """Keeps agents from changing a memory."""

    handle = models.CharField(max_length=80, unique=True)


class HandleRedirect(models.Model):
    """Leads from the key that a memory had, or would have had, to the one that Mem0 gave it."""

    project = models.ForeignKey(Tenant, models.CASCADE, related_name="+")
    app_id = models.CharField(max_length=ID_LENGTH, blank=True)
    former = models.CharField(max_length=80)
    former_id = models.CharField(max_length=ID_LENGTH, blank=True)  # Its public id then, which a copy may still have.
    handle = models.CharField(max_length=80, db_index=True)

    class Meta:
        db_table = "memories_forward"
        constraints = [models.UniqueConstraint(fields=["former", "app_id"], name="one_way_forward")]


class PendingChange(AboutMemory):
    """A change that Mem0 was asked for, until its answer, its event or a fresh read says how it ended."""

    class State(models.TextChoices):
        PENDING = "PENDING"
        SUCCEEDED = "SUCCEEDED"
        FAILED = "FAILED"

    class Kind(models.TextChoices):
        ADD = "add"
        EXTRACT = "extract"  # Mem0 extracts facts from messages.
        EDIT = "edit"
        DELETE = "delete"
        REDACT = "redact"  # A redaction is repeated until the writes that were pending then have ended.

    # A row that has ended keeps no text.
    BLANK: ClassVar[dict[str, Any]] = {"snapshot": None, "before": {}, "after": {}, "note": "", "marks": []}

    state = models.CharField(max_length=10, choices=State, default=State.PENDING, db_index=True)
    kind = models.CharField(max_length=10, choices=Kind, default=Kind.EXTRACT)
    action = models.CharField(max_length=40, choices=action_choices)
    account = models.CharField(max_length=32, blank=True)  # The account of the connection that sent it.
    code = models.CharField(max_length=40, blank=True)  # Why it is in doubt, or failed. Blank if Mem0 took it.
    check_at = models.DateTimeField(default=timezone.now)
    notice_at = models.DateTimeField(null=True, db_index=True)  # When it ended, until staff dismiss the notice.
    snapshot = models.JSONField(null=True)  # The memory that is deleted, or as the add or edit would leave it.
    # These describe an add.
    event = models.CharField(max_length=ID_LENGTH, blank=True)
    added = models.JSONField(default=list)  # Handles.
    once = models.BooleanField(default=False)
    # These are the fields that an edit changes.
    before = models.JSONField(default=dict)
    after = models.JSONField(default=dict)
    # This describes a delete.
    resent = models.BooleanField(default=False)
    # These repeat its `Act`.
    reason = models.CharField(max_length=10, choices=ReasonCode, blank=True)
    ticket = models.CharField(max_length=40, blank=True)
    note = models.TextField(blank=True)
    retract = models.BooleanField(default=False)
    wholesale = models.BooleanField(default=False)
    forgets = models.BooleanField(default=False)
    partner = models.CharField(max_length=80, blank=True)
    batch = models.ForeignKey(Batch, models.SET_NULL, null=True, related_name="+")
    marks = models.JSONField(default=list)
    with_copies = models.BooleanField(default=False)

    class Meta:
        db_table = "memories_pending"

    @property
    def memory(self) -> Memory:
        return replace(load_row(self.project_id, self.snapshot or {}), key=self.handle.partition(".")[2])

    @property
    def has_memory(self) -> bool:
        """Return whether its handle named a memory when it was sent, which that of a new add did not."""
        return self.action not in (Action.MEMORY_ADDED, Action.MEMORY_IMPORTED)

    @property
    def age(self) -> timedelta:
        return timezone.now() - self.at

    @property
    def was_in_doubt(self) -> bool:
        """Return whether it did not go as its caller was told, or the caller was told nothing."""
        return bool(self.code) or self.resent


class Redaction(models.Model):
    """Terms that were taken out of a memory, kept so that restoring a backup can take them out again."""

    handle = models.CharField(max_length=80)
    marks = models.JSONField(default=list)  # Each term's length and keyed hash. With none, the whole memory went.
    at = models.DateTimeField(default=timezone.now)
