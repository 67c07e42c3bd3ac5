"""How erasure and the access export treat this package's tables. See `people.data_registry`."""

from memadmin.audit.models import ChainCheck
from memadmin.people.data_registry import DataSource

DATA_SOURCES: list[DataSource] = []
EXEMPT_STORES = {"It holds a place in a chain, and names nobody.": (ChainCheck,)}
