"""Service tokens."""

from django.db import models
from django.utils import timezone

from memadmin.core.access import Actor
from memadmin.tenants.roles import Role

MAX_DAYS = 3650  # For one that expires.


class Credential(models.Model):
    """A secret that a program sends with each call. Its row outlives a revocation, to name it in the audit log."""

    prefix = models.CharField(max_length=20, unique=True)
    digest = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(default=timezone.now)
    revoked_at = models.DateTimeField(null=True)
    last_used_at = models.DateTimeField(null=True)  # It is stored a little late.
    expires_at = models.DateTimeField(null=True)

    class Meta:
        abstract = True

    @staticmethod
    def match_live() -> models.Q:
        return models.Q(revoked_at=None) & ~models.Q(expires_at__lte=timezone.now())

    @property
    def state(self) -> str:
        if self.revoked_at:
            return "revoked"
        return "expired" if self.expires_at and self.expires_at <= timezone.now() else "active"

    @property
    def live(self) -> bool:
        return self.state == "active"


class ServiceToken(Credential):
    """One staff role at one tenant, for a program. An operator's has no tenant."""

    name = models.CharField(max_length=100)
    role = models.CharField(max_length=10, choices=Role)
    tenant = models.ForeignKey("tenants.Tenant", models.PROTECT, null=True, related_name="+")
    maker = models.ForeignKey("tenants.Staff", models.PROTECT, null=True, related_name="+")  # None for a command.

    @property
    def actor(self) -> Actor:
        return Actor(f"token:{self.pk}", f"{self.name} ({self.prefix})")
