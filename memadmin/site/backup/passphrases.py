"""Gets a backup's passphrase from a file or from the terminal. Arguments are no place for one: anyone can list them."""

import getpass
import sys
import unicodedata
from pathlib import Path

from memadmin.core.errors import Invalid

MIN_LENGTH = 12


def choose_passphrase(file: Path | None, *, ask: bool) -> str | None:
    """Return the passphrase for a new backup, or None if it is to have none."""
    if file and ask:
        raise Invalid("Give --passphrase-file or --ask-passphrase, and not both.")
    if not (file or ask):
        return None
    passphrase = get_passphrase(file)
    if len(passphrase) < MIN_LENGTH:
        raise Invalid(f"A passphrase needs at least {MIN_LENGTH} characters. No backup was made.")
    if ask and _ask("The same again: ") != passphrase:
        raise Invalid("The two passphrases differ. No backup was made.")
    return passphrase


def get_passphrase(file: Path | None) -> str:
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
