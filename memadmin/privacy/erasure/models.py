"""An erasure, the clean-up and rewrite that follow it, and its receipts."""

import json
import uuid
from dataclasses import asdict, dataclass, field
from datetime import datetime, timedelta
from typing import Any

from django.db import models
from django.utils import timezone

from memadmin.core.jobs import Job
from memadmin.core.limits import ID_LENGTH
from memadmin.core.secrets import decrypt, encrypt
from memadmin.tenants.models import Tenant

# The statuses of a store that has been read again.
CLEAN = "clean"
NOT_CLEAN = "not_clean"
UNCHECKED = "unchecked"
HELD = "held"  # A legal hold keeps something there.
SCHEDULED = "scheduled"  # The database's files wait for their rewrite.
# Keys of an erasure's counts and findings.
DELETED = "mentions.deleted"
REDACTED = "mentions.redacted"
ELSEWHERE = "mentions.elsewhere"  # In others' traces, withheld writes and messages.
WAITING = (
    "A legal hold was placed after this erasure began, so it waits. It goes on by itself once the hold is released."
)
RETRY = timedelta(minutes=5)


@dataclass(repr=False)
class ErasureSecrets:
    """What an erasure must know while it works, and no longer."""

    ids: list[list[str]] = field(default_factory=list)  # For each of its places.
    terms: list[str] = field(default_factory=list)
    typed: list[str] | None = None  # The names and addresses that had been given for them. A restore loses these.

    def sealed(self) -> str:
        return encrypt(json.dumps(asdict(self))) if any(self.ids) or self.terms else ""


class CleanUp(Job):
    """Issues receipts, after rewriting the files if that is quick. The erasures that end before it begins share it."""

    lane = Job.Lane.ERASURE
    owner_lookup = None

    begun_at = models.DateTimeField(null=True)


class Rewrite(Job):
    """Rewrites a large database's files, for all the erasures that end before it begins. It is a draft until due."""

    lane = Job.Lane.REWRITE
    owner_lookup = None
    one_at_a_time = True

    due_at = models.DateTimeField()
    begun_at = models.DateTimeField(null=True)


class Erasure(Job):
    """Runs once in full and then, where Mem0 is involved or a check failed, again later."""

    lane = Job.Lane.ERASURE

    tenant = models.ForeignKey(Tenant, models.PROTECT, related_name="+")
    actor = models.CharField(max_length=40)
    actor_label = models.CharField(max_length=ID_LENGTH)
    reference = models.CharField(max_length=40, blank=True)
    everyone = models.BooleanField(default=False)  # The whole tenant, which is being deleted.
    people = models.JSONField(default=list)  # Digests.
    unknown = models.BooleanField(default=False)  # None of them was listed here when it began.
    places = models.JSONField(default=list)  # Each one's project and app.
    to_delete = models.JSONField(default=list)  # The handles of others' memories that mention them.
    to_redact = models.JSONField(default=list)
    sealed = models.TextField(blank=True)  # `ErasureSecrets`, encrypted.

    removed = models.JSONField(default=dict)  # Counts, by what was removed.
    findings = models.JSONField(default=dict)  # What reading again found, by store.
    rounds = models.PositiveSmallIntegerField(default=0)  # How many have ended.
    again_at = models.DateTimeField(null=True, db_index=True)
    clean_up = models.ForeignKey(CleanUp, models.SET_NULL, null=True, related_name="erasures")  # Until its receipt.
    rewrite = models.ForeignKey(Rewrite, models.SET_NULL, null=True, related_name="erasures")  # Until its final one.

    # A restore loses the revisions that tell a new memory at Mem0 from a late write. Its ledger gives these instead.
    new_handles = models.JSONField(default=list)
    new_from = models.DateTimeField(null=True)

    class Meta:
        indexes = [models.Index(fields=["state"], name="erasure_by_state")]

    @property
    def secrets(self) -> ErasureSecrets:
        if not self.sealed:
            return ErasureSecrets([[] for _ in self.places])
        return ErasureSecrets(**json.loads(decrypt(self.sealed)))

    @property
    def working(self) -> bool:
        return self.state == self.State.RUNNING or self.clean_up_id is not None

    @property
    def waiting(self) -> bool:
        """Return whether a legal hold has stopped the erasure."""
        return self.state == self.State.FAILED and self.error == WAITING

    @property
    def receipt(self) -> "Receipt | None":
        """Return the latest receipt, which replaces the earlier ones."""
        return self.receipts.order_by("issued_at").last()

    def save_fields(self, **fields: object) -> None:
        Erasure.objects.filter(pk=self.pk).update(**fields)
        vars(self).update(fields)

    def save_finding(self, name: str, finding: dict[str, Any]) -> None:
        self.save_fields(findings=self.findings | {name: finding})

    def count(self, label: str, amount: int) -> None:
        self.save_fields(removed=self.removed | {label: self.removed.get(label, 0) + amount})


class Receipt(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    erasure = models.ForeignKey(Erasure, models.PROTECT, related_name="receipts")
    issued_at = models.DateTimeField(default=timezone.now)
    document = models.JSONField()  # Signed.

    @property
    def verified(self) -> bool:
        return self.document["verified"]

    @property
    def nobody_held(self) -> bool:
        """Return whether the erasure matched nobody. The first receipts of version 1 lack the field."""
        return self.document.get("nobody_held", False)

    @property
    def next_check_at(self) -> datetime | None:
        at = self.document["next_check_at"]
        return datetime.fromisoformat(at) if at else None

    @property
    def rewrite_due_at(self) -> datetime | None:
        """Return when the files will be rewritten, if they wait for that. Version 1 lacks the field."""
        at = self.document["files"].get("due_at")
        return datetime.fromisoformat(at) if at else None

    @property
    def clean_up_failed(self) -> bool:
        return any(part["status"] not in (CLEAN, SCHEDULED) for part in self.clean_ups)

    @property
    def clean_ups(self) -> list[dict[str, str]]:
        """Return what became of the database's files, and of the bucket if there is one."""
        return [self.document[name] for name in ("files", "bucket") if self.document.get(name)]

    @property
    def only_held(self) -> bool:
        """Return whether a legal hold is all that keeps it from being verified."""
        parts = [*self.document["stores"], self.document["mentions"], *self.clean_ups]
        statuses = {part["status"] for part in parts}
        statuses.update(row.get("status", NOT_CLEAN) for row in self.document["other_data"] if row["still_found"])
        return statuses - {CLEAN, SCHEDULED} == {HELD}
