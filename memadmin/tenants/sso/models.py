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
    # Once it is in use, a new secret or claim waits here for a test, so that a slip of the hand locks nobody out.
    encrypted_next_secret = models.TextField(blank=True)
    next_groups_claim = models.CharField(max_length=200, blank=True)

    @property
    def has_untested_changes(self) -> bool:
        return bool(self.encrypted_next_secret or self.next_groups_claim)


class SsoIdentity(models.Model):
    """Who an account is at a provider. One user may have an account in each app. Changing the issuer deletes these."""

    provider = models.ForeignKey(IdentityProvider, models.CASCADE, related_name="identities")
    staff = models.ForeignKey("tenants.Staff", models.CASCADE, related_name="identities")
    subject = models.CharField(max_length=255)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["provider", "staff"], name="one_subject_per_account")]
        indexes = [models.Index(fields=["provider", "subject"], name="identity_by_subject")]
