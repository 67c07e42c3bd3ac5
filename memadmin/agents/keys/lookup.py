"""Finds the key that a call was sent with, and all that the call needs to know of its tenant, in one round trip."""

from itertools import pairwise

from memadmin.agents.models import Agent, Key
from memadmin.core.db.pipelining import Statement, fetch_together
from memadmin.core.db.sql import list_columns, to_model
from memadmin.core.secrets import hash_token
from memadmin.tenants.models import Tenant

# What most projects have none of. Each answer spares the call a query.
_HINTS = {
    "may_have_connection": "tenants_connection WHERE project_id = tenants_tenant.id",
    "may_have_extractor": "agents_extractor WHERE project_id = tenants_tenant.id",
    "may_have_erasures": "people_marker WHERE project_id = tenants_tenant.id AND (erasing OR unserved)",
    "has_webhooks": "notifications_endpoint WHERE org_id = tenants_tenant.id AND deleted_at IS NULL",
    "may_have_inactive_apps": """tenants_tenant app WHERE app.parent_id = own.id AND own.id = tenants_tenant.id
        AND coalesce(app.suspended_at, app.closed_at, app.deleted_at) IS NOT NULL""",
}
_FROM_KEY = "FROM agents_key JOIN agents_agent ON agents_agent.id = agents_key.agent_id"
_KEY_SQL = f"SELECT {list_columns(Key)}, {list_columns(Agent)} {_FROM_KEY} WHERE digest = %s"
_LINEAGE_SQL = f"""SELECT {", ".join(f"EXISTS (SELECT 1 FROM {rows})" for rows in _HINTS.values())},
    {list_columns(Tenant)} {_FROM_KEY}
    JOIN tenants_tenant own ON own.id = agents_agent.tenant_id
    JOIN tenants_tenant parent ON parent.id = own.parent_id
    JOIN tenants_tenant ON tenants_tenant.id IN (own.id, parent.id, parent.parent_id)
    WHERE digest = %s"""


def find_key(token: str) -> Key | None:
    """Return the key for a token, even a dead one. It is never cached, so a revocation applies everywhere at once."""
    if not token.isascii():
        return None
    params = (hash_token(token),)
    keys, tenants = fetch_together([Statement(_KEY_SQL, params), Statement(_LINEAGE_SQL, params)])
    if not (keys and tenants):
        return None
    lineage = sorted(map(_to_tenant, tenants), key=lambda tenant: tenant.parts)
    for parent, child in pairwise(lineage):
        child.parent = parent
    width = len(Key._meta.concrete_fields)
    key = to_model(Key, keys[0][:width])
    key.agent = to_model(Agent, keys[0][width:])
    key.agent.tenant = lineage[-1]
    return key


def _to_tenant(row: tuple[object, ...]) -> Tenant:
    tenant = to_model(Tenant, row[len(_HINTS) :])
    for name, value in zip(_HINTS, row, strict=False):
        setattr(tenant, name, bool(value))
    return tenant
