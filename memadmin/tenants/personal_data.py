"""How erasure and the access export treat this package's tables, and those below it. See `people.data_registry`."""

from typing import Any

from memadmin.tenants.brands.models import BrandImage
from memadmin.tenants.models import Connection, Membership, RemoteAdd, Staff, Tenant
from memadmin.tenants.signin.models import Attempts, SignInLink
from memadmin.tenants.sso.models import IdentityProvider, SsoIdentity
from memadmin.tenants.team.models import Invitation
from memadmin.tenants.tokens.models import ServiceToken
from memadmin.trail.models import Chain, Event, EventSource

_STAFF_TABLES = (
    *(Tenant, Connection, Staff, Membership, BrandImage),
    *(SignInLink, Invitation, Attempts, IdentityProvider, SsoIdentity),
)

DATA_SOURCES: list[Any] = []
EXEMPT_STORES = {
    "They are about tenants and staff, and not about the people whom agents remember.": _STAFF_TABLES,
    "They name the systems and addresses that staff and tokens act from.": (ServiceToken, EventSource),
    "It only says that an add is on its way to Mem0, and in which app.": (RemoteAdd,),
    "The audit log holds only private keys, codes, counts and keyed hashes.": (Chain, Event),
}
