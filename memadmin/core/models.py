"""Keeps machines that share a database from using different secrets."""

import hmac

from django.conf import settings
from django.db import models

from memadmin.core.errors import Conflict
from memadmin.core.secrets import SECRET_SETTINGS


class SecretMark(models.Model):
    """Enough to know a secret again, and no more."""

    name = models.CharField(max_length=20, primary_key=True)
    mark = models.CharField(max_length=16)


def require_same_secrets() -> None:
    """Refuse a secret that this machine made up for itself. One that was set is a rotation, but for the hash secret."""
    ours = {name: getattr(settings, setting) for name, setting in SECRET_SETTINGS.items()}
    known = dict(SecretMark.objects.values_list("name", "mark"))
    new = [name for name in ours if known.get(name) != _mark(ours[name])]
    if wrong := [name for name in new if name in known and (name == "hash" or _is_in_folder(name, ours[name]))]:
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
