"""What a restored database has learnt from ledgers."""

from django.db import models


class Decision(models.Model):
    """When something was last decided, for a database whose audit log lost that event in a restore."""

    kind = models.CharField(max_length=20)
    name = models.CharField(max_length=120)  # What it was about, as the audit log names that.
    at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["kind", "name"], name="one_decision_per_name")]
