"""The statements of a search and an add, written once. Django takes ten times longer to write one than a database to
run it. Everywhere else, use the ORM as it is.
"""

from memadmin.core.prepared.reads import prepared
from memadmin.core.prepared.writes import insert, update

__all__ = ["insert", "prepared", "update"]
