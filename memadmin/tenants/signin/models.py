"""What sign-in counts."""

from django.db import models


class Attempts(models.Model):
    """How often one address, account or client has tried something of late."""

    digest = models.CharField(max_length=32, primary_key=True)
    count = models.PositiveIntegerField(default=0)
    until = models.DateTimeField(db_index=True)
