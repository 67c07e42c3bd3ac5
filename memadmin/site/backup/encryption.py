"""Encrypts a backup with a passphrase, in age's format.

pyrage streams only to a key, and takes a passphrase only for what fits in memory. So each backup is encrypted to a new
key, and that key with the passphrase: the same pair of files that `age --identity` opens.
"""

import zipfile
from dataclasses import dataclass
from typing import IO

import pyrage

from memadmin.core.errors import Invalid

KEY = "key.age"
CONTENTS = "backup.zip.age"


@dataclass
class _CheckedWriter:
    """Remembers a failed write. pyrage drops the failure of its last one, which would leave a backup cut off."""

    file: IO[bytes]
    failure: BaseException | None = None

    def write(self, data: bytes) -> int:
        try:
            return self.file.write(data)
        except BaseException as failure:
            self.failure = failure
            raise

    def flush(self) -> None:
        """Leave flushing to whoever closes the file."""


def encrypt(source: IO[bytes], target: zipfile.ZipFile, passphrase: str) -> None:
    identity = pyrage.x25519.Identity.generate()
    target.writestr(KEY, pyrage.passphrase.encrypt(f"{identity}\n".encode(), passphrase))
    with target.open(CONTENTS, "w", force_zip64=True) as contents:
        writer = _CheckedWriter(contents)
        try:
            pyrage.encrypt_io(source, writer, [identity.to_public()])
        except pyrage.EncryptError as error:
            raise writer.failure or OSError(f"The backup could not be encrypted: {error}") from None
        if writer.failure:
            raise writer.failure


def decrypt(source: zipfile.ZipFile, target: IO[bytes], passphrase: str) -> None:
    """Raise `ValueError` for a damaged file, as reading any other part of a backup does."""
    encrypted_key = source.read(KEY)  # Its checksum is right, so a failure to open it is not the file's fault.
    try:
        key = pyrage.passphrase.decrypt(encrypted_key, passphrase)
    except pyrage.DecryptError as error:
        if "work" in str(error).lower():  # age gives up on a key that would take this machine too long to open.
            raise Invalid("This machine is too slow or too busy to try the passphrase. Nothing was restored.") from None
        raise Invalid("That is not the backup's passphrase. Nothing was restored.", code="wrong_passphrase") from None
    identity = pyrage.x25519.Identity.from_str(key.decode().strip())
    try:
        with source.open(CONTENTS) as contents:
            pyrage.decrypt_io(contents, target, [identity])
    except pyrage.DecryptError:
        raise ValueError from None
