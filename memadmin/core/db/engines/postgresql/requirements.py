"""Checks the PostgreSQL server before migrating, so that each unmet requirement gets one clear message."""

import re

from django.core.management import CommandError
from django.db import DatabaseError
from django.db.backends.utils import CursorWrapper

MIN_PGVECTOR = (0, 8)  # The first with iterative index scans.


def require_supported_server(cursor: CursorWrapper) -> None:
    cursor.execute(
        "SELECT current_setting('server_encoding'), default_version, installed_version "
        "FROM (SELECT) AS always LEFT JOIN pg_available_extensions ON name = 'vector'"
    )
    encoding, available, installed = cursor.fetchone()
    if message := find_unmet_requirement(encoding, available, installed):
        raise CommandError(message)
    if not installed:
        try:
            cursor.execute("CREATE EXTENSION IF NOT EXISTS vector")
        except DatabaseError:
            raise CommandError(
                "This user may not turn on pgvector. As a superuser, run `CREATE EXTENSION vector` in this database."
            ) from None


def find_unmet_requirement(encoding: str, available: str | None, installed: str | None) -> str:
    if encoding != "UTF8":
        return f"The database's encoding is {encoding}. Create one with `ENCODING 'UTF8' TEMPLATE template0`."
    if _is_supported(installed or available):
        return ""
    requirement = f"memadmin needs pgvector {'.'.join(map(str, MIN_PGVECTOR))} or later"
    if _is_supported(available):
        return f"{requirement}, and this database has {installed}. Run `ALTER EXTENSION vector UPDATE` in it."
    return f"{requirement}, and the PostgreSQL server has {installed or available or 'none'}. See docs/deployment.md."


def _is_supported(version: str | None) -> bool:
    return tuple(map(int, re.findall(r"\d+", version or ""))) >= MIN_PGVECTOR
