"""Carries rows through a ledger by their model's own list of fields, so that a new column needs no change here."""

from collections.abc import Collection, Mapping
from typing import Any, TypeVar

from django.db import connection
from django.db.models import Model, Q

from memadmin.agents.models import Agent, Key
from memadmin.memories.models import Batch
from memadmin.notifications.webhooks.models import Endpoint
from memadmin.people.models import Hold
from memadmin.privacy.erasure.models import Erasure
from memadmin.privacy.requests.models import PrivacyRequest
from memadmin.privacy.retention.models import RetentionRule, RetentionRun
from memadmin.tenants.models import ServiceToken, Staff, Tenant

LedgerRow = dict[str, Any]
M = TypeVar("M", bound=Model)
_NUMBERED = (
    *(Tenant, Staff, ServiceToken, Agent, Key, Endpoint),
    *(Batch, Hold, Erasure, PrivacyRequest, RetentionRule, RetentionRun),
)

_READ_SQL = {
    "sqlite": "SELECT max(seq) FROM sqlite_sequence WHERE name = %s",
    "postgresql": "SELECT pg_sequence_last_value(pg_get_serial_sequence(%s, 'id'))",
}


def list_columns(model: type[Model], *, without: Collection[str] = ()) -> list[str]:
    return [field.attname for field in model._meta.concrete_fields if field.attname not in without]


def dump(model: type[Model], *fields: str, where: Q | None = None) -> list[LedgerRow]:
    """Return these fields of the model's rows, or all of its fields if none is named."""
    return list(model._default_manager.filter(where or Q()).order_by("pk").values(*fields))


def load(model: type[Model], entry: LedgerRow) -> LedgerRow:
    """Return the entry's values as the model has them. A column that only one of the two has is left out."""
    fields = (field for field in model._meta.concrete_fields if field.attname in entry)
    return {field.attname: field.to_python(entry[field.attname]) for field in fields}


def update(row: Model, values: LedgerRow, names: Collection[str]) -> list[str]:
    """Give the row those of the values that are named, and return the names of those that differed."""
    changed = [name for name in names if name in values and getattr(row, name) != values[name]]
    for name in changed:
        setattr(row, name, values[name])
    row.save(update_fields=changed)
    return changed


def keep_id_if_free(model: type[Model], entry: LedgerRow) -> LedgerRow:
    """Keep the id that the audit log knows the row by, unless another row has taken it since."""
    return entry | {"id": None} if model._default_manager.filter(pk=entry["id"]).exists() else entry


def create(model: type[M], values: LedgerRow) -> M:
    return model._default_manager.create(**keep_id_if_free(model, values))


def read_counters() -> dict[str, int]:
    """Return the sequences of the ids that the audit log uses, so that no id given out since a backup is used again."""
    counters = {}
    with connection.cursor() as cursor:
        for table in (model._meta.db_table for model in _NUMBERED):
            cursor.execute(_READ_SQL[connection.vendor], [table])
            counters[table] = cursor.fetchone()[0] or 0
    return counters


def advance_counters(counters: Mapping[str, int]) -> None:
    behind = {table: counters[table] for table, current in read_counters().items() if counters.get(table, 0) > current}
    with connection.cursor() as cursor:
        for table, number in behind.items():
            if connection.vendor == "sqlite":
                cursor.execute("DELETE FROM sqlite_sequence WHERE name = %s", [table])
                cursor.execute("INSERT INTO sqlite_sequence (name, seq) VALUES (%s, %s)", [table, number])
            else:
                cursor.execute("SELECT setval(pg_get_serial_sequence(%s, 'id'), %s)", [table, number])
