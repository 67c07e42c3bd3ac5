"""Tenants, staff, and the roles that join them."""

from datetime import timedelta
from functools import reduce
from operator import or_
from typing import Any

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator
from django.db import models
from django.db.models.functions import Concat
from django.utils import timezone
from django.utils.crypto import salted_hmac

from memadmin.backends.contract import Capabilities, Scope
from memadmin.backends.remote.client import Mem0Client
from memadmin.backends.remote.platform import PlatformClient
from memadmin.backends.remote.server import ServerClient
from memadmin.core.access import Actor, TenantPath
from memadmin.core.db.locking import LockPath
from memadmin.core.limits import ID_LENGTH
from memadmin.tenants.brands.models import BrandImage, validate_support_url
from memadmin.tenants.portal_settings import PortalAct
from memadmin.tenants.roles import Role
from memadmin.tenants.signin.models import Attempts, SignInLink
from memadmin.tenants.sso.models import IdentityProvider, SsoIdentity
from memadmin.tenants.team.models import Invitation
from memadmin.tenants.tokens.models import ServiceToken

# The features' models, which are imported because Django looks for models only here.
__all__ = ["Attempts", "BrandImage", "IdentityProvider", "Invitation", "ServiceToken", "SignInLink", "SsoIdentity"]

LEVELS = ("org", "project", "app")
_BRAND_DEFAULTS = {"product_name": "memadmin", "accent": "#5b5bd6"}
POLICY_DEFAULTS = {
    **_BRAND_DEFAULTS,
    "undo_days": 7,
    "trace_days": 14,
    "require_totp": False,
    "portal_acts": " ".join(PortalAct.values),
}
DAY_POLICIES = ("undo_days", "trace_days")  # How long personal data is kept after it has served its purpose.
ORG_DEPTH = 1
APP_DEPTH = 3
BRAND_FIELDS = ("product_name", "accent", "logo", "favicon", "support_url", "host")
DEFAULT_BRAND: dict[str, Any] = dict.fromkeys(BRAND_FIELDS, "") | _BRAND_DEFAULTS
_validate_colour = RegexValidator(r"\A#[0-9a-fA-F]{6}\Z", "Write a colour like #0f766e.")


def strip_tombstones(path: str) -> str:
    return "/".join(part.partition("~")[0] for part in path.split("/"))


def list_whole_installation() -> list[list[str]]:
    return [[]]


def get_parts(tenant: "Tenant | None") -> TenantPath:
    """Return a tenant's path. None is the installation, whose path is empty."""
    return tenant.parts if tenant else ()


def match_levels(*levels: str) -> models.Q:
    """Return the condition for the tenants at some of `LEVELS`."""
    conditions = {
        "org": models.Q(parent=None),
        "project": models.Q(parent__isnull=False, parent__parent=None),
        "app": models.Q(parent__parent__isnull=False),
    }
    return reduce(or_, (conditions[level] for level in levels))


def build_chain_name() -> Concat:
    """Return `Tenant.chain` as an expression."""
    level = models.Case(*(models.When(match_levels(level), then=models.Value(f"{level}:")) for level in LEVELS))
    return Concat(level, "pk", output_field=models.CharField())


class TenantManager(models.Manager["Tenant"]):
    def get_queryset(self) -> models.QuerySet["Tenant"]:
        return super().get_queryset().select_related("parent__parent", "connection", "parent__connection")


class Tenant(models.Model):
    """An org, a project or an app, by its depth in one tree."""

    parent = models.ForeignKey("self", models.PROTECT, null=True, blank=True, related_name="children")
    path = models.CharField(max_length=255, unique=True)  # org[/project[/app]]
    name = models.CharField(max_length=100)
    mem0_id = models.CharField(max_length=ID_LENGTH, blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    suspended_at = models.DateTimeField(null=True, blank=True)
    closed_at = models.DateTimeField(null=True, blank=True)  # When its deletion began.
    # A tombstone, which carries its chain and receipts. Its slug ends in "~" and its key, so the old one is free.
    deleted_at = models.DateTimeField(null=True, blank=True)

    # Policies. One that is blank is inherited from above.
    product_name = models.CharField(max_length=60, blank=True)
    accent = models.CharField(max_length=7, blank=True, validators=[_validate_colour])
    logo = models.CharField(max_length=32, blank=True)  # A `BrandImage`'s token.
    favicon = models.CharField(max_length=32, blank=True)
    support_url = models.CharField(max_length=300, blank=True, validators=[validate_support_url])
    host = models.CharField(max_length=253, blank=True, db_index=True)
    masking = models.CharField(max_length=3, blank=True, choices=[("on", "On"), ("off", "Off")])
    undo_days = models.PositiveSmallIntegerField(
        null=True, blank=True, validators=[MinValueValidator(1), MaxValueValidator(365)]
    )
    trace_days = models.PositiveSmallIntegerField(null=True, blank=True, validators=[MaxValueValidator(365)])
    name_key = models.CharField(max_length=ID_LENGTH, blank=True)
    email_key = models.CharField(max_length=ID_LENGTH, blank=True)
    rate_limit = models.PositiveIntegerField(null=True, blank=True, validators=[MinValueValidator(1)])
    call_quota = models.PositiveIntegerField(null=True, blank=True, validators=[MinValueValidator(1)])
    memory_quota = models.PositiveIntegerField(null=True, blank=True, validators=[MinValueValidator(1)])
    review_rules = models.JSONField(default=dict, blank=True)  # What a project does with each detector's finds.
    require_totp = models.BooleanField(default=False)
    require_sso = models.BooleanField(default=False)  # At its own provider. See `sso.vouching`.
    portal_acts = models.CharField(max_length=60, blank=True)  # See `portal_settings` for these two.
    frame_origins = models.CharField(max_length=1000, blank=True)
    imposed = models.JSONField(default=dict, blank=True)  # What higher roles have set here. See `policies`.

    objects = TenantManager()

    # A key's lookup finds these out for one call, and each that is false spares it a query.
    may_have_connection = True
    may_have_extractor = True
    may_have_erasures = True
    may_have_inactive_apps = True
    has_webhooks: bool | None = None  # Of an org, at any level. None until a key's lookup has found out.

    class Meta:
        ordering = ["path"]
        constraints = [
            models.UniqueConstraint(fields=["host"], condition=~models.Q(host=""), name="one_tenant_per_host")
        ]

    @property
    def parts(self) -> TenantPath:
        return tuple(self.path.split("/"))

    @property
    def slug(self) -> str:
        return self.parts[-1]

    @property
    def level(self) -> str:
        return LEVELS[len(self.parts) - 1]

    @property
    def lineage(self) -> list["Tenant"]:
        """Its org, and each tenant from there down to itself."""
        return [*(self.parent.lineage if self.parent else []), self]

    @property
    def org(self) -> "Tenant":
        return self.lineage[0]

    @property
    def project(self) -> "Tenant":
        return self.lineage[1]

    @property
    def former_path(self) -> str:
        return strip_tombstones(self.path)

    @property
    def former_slug(self) -> str:
        return strip_tombstones(self.slug)

    @property
    def deletion_started(self) -> bool:
        return any(tenant.closed_at for tenant in self.lineage)

    @property
    def is_inactive(self) -> bool:
        """Whether its keys and staff are refused, because of a suspension or a deletion here or above."""
        return any(tenant.suspended_at or tenant.closed_at for tenant in self.lineage)

    @property
    def app_id(self) -> str | None:
        return self.slug if self.level == "app" else None

    @property
    def scope(self) -> Scope:
        return Scope(self.project.pk, frozenset([self.app_id]) if self.app_id else None)

    @property
    def lock_path(self) -> LockPath:
        """What a transaction locks to act on all of this tenant. A tombstone keeps the one that it had."""
        return tuple(self.former_path.split("/"))

    def get_app_lock_path(self, app_id: str | None) -> LockPath:
        """Return what a transaction locks to write under one `app_id` of this tenant's project, or under none."""
        return (*self.lock_path[:2], app_id or "")

    @property
    def chain(self) -> str:
        return f"{self.level}:{self.pk}"

    @property
    def remote(self) -> "Connection | None":
        """Its project's connection, unless its memories are in the local store."""
        project = self.project
        return getattr(project, "connection", None) if project.may_have_connection else None

    @property
    def brand(self) -> dict[str, Any]:
        return {name: self.policy(name) or "" for name in BRAND_FIELDS}

    @property
    def undo_window(self) -> timedelta:
        return timedelta(days=self.policy("undo_days"))

    @property
    def days_of_traces(self) -> Any:
        """How long traces are kept. Unlike other policies it can be set to 0, which turns traces off."""
        return self.policy("trace_days")

    def policy(self, name: str) -> Any:
        """Return the value in force. For a policy that protects people, that is the strictest from the org down."""
        own = getattr(self, name)
        inherited = self.parent.policy(name) if self.parent else POLICY_DEFAULTS.get(name)
        if name in DAY_POLICIES and own is not None:
            return min(own, self.get_max_days(name)) if self.parent else own
        if name == "masking" and inherited == "on":
            return inherited
        return own or inherited

    def has_explicit_value(self, name: str) -> bool:
        """Return whether one of `DAY_POLICIES` is set here or above, so that the default does not apply."""
        return any(getattr(tenant, name) is not None for tenant in self.lineage)

    def get_max_days(self, name: str) -> int:
        """Return the longest that a project's or an app's own value for one of `DAY_POLICIES` can count for.

        Where nothing is set above, the org keeps to the default, and only its admins and operators make exceptions.
        """
        assert self.parent
        if self.parent.has_explicit_value(name):
            return self.parent.policy(name)
        exceptions = (days for depth, days in self.imposed.get(name, {}).items() if int(depth) <= ORG_DEPTH)
        return min(exceptions, default=self.parent.policy(name))


class Connection(models.Model):
    """Where at Mem0 a project's memories live."""

    class Kind(models.TextChoices):
        PLATFORM = "mem0-platform", "Mem0 Platform"
        SERVER = "mem0-server", "Self-hosted Mem0 server"

    project = models.OneToOneField(Tenant, models.CASCADE, related_name="connection")
    kind = models.CharField(max_length=20, choices=Kind)
    url = models.CharField(max_length=500)
    encrypted_key = models.TextField()
    trusted = models.BooleanField(default=False)  # The URL came from the operator's shell, so it may be private.
    direct = models.BooleanField(default=False)  # Agents also call Mem0 directly, unseen by memadmin.
    account = models.CharField(max_length=32, db_index=True)  # Shared by connections that see the same data.
    connected_at = models.DateTimeField(default=timezone.now)
    checked_at = models.DateTimeField(default=timezone.now)
    fault = models.TextField(blank=True)  # What the last check found wrong.

    @property
    def capabilities(self) -> Capabilities:
        return self.client().capabilities

    def client(self) -> Mem0Client:
        client_class = PlatformClient if self.kind == self.Kind.PLATFORM else ServerClient
        return client_class(self.project_id, self.url, self.encrypted_key, trusted=self.trusted)


class RemoteAdd(models.Model):
    """An add that has been sent to Mem0 and may not have landed yet. See `memories.remote.intents`."""

    project = models.ForeignKey(Tenant, models.CASCADE, related_name="+")
    app_id = models.CharField(max_length=ID_LENGTH, blank=True)
    event = models.TextField(blank=True, db_index=True)  # Mem0's, if it queued the add.
    until = models.DateTimeField(db_index=True)


class Staff(AbstractBaseUser):
    email = models.EmailField()  # In lower case.
    # Where only a tenant's admins vouch for the address, the account is theirs to reset, and never leaves that tenant.
    home = models.ForeignKey(Tenant, models.CASCADE, null=True, blank=True, related_name="+")
    is_active = models.BooleanField(default=True)
    created_at = models.DateTimeField(default=timezone.now)
    session_salt = models.CharField(max_length=32, blank=True)  # Changing it ends every session.
    encrypted_totp = models.TextField(blank=True)
    totp_step = models.PositiveBigIntegerField(default=0)  # Of the last code used, since each works once.
    recovery_digests = models.JSONField(default=list, blank=True)

    objects = BaseUserManager()

    USERNAME_FIELD = EMAIL_FIELD = "email"

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["email", "home"], name="one_account_per_home"),
            models.UniqueConstraint(fields=["email"], condition=models.Q(home=None), name="one_proven_account"),
        ]

    def get_session_auth_hash(self) -> str:
        digest = super().get_session_auth_hash()
        return salted_hmac(self.session_salt, digest, algorithm="sha256").hexdigest() if self.session_salt else digest

    def may_have_role_at(self, tenant: Tenant | None) -> bool:
        return self.home is None or (tenant is not None and self.home in tenant.lineage)

    @property
    def actor(self) -> Actor:
        return Actor(f"staff:{self.pk}", self.email)


class Membership(models.Model):
    """A role at a tenant, and so at all that lies below it. An operator's has no tenant."""

    staff = models.ForeignKey(Staff, models.CASCADE, related_name="memberships")
    tenant = models.ForeignKey(Tenant, models.CASCADE, null=True, related_name="memberships")
    role = models.CharField(max_length=10, choices=Role)
    # The tenant whose provider gave it through a group. It counts only in a session that began there.
    sso_tenant = models.ForeignKey(Tenant, models.CASCADE, null=True, related_name="+")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["staff", "tenant", "role"], name="one_membership_per_role"),
            models.CheckConstraint(
                condition=models.Q(role=Role.OPERATOR, tenant=None)
                | (~models.Q(role=Role.OPERATOR) & models.Q(tenant__isnull=False)),
                name="only_operators_have_no_tenant",
            ),
        ]
