"""The outbox's table, and what keeps a database from being used with another installation's secrets or files."""

import hmac

from django.conf import settings
from django.db import connection, models
from django.utils import timezone

from memadmin.core.errors import Conflict
from memadmin.core.job_queue import QueuedJob
from memadmin.core.secrets import SECRET_SETTINGS

__all__ = ["OutboxMessage", "QueuedJob", "SecretMark"]


class OutboxMessage(models.Model):
    """Tells one consumer of a change. See `core.outbox`."""

    consumer = models.CharField(max_length=20)
    tenant_id = models.PositiveBigIntegerField()  # No foreign key, so the consumer finds out if the tenant is gone.
    topic = models.CharField(max_length=40)
    refs = models.JSONField()  # Handles or row numbers. Never a text, or a person's id.
    created_at = models.DateTimeField(default=timezone.now)
    attempts = models.PositiveIntegerField(default=0)
    due_at = models.DateTimeField(null=True)  # When it is tried again. A new one is due at once, by any clock.

    class Meta:
        indexes = [models.Index(fields=["consumer", "tenant_id", "id"], name="outbox_by_tenant")]


class SecretMark(models.Model):
    """A digest that is enough to recognise a secret, and no more."""

    name = models.CharField(max_length=20, primary_key=True)
    mark = models.CharField(max_length=16)


def require_nothing_to_move() -> None:
    """Refuse a new database beside a SQLite installation, whose files the periodic tasks would delete as orphans."""
    file = settings.DATA_DIR / "memadmin.sqlite3"
    if connection.vendor == "postgresql" and file.is_file() and file.stat().st_size and not SecretMark.objects.exists():
        raise Conflict(
            f"The PostgreSQL database is new, and {settings.DATA_DIR} holds a SQLite installation. "
            "Run `memadmin move` to take it along, or name another folder in MEMADMIN_DATA_DIR."
        )


def require_same_secrets() -> None:
    """Refuse a changed hash secret, or one that this machine generated for itself. Any other change is a rotation."""
    is_sqlite = connection.vendor == "sqlite"
    names = ["hash"] if is_sqlite else SECRET_SETTINGS  # On SQLite, a new file in `secrets/` is a rotation too.
    secrets = {name: getattr(settings, SECRET_SETTINGS[name]) for name in names}
    marks = {name: hmac.digest(secret.encode(), b"mark", "sha256")[:8].hex() for name, secret in secrets.items()}
    known = dict(SecretMark.objects.values_list("name", "mark"))
    changed = [name for name in names if known.get(name) != marks[name]]
    wrong = [name for name in changed if name in known and (name == "hash" or _is_in_folder(name, secrets[name]))]
    if wrong and is_sqlite:
        raise Conflict(
            "This database was written with another hash secret. Unset MEMADMIN_HASH_SECRET or give it the old "
            "value. If `secrets/hash` in the data folder was lost, `memadmin restore` brings it back."
        )
    if wrong:
        variables = ", ".join(f"MEMADMIN_{name.upper()}_SECRET" for name in wrong)
        raise Conflict(
            f"This database is used with other secrets than this machine has. Set {variables} as on the other "
            "machines. Secrets that were never set are in `secrets/`, in the first machine's data folder."
        )
    for name in changed:
        SecretMark(name, marks[name]).save()


def _is_in_folder(name: str, secret: str) -> bool:
    file = settings.DATA_DIR / "secrets" / name
    return file.is_file() and file.read_text().strip() == secret
