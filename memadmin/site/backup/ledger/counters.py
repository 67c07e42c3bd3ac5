"""Carries the sequences of the ids that the audit log uses. An id given out since a backup is never used again."""

from collections.abc import Mapping

from django.db import connection

from memadmin.agents.models import Agent, Key
from memadmin.memories.models import Batch
from memadmin.people.models import Hold
from memadmin.privacy.erasure.models import Erasure
from memadmin.privacy.requests.models import PrivacyRequest
from memadmin.privacy.retention.models import RetentionRule, RetentionRun
from memadmin.tenants.models import Staff, Tenant

NUMBERED = (Tenant, Staff, Agent, Key, Batch, Hold, Erasure, PrivacyRequest, RetentionRule, RetentionRun)

_READ_SQL = {
    "sqlite": "SELECT max(seq) FROM sqlite_sequence WHERE name = %s",
    "postgresql": "SELECT pg_sequence_last_value(pg_get_serial_sequence(%s, 'id'))",
}


def read_counters() -> dict[str, int]:
    counters = {}
    with connection.cursor() as cursor:
        for table in (model._meta.db_table for model in NUMBERED):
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
