"""Decides which of the installation's secrets go into a backup, and which a restore ends with."""

import hmac
import os
from collections.abc import Collection

from django.conf import settings

from memadmin.core.errors import Conflict, Invalid
from memadmin.core.secrets import SECRET_SETTINGS
from memadmin.site.backup.archive import BackupFile

REPLACEABLE = ("session", "encryption", "signing")  # Memories, people and audit events are found by the hash secret.


def get_variable_name(name: str) -> str:
    return f"MEMADMIN_{name.upper()}_SECRET"


def is_from_environment(name: str) -> bool:
    return not settings.DEMO and bool(os.environ.get(get_variable_name(name)))


def get_current() -> dict[str, str]:
    return {name: getattr(settings, setting) for name, setting in SECRET_SETTINGS.items()}


def get_included() -> dict[str, str]:
    return {name: secret for name, secret in get_current().items() if not is_from_environment(name)}


def fingerprint_left_out() -> dict[str, str]:
    """Return a fingerprint of each secret that the environment gives: enough to recognise it, and no more."""
    return {name: _compute_fingerprint(secret) for name, secret in get_current().items() if is_from_environment(name)}


def require_secrets(backup: BackupFile, replaced: Collection[str]) -> None:
    """Raise an error that names every secret that the backup needs, and that is missing or wrong here."""
    if not set(replaced) <= set(REPLACEABLE):
        raise Invalid("--new-secret takes session, encryption or signing. The hash secret can never change.")
    faults = {name: _describe_mismatch(backup, name) for name in SECRET_SETTINGS if name not in replaced}
    faults = {name: fault for name, fault in faults.items() if fault}
    if not faults:
        return
    options = [f"--new-secret {name}" for name in faults if name in REPLACEABLE]
    advice = f" If a secret was changed on purpose since, or is lost, pass {' '.join(options)}." if options else ""
    raise Conflict(f"Nothing was restored. {' '.join(faults.values())}{advice}", code="secrets")


def get_hash_secret(backup: BackupFile) -> str:
    return backup.secrets.get("hash", settings.HASH_SECRET)


def choose_after_restore(backup: BackupFile, replaced: Collection[str]) -> dict[str, str]:
    """Return the backup's secrets, except that one which was replaced since does not come back."""
    made_here = get_hash_secret(backup) == settings.HASH_SECRET and not is_from_environment("hash")
    rotated = [name for name in ("session", "signing") if made_here or is_from_environment(name)]
    restored = {name: secret for name, secret in backup.secrets.items() if name not in (*replaced, *rotated)}
    return get_current() | restored


def _describe_mismatch(backup: BackupFile, name: str) -> str:
    secret = get_current()[name]
    if name in backup.left_out:
        if hmac.compare_digest(_compute_fingerprint(secret), backup.left_out[name]):
            return ""
        if is_from_environment(name):
            return f"{get_variable_name(name)} is not the secret that the backup was made with."
        return f"{get_variable_name(name)} is not set, and the backup left it out."
    if name in ("hash", "encryption") and is_from_environment(name) and secret != backup.secrets[name]:
        return f"{get_variable_name(name)} is not the secret that the backup was made with. Unset it to use that."
    return ""


def _compute_fingerprint(secret: str) -> str:
    return hmac.digest(secret.encode(), b"backup", "sha256")[:8].hex()
