"""Keeps a database from being used with other secrets than its own, or with another installation's files."""

import hmac

from django.conf import settings
from django.db import connection, models

from memadmin.core.errors import Conflict
from memadmin.core.secrets import SECRET_SETTINGS


class SecretMark(models.Model):
    """Enough to know a secret again, and no more."""

    name = models.CharField(max_length=20, primary_key=True)
    mark = models.CharField(max_length=16)


def require_nothing_to_move() -> None:
    """To a new database, the SQLite installation's files would be orphans, which periodic tasks delete."""
    file = settings.DATA_DIR / "memadmin.sqlite3"
    if connection.vendor == "postgresql" and file.is_file() and file.stat().st_size and not SecretMark.objects.exists():
        raise Conflict(
            f"The PostgreSQL database is new, and {settings.DATA_DIR} holds a SQLite installation. "
            "Run `memadmin move` to take it along, or name another folder in MEMADMIN_DATA_DIR."
        )


def require_same_secrets() -> None:
    """Refuse a secret that this machine made up for itself. One that was set is a rotation, but for the hash secret."""
    ours = {name: getattr(settings, setting) for name, setting in SECRET_SETTINGS.items()}
    if alone := connection.vendor == "sqlite":  # There, a new file in `secrets/` is a rotation too.
        ours = {"hash": ours["hash"]}
    known = dict(SecretMark.objects.values_list("name", "mark"))
    new = [name for name in ours if known.get(name) != _mark(ours[name])]
    if wrong := [name for name in new if name in known and (name == "hash" or _is_in_folder(name, ours[name]))]:
        if alone:
            raise Conflict(
                "This database was written with another hash secret. Unset MEMADMIN_HASH_SECRET or give it the old "
                "value. If `secrets/hash` in the data folder was lost, `memadmin restore` brings it back."
            )
        variables = ", ".join(f"MEMADMIN_{name.upper()}_SECRET" for name in wrong)
        raise Conflict(
            f"This database is used with other secrets than this machine has. Set {variables} as on the other "
            "machines. Secrets that were never set are in `secrets/`, in the first machine's data folder."
        )
    for name in new:
        SecretMark(name, _mark(ours[name])).save()


def _mark(secret: str) -> str:
    return hmac.digest(secret.encode(), b"mark", "sha256")[:8].hex()


def _is_in_folder(name: str, secret: str) -> bool:
    file = settings.DATA_DIR / "secrets" / name
    return file.is_file() and file.read_text().strip() == secret
