"""Single-use sign-in links, and the counts behind the limits on signing in."""

from django.db import models


class Attempts(models.Model):
    """How often one address, account or client has tried something of late."""

    digest = models.CharField(max_length=32, primary_key=True)
    count = models.PositiveIntegerField(default=0)
    until = models.DateTimeField(db_index=True)


class SignInLink(models.Model):
    """A link that works once. One with no staff member creates the first operator."""

    digest = models.CharField(max_length=64, unique=True)
    staff = models.ForeignKey("tenants.Staff", models.CASCADE, null=True, related_name="+")
    issued_by = models.ForeignKey("tenants.Staff", models.CASCADE, null=True, related_name="+")
    resets = models.BooleanField(default=False)  # It asks for a new password first.
    expires_at = models.DateTimeField()
