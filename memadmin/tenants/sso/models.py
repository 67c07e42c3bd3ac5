"""A tenant's own identity provider, and the accounts that are bound to it."""

from django.db import models


class IdentityProvider(models.Model):
    tenant = models.OneToOneField("tenants.Tenant", models.CASCADE, related_name="+")
    slug = models.CharField(max_length=32, unique=True)  # In its addresses.
    issuer = models.CharField(max_length=300)
    client_id = models.CharField(max_length=300)
    encrypted_secret = models.TextField()
    groups_claim = models.CharField(max_length=200, default="groups")
    group_roles = models.JSONField(default=list)  # Each is a group, a role, and the key of the tenant where it applies.
    tested_at = models.DateTimeField(null=True)  # It signs nobody in before that.


class SsoIdentity(models.Model):
    """Who an account is at a provider. Changing the provider's issuer deletes these."""

    provider = models.ForeignKey(IdentityProvider, models.CASCADE, related_name="identities")
    staff = models.ForeignKey("tenants.Staff", models.CASCADE, related_name="identities")
    subject = models.CharField(max_length=255)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["provider", "subject"], name="one_account_per_subject"),
            models.UniqueConstraint(fields=["provider", "staff"], name="one_subject_per_account"),
        ]
