"""Creates, changes, reads and deletes tenants, and reports their usage."""

from typing import Annotated, Any, Literal

from ninja import Body, Query
from pydantic import Field, StrictInt
from typing_extensions import TypedDict

from memadmin.agents.models import Usage
from memadmin.agents.usage import activity, monthly_usage
from memadmin.api.inputs import String, with_example
from memadmin.api.manage.auth import TokenRequest
from memadmin.api.manage.inputs import CursorPageOut, FieldsIn, ListingIn, RowId, dump_time
from memadmin.core.access import Permission
from memadmin.insights.review import rules
from memadmin.privacy.erasure.models import Erasure
from memadmin.privacy.requests import plans
from memadmin.privacy.requests.progress import RequestStage, get_erasure_progress
from memadmin.site.tenant_admin import deletion, provisioning
from memadmin.tenants import tree
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import get_tenant, select_accessible_tenants

Number = Annotated[StrictInt, Field(ge=0, lt=2**31)] | None


class TenantIn(FieldsIn):
    """What is left out stays as it is. A null clears a policy, which is then inherited."""

    name: String = None
    mem0_id: String = None
    product_name: String = None
    accent: String = None
    support_url: String = None
    host: String = None
    logo: String = Field(None, description="A PNG, JPEG or WebP image, as a `data:` URL in base64.")
    favicon: String = None
    masking: bool | Literal["on", "off", ""] | None = None
    undo_days: Number = None
    trace_days: Number = None
    name_key: String = None
    email_key: String = None
    require_totp: bool | None = None
    portal_acts: String = Field(None, description="Any of correct, forget, pause, download and erase, or `none`.")
    frame_origins: String = Field(None, description="The sites that may frame the portal, with spaces between.")
    rate_limit: Number = None
    call_quota: Number = None
    memory_quota: Number = None
    require_approval: bool | None = Field(None, description="For an org: a second person approves each request.")
    review_rules: dict[str, str] | None = Field(None, description="For a project or an app: each detector's rule.")
    suspended: bool | None = None
    adopt: bool = Field(False, description="Lets a new app take over the memories that already have its id.")

    model_config = with_example(name="Ladle", product_name="Ladle memory", accent="#0f766e", undo_days=7)


class TenantOut(TypedDict):
    """Each policy is the tenant's own, and null if it inherits. `in_force` has what applies."""

    path: str
    level: str
    name: str
    mem0_id: str | None
    product_name: str | None
    accent: str | None
    support_url: str | None
    host: str | None
    masking: str | None
    undo_days: int | None
    trace_days: int | None
    name_key: str | None
    email_key: str | None
    require_totp: bool
    portal_acts: str | None
    frame_origins: str | None
    rate_limit: int | None
    call_quota: int | None
    memory_quota: int | None
    require_approval: bool
    review_rules: dict[str, str] | None
    in_force: dict[str, Any]
    suspended: bool
    deleting: bool
    created_at: str


class DeletionOut(TypedDict):
    id: int
    tenant: str
    state: RequestStage
    detail: str
    receipt: dict[str, Any] | None


class UsageIn(ListingIn):
    month: str | None = Field(None, pattern=r"^2[0-9]{3}-(0[1-9]|1[0-2])$", description="Such as 2025-03.")


class UsageOut(TypedDict):
    """A project's row counts its own keys, and not its apps'."""

    tenant: str
    month: str
    calls: int
    writes: int
    errors: int


def list_tenants(request: TokenRequest, listing: Query[ListingIn]) -> CursorPageOut[TenantOut]:
    """The tenants at and below one."""
    access = listing.narrow(request, Permission.MANAGE)
    access.require(Permission.MANAGE)
    return listing.dump_page(select_accessible_tenants(access, Permission.MANAGE), _dump_tenant)


def read_tenant(request: TokenRequest, path: str) -> TenantOut:
    """One tenant, by its path: org, org/project or org/project/app."""
    return _dump_tenant(get_tenant(request.access, path, Permission.MANAGE))


def put_tenant(request: TokenRequest, path: str, fields: Body[TenantIn] = None) -> TenantOut:  # type: ignore[assignment]
    """Create whatever part of the path is missing, and set the fields that are sent."""
    fields = fields or TenantIn.from_request(request)
    values = fields.get_sent(*TenantIn.model_fields)
    if isinstance(fields.masking, bool):
        values["masking"] = "on" if fields.masking else "off"
    return _dump_tenant(provisioning.put_tenant(request.access, path, values))


def delete_tenant(request: TokenRequest, path: str) -> DeletionOut:
    """Begin to erase all of a tenant's data, and to delete it. There is no undo. Poll `deletions/{id}`."""
    return _dump_deletion(deletion.ensure_deletion(request.access, path))


def read_deletion(request: TokenRequest, id: RowId) -> DeletionOut:
    """A tenant's deletion, with its signed receipt once it is `done`."""
    return _dump_deletion(deletion.get_deletion(request.access, id))


def list_usage(request: TokenRequest, listing: Query[UsageIn]) -> CursorPageOut[UsageOut]:
    """What each project's and app's keys did, by month in UTC."""
    usage = monthly_usage.select_usage(listing.narrow(request, Permission.DEVELOP)).select_related("tenant")
    activity.flush()
    return listing.dump_page(usage.filter(month=f"{listing.month}-01") if listing.month else usage, _dump_usage)


def _dump_tenant(tenant: Tenant) -> TenantOut:
    own: Any = {name: None if getattr(tenant, name) == "" else getattr(tenant, name) for name in tree.SETTINGS}
    policies = [name for name in tree.SETTINGS if name not in ("name", "mem0_id")]
    return own | {
        "path": tenant.path,
        "level": tenant.level,
        "require_approval": plans.requires_approval(tenant.org),
        "review_rules": rules.get_rules(tenant) if tenant.parent else None,
        "in_force": {name: tenant.policy(name) for name in policies},
        "suspended": bool(tenant.suspended_at),
        "deleting": tenant.deletion_started,
        "created_at": dump_time(tenant.created_at),
    }


def _dump_deletion(erasure: Erasure) -> DeletionOut:
    progress = get_erasure_progress(erasure)
    is_finishing = progress.stage is RequestStage.DONE and not erasure.tenant.deleted_at
    receipt = erasure.receipt
    return DeletionOut(
        id=erasure.pk,
        tenant=erasure.tenant.former_path,
        state=RequestStage.RUNNING if is_finishing else progress.stage,
        detail=progress.detail,
        receipt=receipt.document if receipt else None,
    )


def _dump_usage(row: Usage) -> UsageOut:
    month = f"{row.month:%Y-%m}"
    return UsageOut(tenant=row.tenant.path, month=month, calls=row.calls, writes=row.writes, errors=row.errors)
