"""Invitations that wait to be accepted."""

from django.db import models
from django.utils import timezone

from memadmin.tenants.roles import Role


class Invitation(models.Model):
    """The offer of a role to an address. It touches no account until it is accepted."""

    digest = models.CharField(max_length=64, unique=True)
    email = models.EmailField(db_index=True)
    role = models.CharField(max_length=10, choices=Role)
    tenant = models.ForeignKey("tenants.Tenant", models.CASCADE, null=True, related_name="+")
    home = models.ForeignKey("tenants.Tenant", models.CASCADE, null=True, related_name="+")  # As in `Staff`.
    issued_by = models.ForeignKey("tenants.Staff", models.CASCADE, null=True, related_name="+")
    issued_with = models.ForeignKey("tenants.ServiceToken", models.CASCADE, null=True, related_name="+")
    mailed = models.BooleanField(default=False)
    expires_at = models.DateTimeField()

    @property
    def expired(self) -> bool:
        return self.expires_at <= timezone.now()
