"""Declares how erasure and the access export treat this package's tables. See `people.data_registry`."""

from typing import Any

from memadmin.people.data_registry import DataSource
from memadmin.people.models import Hold, Person, Suppression


def _export_person(person: Person) -> dict[str, Any]:
    alias_of = person.alias_of.user_id if person.alias_of else None
    return {"user_id": person.user_id, "alias_of": alias_of, "name": person.name, "email": person.email}


_LABEL = "Ids, aliases, names and addresses"
DATA_SOURCES = [DataSource(_LABEL, (Person,), lambda subject: subject.rows(Person, "digest"), _export_person)]
EXEMPT_STORES = {"They name a person only by a keyed hash.": (Hold, Suppression)}
