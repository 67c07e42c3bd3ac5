"""How erasure and the access export treat this package's tables. See `people.data_registry`."""

from memadmin.audit.models import Inspection
from memadmin.people.data_registry import DataSource

HOLDINGS: list[DataSource] = []
OTHERWISE = {"It holds a place in a chain, and names nobody.": (Inspection,)}
