"""How far each chain has been checked."""

from django.db import models
from django.utils import timezone

from memadmin.trail.format import GENESIS


class ChainCheck(models.Model):
    """One pass along a chain. It goes on from where it stopped, so showing a chain's state reads no event."""

    chain = models.CharField(max_length=40, primary_key=True)
    whole = models.PositiveBigIntegerField(default=0)  # How many events, from the first, it found sound.
    head = models.CharField(max_length=64, default=GENESIS)  # The last of them.
    fault = models.CharField(max_length=200, blank=True)  # Kept until a pass reaches the end.
    stopped = models.BooleanField(default=False)  # This pass has met it.
    begun_at = models.DateTimeField(default=timezone.now, db_index=True)
    checked_at = models.DateTimeField(default=timezone.now)

    class Meta:
        db_table = "audit_inspection"
