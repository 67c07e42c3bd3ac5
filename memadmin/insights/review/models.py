"""The queue's items, and how far the search for them has come."""

from collections.abc import Callable, Sequence
from functools import cached_property

from django.db import models
from django.utils import timezone

from memadmin.backends.memory import Memory
from memadmin.backends.serialization import load_row
from memadmin.core.db.locking import locked
from memadmin.core.jobs import Job
from memadmin.core.limits import ID_LENGTH
from memadmin.insights.corrections.models import Retraction
from memadmin.memories.stores import Stores
from memadmin.tenants.models import Tenant
from memadmin.tenants.row_locks import lock_project_rows

_OPEN = models.Q(dismissed=False)
HAS_WRITE = models.Q(snapshot__isnull=False)


class ReviewItem(models.Model):
    """Something for staff to decide. Only a withheld write keeps text here; the rest point to memories."""

    class Kind(models.TextChoices):
        RELEARNED = "relearned", "Relearned"
        WITHHELD = "withheld", "Withheld"
        INJECTION = "injection", "Injection"
        SENSITIVE = "sensitive", "Sensitive"
        CONFLICT = "conflict", "Conflict"
        FEEDBACK = "feedback", "Feedback"
        DUPLICATE = "duplicate", "Duplicate"
        JUNK = "junk", "Junk"

    # The most severe first: what agents are served and could do harm, then what waits, then what is only untidy.
    BY_SEVERITY = (
        *(Kind.INJECTION, Kind.SENSITIVE, Kind.WITHHELD, Kind.RELEARNED),
        *(Kind.FEEDBACK, Kind.CONFLICT, Kind.JUNK, Kind.DUPLICATE),
    )
    WRITE_KINDS = (Kind.RELEARNED, Kind.WITHHELD)  # These are about a write that was not stored.

    key = models.CharField(max_length=32, unique=True)  # A keyed hash of what was found, so it is raised only once.
    kind = models.CharField(max_length=10, choices=Kind)
    detector = models.CharField(max_length=12, blank=True)  # The kind of sensitive data, or what withheld a write.
    project = models.ForeignKey(Tenant, models.PROTECT, related_name="+", db_index=False)
    app_id = models.CharField(max_length=ID_LENGTH, blank=True)
    person = models.CharField(max_length=32, blank=True, db_index=True)
    handle = models.CharField(max_length=80, db_index=True)
    other = models.CharField(max_length=80, blank=True, db_index=True)  # A pair's newer, or what a write would replace.
    at = models.DateTimeField(default=timezone.now)
    dismissed = models.BooleanField(default=False)
    # Of a withheld write:
    retraction = models.ForeignKey(Retraction, models.SET_NULL, null=True, related_name="+")
    snapshot = models.JSONField(null=True)
    writer = models.CharField(max_length=ID_LENGTH, blank=True)
    times = models.PositiveIntegerField(default=1)
    # An upgrade may have ended its retraction, so a periodic task checks it again.
    recheck = models.BooleanField(default=False)

    class Meta:
        db_table = "insights_item"
        indexes = [
            models.Index(fields=["project", "kind"], condition=_OPEN, name="open_review_by_project"),
            models.Index(fields=["project", "app_id", "kind"], condition=_OPEN, name="open_review_by_app"),
            models.Index(fields=["project", "at"], condition=HAS_WRITE, name="held_writes"),
        ]

    @cached_property
    def withheld_memory(self) -> Memory:
        return load_row(self.project_id, self.snapshot or {})

    @property
    def is_write(self) -> bool:
        return self.kind in self.WRITE_KINDS

    @property
    def handles(self) -> list[str]:
        return [handle for handle in (self.handle, self.other) if handle]


# Each is told of items that have just been opened, in that transaction.
OPENING_HOOKS: list[Callable[[Stores, Sequence[ReviewItem]], None]] = []


def announce_items(stores: Stores, items: Sequence[ReviewItem]) -> None:
    for hook in OPENING_HOOKS:
        hook(stores, items)


class Scan(Job):
    """Looks through what a project has stored, person by person."""

    owner_lookup = "project__path"

    project = models.ForeignKey(Tenant, models.CASCADE, related_name="+")
    after = models.PositiveBigIntegerField(default=0)  # The key of the last person done.
    cursor = models.CharField(max_length=200, blank=True)  # Within the next one's memories.

    @classmethod
    def request(cls, project: Tenant) -> None:
        """Leave a draft, which is started once no other scan of the project runs."""
        with locked():
            lock_project_rows([project.pk])
            cls.objects.get_or_create(project=project, state=cls.State.DRAFT)
