"""Tells a full disk, a bucket that fails, or a database that is busy or away, from a fault in the code."""

import errno

from django.db import DatabaseError, InterfaceError

from memadmin.core.errors import Unavailable

_MESSAGES = {
    "bucket_failed": "The bucket for files cannot be used ({}). The operator should check MEMADMIN_FILES and its keys.",
    "disk_full": "The server's disk is full, or cannot be written to. Try again once the operator has made room.",
    "database_busy": "The database is busy with long work, such as the clean-up after an erasure. Try again shortly.",
    "database_down": "The database cannot be reached. Try again shortly.",
    "database_read_only": "The database takes no writes, as during a failover. Try again shortly.",
}
# SQLite's error names and PostgreSQL's states, by how they begin.
_CAUSES = {
    "disk_full": ("SQLITE_FULL", "SQLITE_IOERR", "53100"),
    "database_busy": ("SQLITE_BUSY", "55P03", "40P01", "53300", "25P03"),
    "database_down": ("SQLITE_CANTOPEN", "08", "57P0"),
    "database_read_only": ("SQLITE_READONLY", "25006"),
}
_S3_CLIENT = ("boto3", "botocore", "s3transfer")  # By name, since they are installed only for a bucket.
_CONNECTION_ERRORS = {"psycopg.OperationalError", "psycopg.InterfaceError"}  # By name, since SQLite never loads it.
RETRY_SECONDS = 5


def detect_outage(error: BaseException | None) -> Unavailable | None:
    if type(error).__module__.partition(".")[0] in _S3_CLIENT:  # It has already tried again, where that might help.
        response = getattr(error, "response", None) or {}
        reason = response.get("Error", {}).get("Code") or type(error).__name__
        message = _MESSAGES["bucket_failed"].format(reason)
        return Unavailable(message, code="bucket_failed", status=503, retry_after=RETRY_SECONDS)
    code = _find_code(error)
    if not code:
        return None
    return Unavailable(_MESSAGES[code], code=code, status=503, retry_after=RETRY_SECONDS, is_transient=True)


def _find_code(error: BaseException | None) -> str | None:
    if isinstance(error, OSError):
        return "disk_full" if error.errno in (errno.ENOSPC, errno.EDQUOT) else None
    if not isinstance(error, DatabaseError | InterfaceError):
        return None
    cause = error.__cause__ or error
    if state := getattr(cause, "sqlite_errorname", None) or getattr(cause, "sqlstate", None):
        return next((code for code, prefixes in _CAUSES.items() if state.startswith(prefixes)), None)
    # With no state, no server answered.
    classes = {f"{kind.__module__}.{kind.__name__}" for kind in type(cause).__mro__}
    return "database_down" if classes & _CONNECTION_ERRORS else None
