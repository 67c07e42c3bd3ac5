"""How erasure and the access export treat this package's tables. See `people.data_registry`."""

from memadmin.notifications.models import Alert, Delivery, Endpoint
from memadmin.people.data_registry import DataSource

DATA_SOURCES: list[DataSource] = []
EXEMPT_STORES = {
    "It is a setting of a tenant.": (Endpoint,),
    "It holds a reference, whose text is read only when it is sent.": (Delivery,),
    "It holds counts and causes, and names only tenants, agents and requests.": (Alert,),
}
