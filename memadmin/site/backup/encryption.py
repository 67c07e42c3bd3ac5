"""Gets a backup's passphrase, and encrypts the backup with it in age's format.

pyrage streams only to a key, and takes a passphrase only for what fits in memory. So each backup is encrypted to a new
key, and that key with the passphrase: the same pair of files that `age --identity` opens.
"""

import getpass
import sys
import unicodedata
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import pyrage

from memadmin.core.errors import Invalid

KEY = "key.age"
CONTENTS = "backup.zip.age"
MIN_PASSPHRASE_LENGTH = 12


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


def choose_passphrase(file: Path | None, *, ask: bool) -> str | None:
    """Return the passphrase for a new backup, or None if it is to have none."""
    if file and ask:
        raise Invalid("Give --passphrase-file or --ask-passphrase, and not both.")
    if not (file or ask):
        return None
    passphrase = get_passphrase(file)
    if len(passphrase) < MIN_PASSPHRASE_LENGTH:
        raise Invalid(f"A passphrase needs at least {MIN_PASSPHRASE_LENGTH} characters. No backup was made.")
    if ask and _ask("The same again: ") != passphrase:
        raise Invalid("The two passphrases differ. No backup was made.")
    return passphrase


def get_passphrase(file: Path | None) -> str:
    """Get it from a file or from the terminal. Arguments are no place for a passphrase: anyone can list them."""
    return _read_file(file) if file else _ask("The backup's passphrase: ")


def _read_file(file: Path) -> str:
    try:
        passphrase = _normalize(file.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        raise Invalid(f"There is no file {file}.") from None
    except UnicodeDecodeError:
        passphrase = ""
    if not passphrase or any(unicodedata.category(character) == "Cc" for character in passphrase):
        raise Invalid(f"{file} must hold only the passphrase, on one line, and be saved as UTF-8.")
    return passphrase


def _ask(prompt: str) -> str:
    if not sys.stdin.isatty():
        raise Invalid("The backup needs a passphrase, and there is no terminal to ask at. Give --passphrase-file FILE.")
    try:
        return _normalize(getpass.getpass(prompt))
    except EOFError:
        raise Invalid("No passphrase was typed.") from None


def _normalize(text: str) -> str:
    """Normalise a passphrase, because systems compose accents differently when it is saved or typed."""
    return unicodedata.normalize("NFC", text.strip())
