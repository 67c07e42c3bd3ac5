"""The installation's secrets, and what is derived from them."""

import base64
import hashlib
import hmac
import json
import os
import secrets
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from cryptography.fernet import Fernet, InvalidToken
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

from memadmin.core.errors import Unavailable

# Each secret's file name, and its setting.
SECRET_SETTINGS = {
    "session": "SECRET_KEY",
    "hash": "HASH_SECRET",
    "encryption": "ENCRYPTION_SECRET",
    "signing": "SIGNING_SECRET",
}


def make_private_folder(name: str | Path) -> Path:
    folder = Path(name).expanduser().resolve()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise ImproperlyConfigured(f"Cannot use {folder} for data: {error.strerror}. Set MEMADMIN_DATA_DIR.") from None
    return folder


def load_secret(data_dir: Path, name: str) -> str:
    """Read a secret from the data folder, making it on the first run."""
    path = make_private_folder(data_dir / "secrets") / name
    if not path.exists():
        # Linking a finished file (mode 0600) means that two processes that start together agree on one secret.
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
            draft.write(secrets.token_urlsafe(48))
            draft.flush()
            os.fsync(draft.fileno())
            path.hardlink_to(draft.name)
    secret = path.read_text().strip()
    if not secret:
        raise ImproperlyConfigured(f"The secret {path} is empty. Restore it from a backup.")
    return secret


def keyed_hash(*parts: str | int | None) -> str:
    """Return a digest of `parts` that only this installation can compute, and nobody can reverse."""
    keyed = _get_hmac(settings.HASH_SECRET).copy()  # Quicker than `hmac.digest`, which also lets other threads in.
    keyed.update(json.dumps(parts).encode())
    return keyed.hexdigest()[:32]


@cache
def _get_hmac(secret: str) -> hmac.HMAC:
    return hmac.new(secret.encode(), digestmod="sha256")


def make_token(kind: str) -> str:
    """Return a new key or service token. It starts with its kind, and then with a part that may be shown."""
    return f"{kind}_{secrets.token_hex(5)}_{secrets.token_hex(24)}"


def get_token_prefix(token: str) -> str:
    return "_".join(token.strip().split("_")[:2])


def hash_token(token: str) -> str:
    """Return what is stored in place of a random token. Tokens are too long to guess, so a plain hash is enough."""
    return hashlib.sha256(token.encode()).hexdigest()


def encrypt(text: str) -> str:
    return _get_cipher().encrypt(text.encode()).decode()


def decrypt(token: str) -> str:
    try:
        return _get_cipher().decrypt(token).decode()
    except InvalidToken:
        message = "A stored key cannot be read, since the encryption secret has changed. An admin must enter it again."
        raise Unavailable(message, code="unreadable_key") from None


def get_ledger_cipher(hash_secret: str) -> Fernet:
    """Return the ledger's cipher. The hash secret is the only one that all backups of an installation agree on."""
    return Fernet(base64.urlsafe_b64encode(hmac.digest(hash_secret.encode(), b"ledger", "sha256")))


def _get_cipher() -> Fernet:
    return Fernet(base64.urlsafe_b64encode(hashlib.sha256(settings.ENCRYPTION_SECRET.encode()).digest()))
