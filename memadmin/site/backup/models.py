"""The decisions that a ledger must pass on, and that the audit log does not have."""

from django.db import models


class Decision(models.Model):
    """When something was last decided, if a restore lost that event, or a delete-all found it in the trash already."""

    kind = models.CharField(max_length=20)
    name = models.CharField(max_length=120)  # What it was about, as the audit log names that.
    at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["kind", "name"], name="one_decision_per_name")]
