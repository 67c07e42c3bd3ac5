"""How erasure and the access export treat this package's tables and files. See `people.holdings`."""

from memadmin.people.holdings import Holding, Store

HOLDINGS: list[Holding] = []
OTHERWISE: dict[str, tuple[Store, ...]] = {}
