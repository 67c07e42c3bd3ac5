"""Stores the audit chains. Nothing here points at a tenant or a person, so chains outlive both."""

from typing import Any

from django.db import models

from memadmin.core.times import to_iso
from memadmin.trail.format import FORMAT_VERSION, GENESIS


class Chain(models.Model):
    """One tenant's log. Its head is kept apart from the events, so that a cut-off tail shows."""

    name = models.CharField(max_length=40, primary_key=True)
    length = models.PositiveBigIntegerField(default=0)
    head = models.CharField(max_length=64, default=GENESIS)


class Event(models.Model):
    class Outcome(models.TextChoices):
        DONE = "done"
        REFUSED = "refused"
        INTENDED = "intended"
        FAILED = "failed"

    version = models.PositiveSmallIntegerField(default=FORMAT_VERSION)
    chain = models.ForeignKey(Chain, models.PROTECT, related_name="events")
    seq = models.PositiveBigIntegerField()
    at = models.DateTimeField(db_index=True)
    actor = models.CharField(max_length=40, db_index=True)
    action = models.CharField(max_length=40, db_index=True)
    outcome = models.CharField(max_length=10, choices=Outcome)
    people = models.JSONField(default=list)
    memories = models.JSONField(default=list)
    details = models.JSONField(default=dict)
    prev = models.CharField(max_length=64)
    hash = models.CharField(max_length=64)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["chain", "seq"], name="one_event_per_place")]
        # Each of the page's filters, within a tenant's chains.
        indexes = [
            *(models.Index(fields=fields) for fields in (["actor", "chain"], ["chain", "action"], ["chain", "at"])),
            models.Index(fields=["chain", "outcome"], name="event_not_done", condition=~models.Q(outcome="done")),
        ]

    def body(self) -> dict[str, Any]:
        """Return the fields that the hash covers."""
        return {
            "v": self.version,
            "chain": self.chain_id,
            "seq": self.seq,
            "at": to_iso(self.at),
            "actor": self.actor,
            "action": self.action,
            "outcome": self.outcome,
            "people": self.people,
            "memories": self.memories,
            "details": self.details,
            "prev": self.prev,
        }


class EventSource(models.Model):
    """The request in which staff or a token caused an event. An address is personal data, so it expires."""

    chain = models.CharField(max_length=40)
    seq = models.PositiveBigIntegerField()
    at = models.DateTimeField(db_index=True)  # The event's, by which the row is also found.
    request_id = models.CharField(max_length=36)
    address = models.CharField(max_length=64, blank=True)
