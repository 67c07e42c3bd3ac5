"""What memadmin needs of a PostgreSQL server, checked before migrating so that each lack gets one message."""

import re

from django.core.management import CommandError
from django.db import DatabaseError
from django.db.backends.utils import CursorWrapper

PGVECTOR = (0, 8)  # The first with iterative index scans.


def require_all(cursor: CursorWrapper) -> None:
    cursor.execute(
        "SELECT current_setting('server_encoding'), default_version, installed_version "
        "FROM (SELECT) AS always LEFT JOIN pg_available_extensions ON name = 'vector'"
    )
    encoding, available, installed = cursor.fetchone()
    if lack := lacking(encoding, available, installed):
        raise CommandError(lack)
    if not installed:
        try:
            cursor.execute("CREATE EXTENSION IF NOT EXISTS vector")
        except DatabaseError:
            raise CommandError(
                "This user may not turn on pgvector. As a superuser, run `CREATE EXTENSION vector` in this database."
            ) from None


def lacking(encoding: str, available: str | None, installed: str | None) -> str:
    if encoding != "UTF8":
        return f"The database's encoding is {encoding}. Create one with `ENCODING 'UTF8' TEMPLATE template0`."
    if _will_do(installed or available):
        return ""
    wanted = f"memadmin needs pgvector {'.'.join(map(str, PGVECTOR))} or later"
    if _will_do(available):
        return f"{wanted}, and this database has {installed}. Run `ALTER EXTENSION vector UPDATE` in it."
    return f"{wanted}, and the PostgreSQL server has {installed or available or 'none'}. See docs/deployment.md."


def _will_do(version: str | None) -> bool:
    return tuple(map(int, re.findall(r"\d+", version or ""))) >= PGVECTOR
