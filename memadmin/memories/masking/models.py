"""Stores whom a member of staff has unmasked, and until when."""

from django.db import models


class Unmasking(models.Model):
    actor = models.CharField(max_length=40)
    target = models.CharField(max_length=300)  # A person's digest, or the handle of a memory that is nobody's.
    lapses_at = models.DateTimeField(db_index=True)

    class Meta:
        db_table = "memories_opening"
        constraints = [models.UniqueConstraint(fields=["actor", "target"], name="one_opening_per_target")]
