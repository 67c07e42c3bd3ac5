"""Checks the tenant ids that a request repeats. The tenant itself always comes from the key."""

from memadmin.core.errors import Forbidden
from memadmin.core.validation import WILDCARD, clean_label
from memadmin.tenants.models import Tenant

TENANT_IDS = ("org_id", "project_id", "app_id")


def check_tenant_id(tenant: Tenant, name: str, value: object) -> None:
    tenant_id = clean_label(value, name)
    if name == "app_id":
        own = tenant
        allowed = tenant.app_id is None or tenant_id in (tenant.app_id, WILDCARD)
    else:
        own = tenant.org if name == "org_id" else tenant.project
        allowed = tenant_id in (own.slug, own.mem0_id)
    if not allowed:
        message = f"`{name}` names another {own.level} than this key's, which is “{own.slug}”."
        if name != "app_id":
            message += f" If it is the {own.level}'s id at Mem0, set that as its `mem0_id`."
        raise Forbidden(message, code=f"other_{own.level}", field=name)
