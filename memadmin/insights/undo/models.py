"""A rollback, and its verdict on each memory. Neither stores text, or an id that agents chose."""

from django.db import models

from memadmin.core.jobs import Job
from memadmin.tenants.models import Staff, list_whole_installation


class UndoVerdict(models.TextChoices):
    REMOVE = "remove", "Added by it"
    REVERT = "revert", "Changed by it"
    RESTORE = "restore", "Deleted by it"
    OVERTAKEN = "overtaken", "Changed since by someone else"
    LOCKED = "locked", "Locked"
    HELD = "held", "Under a legal hold"
    REFUSED = "refused", "Its person is not to be remembered"
    DOUBTFUL = "doubtful", "Perhaps another run's"
    UNCHANGED = "unchanged", "Already as it was"
    GONE = "gone", "Deleted for good"


UNDOABLE = (UndoVerdict.REMOVE, UndoVerdict.REVERT, UndoVerdict.RESTORE)


class Rollback(Job):
    """The job that undoes a bad run. It runs twice: to give each memory a verdict, and to carry those out."""

    owner_lookup = "staff__memberships__tenant__path"

    staff = models.ForeignKey(Staff, models.PROTECT, related_name="+")
    reach = models.JSONField(default=list_whole_installation)  # The tenant paths that its session opened.
    actors = models.JSONField(default=list)  # The keys whose work it undoes. With none, any agent's.
    since = models.DateTimeField()
    before = models.DateTimeField()
    of_a_run = models.BooleanField(default=False)
    confirmed = models.BooleanField(default=False)
    ticket = models.CharField(max_length=40, blank=True)
    retract = models.BooleanField(default=False)


class RollbackEntry(models.Model):
    rollback = models.ForeignKey(Rollback, models.CASCADE, related_name="entries", db_index=False)
    place = models.PositiveIntegerField()
    handle = models.CharField(max_length=80)
    verdict = models.CharField(max_length=10, choices=UndoVerdict, blank=True)
    # Of a memory that does not carry the run's id: the revisions that were the run's, and whether others may have been.
    revisions = models.JSONField(null=True)
    doubtful = models.BooleanField(default=False)

    class Meta:
        db_table = "insights_entry"
        constraints = [models.UniqueConstraint(fields=["rollback", "place"], name="one_entry_per_place")]
