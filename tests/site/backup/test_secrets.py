"""What a backup gives away, and what a restore needs."""

import errno
import getpass
import io
import json
import shutil
import sys
import zipfile
from unittest import mock

import pyrage
import pytest
from django.core.management import CommandError

from memadmin.core.errors import Invalid
from memadmin.site.backup import archive, encryption, secrets
from tests.factories import MemoryFactory
from tests.site.backup.test_restore import files, installation

pytestmark = pytest.mark.sqlite

PASSPHRASE = "café by the long river"


@pytest.fixture
def given(monkeypatch, settings):
    """`given(hash="…")` sets a secret in the environment, and None takes it out."""

    def given(**values):
        for name, secret in values.items():
            monkeypatch.setenv(secrets.get_variable_name(name), secret or "")
            setattr(settings, secrets.SECRET_SETTINGS[name], secret or "made up for the data folder")

    return given


def contents(path):
    with zipfile.ZipFile(path) as backup:
        return {name: backup.read(name) for name in backup.namelist()}


def test_secrets_from_the_environment_are_left_out_and_a_restore_names_each_fault(
    transactional_db, run, given, tmp_path
):
    given(encryption="zyx-encryption", signing="zyx-signing", session="zyx-session")
    run("backup", backup := tmp_path / "backup")
    assert "Left out, as they come from the environment: MEMADMIN_SESSION_SECRET, MEMADMIN_ENC" in run.stderr
    assert list(json.loads(contents(backup)[archive.SECRETS])) == ["hash"]
    assert b"zyx-" not in b"".join(contents(backup).values())

    given(encryption=None, signing="another")
    with pytest.raises(CommandError) as refusal:
        run("restore", backup, "--yes")
    assert str(refusal.value) == (
        "Nothing was restored. MEMADMIN_ENCRYPTION_SECRET is not set, and the backup left it out. "
        "MEMADMIN_SIGNING_SECRET is not the secret that the backup was made with. If a secret was changed on purpose "
        "since, or is lost, pass --new-secret encryption --new-secret signing."
    )
    with pytest.raises(CommandError, match="pass --yes"):
        run("restore", backup, "--new-secret", "encryption", "--new-secret", "signing")


def test_nothing_stands_in_for_the_hash_secret(transactional_db, run, given, tmp_path, settings):
    given(hash=settings.HASH_SECRET)
    run("backup", backup := tmp_path / "backup")
    given(hash=None)
    with pytest.raises(CommandError, match=r"MEMADMIN_HASH_SECRET is not set, and the backup left it out\.$"):
        run("restore", backup, "--yes")
    with pytest.raises(CommandError, match="can never change"):
        run("restore", backup, "--new-secret", "hash", "--yes")


@pytest.mark.slow
def test_a_backup_with_a_passphrase_opens_only_with_it_and_only_whole(tmp_path):
    """One test, since each try at a passphrase takes a second by design."""
    env = {"MEMADMIN_SIGNING_SECRET": "zyx-signing"}
    live, backup = installation(tmp_path / "data", **env), tmp_path / "backup"
    (right := tmp_path / "right").write_text(f"{PASSPHRASE}\n", "utf-8")
    (wrong := tmp_path / "wrong").write_text("not the passphrase")
    live.run("tenant", "add", "zyxorg/bot")
    live.run("backup", backup, "--passphrase-file", right)
    parts = contents(backup)
    assert json.loads(parts.pop(archive.MANIFEST)) == {"kind": archive.KIND, "v": 2, "encrypted": True}
    assert {name: part[:21] for name, part in parts.items()} == dict.fromkeys(
        ["key.age", "backup.zip.age"], b"age-encryption.org/v1"
    )

    before = files(live.data_dir)
    refused = live.attempt("restore", backup, "--passphrase-file", wrong, "--yes")
    assert (refused.returncode, "That is not the backup's passphrase." in refused.stderr) == (1, True)
    assert files(live.data_dir) == before

    shutil.rmtree(live.data_dir)
    live.run("restore", backup, "--passphrase-file", right, "--yes")
    assert live.query("SELECT path FROM tenants_tenant WHERE parent_id IS NULL") == [("zyxorg",)]
    assert (live.data_dir / "secrets/hash").read_bytes() == before[live.data_dir / "secrets/hash"]
    assert b"zyx-signing" not in b"".join(files(live.data_dir).values())


@pytest.fixture
def encrypted(transactional_db, app, run, tmp_path, monkeypatch):
    """A backup whose key is stored as it is, which spares each try its second of scrypt."""
    monkeypatch.setattr(pyrage.passphrase, "encrypt", lambda key, passphrase: key)
    monkeypatch.setattr(pyrage.passphrase, "decrypt", lambda key, passphrase: key)
    MemoryFactory(tenant=app)
    (tmp_path / "passphrase").write_text(PASSPHRASE, "utf-8")
    run("backup", tmp_path / "backup", "--passphrase-file", tmp_path / "passphrase")
    return tmp_path / "backup"


def cut_off(path):
    path.write_bytes(path.read_bytes()[:-100])


def flip_a_bit(path):
    whole = bytearray(path.read_bytes())
    whole[len(whole) // 2] ^= 1
    path.write_bytes(whole)


def cut_off_inside(path):
    parts = contents(path)
    with zipfile.ZipFile(path, "w") as target:
        for name, part in parts.items():
            target.writestr(name, part[:-100] if name == "backup.zip.age" else part)


@pytest.mark.parametrize("spoil", [cut_off, flip_a_bit, cut_off_inside])
def test_a_spoilt_encrypted_backup_is_refused(encrypted, run, tmp_path, spoil):
    spoil(encrypted)
    with pytest.raises(CommandError, match="damaged or cut off"):
        run("restore", encrypted, "--passphrase-file", tmp_path / "passphrase", "--yes")


def test_an_encrypted_backup_asks_for_its_passphrase_and_can_be_replaced(encrypted, run, tmp_path):
    with pytest.raises(CommandError, match=r"needs a passphrase.*--passphrase-file"):
        run("restore", encrypted, "--yes")
    first = encrypted.read_bytes()
    run("backup", encrypted, "--passphrase-file", tmp_path / "passphrase")
    assert encrypted.read_bytes() != first


@pytest.mark.parametrize("size", [100, 300_000])
def test_a_full_disk_fails_the_encryption_even_at_its_last_write(monkeypatch, size):
    monkeypatch.setattr(pyrage.passphrase, "encrypt", lambda key, passphrase: key)
    target = mock.MagicMock()
    target.open().__enter__().write.side_effect = OSError(errno.ENOSPC, "No space left on device")
    target.open().__exit__.return_value = False
    with pytest.raises(OSError, match="No space left"):
        encryption.encrypt(io.BytesIO(bytes(size)), target, PASSPHRASE)


@pytest.mark.parametrize("saved", [PASSPHRASE, f"\ufeff{PASSPHRASE}\r\n", "cafe\u0301 by the long river \n\n"])
def test_a_passphrase_is_the_same_however_its_file_was_saved(tmp_path, saved):
    (tmp_path / "file").write_bytes(saved.encode())
    assert encryption.choose_passphrase(tmp_path / "file", ask=False) == PASSPHRASE


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (b"", "must hold only the passphrase"),
        (b"one line of words\nand another", "on one line"),
        (PASSPHRASE.encode("utf-16"), "UTF-8"),
        (b"short", "at least 12"),
    ],
)
def test_no_backup_is_made_with_a_doubtful_passphrase(run, tmp_path, saved, cause):
    (tmp_path / "file").write_bytes(saved)
    with pytest.raises(CommandError, match=cause):
        run("backup", tmp_path / "backup", "--passphrase-file", tmp_path / "file")
    assert not (tmp_path / "backup").exists()


def test_a_typed_passphrase_is_typed_twice(monkeypatch):
    typed = iter([PASSPHRASE, PASSPHRASE, PASSPHRASE, "a slip of the finger"])
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    monkeypatch.setattr(getpass, "getpass", lambda prompt: next(typed))
    assert encryption.choose_passphrase(None, ask=True) == PASSPHRASE
    with pytest.raises(Invalid, match="differ"):
        encryption.choose_passphrase(None, ask=True)
