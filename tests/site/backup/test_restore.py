import json
import shutil
import stat
import sys
import zipfile
from types import SimpleNamespace

import pytest
from django.conf import settings

from memadmin.core import signatures
from memadmin.site.backup import archive, secrets
from tests.live import Installation

pytestmark = [pytest.mark.sqlite, pytest.mark.slow]

GONE = (b"zyxquokka", b"zyxcard", b"zyxname", b"erased-1", b"erased-2", b"erased-3", b"erased-4")
EVENTS = "SELECT chain_id, seq, hash FROM trail_event"
KEPT = (
    "SELECT id, email, password, encrypted_totp, recovery_digests FROM tenants_staff ORDER BY id",
    "SELECT masking, require_totp FROM tenants_tenant WHERE path = 'acme'",
    "SELECT * FROM privacy_request ORDER BY id",
)


def installation(folder, **env):
    return Installation(folder, MEMADMIN_EMBEDDING_MODEL="", **env)


@pytest.fixture(scope="module")
def past(tmp_path_factory):
    folder = tmp_path_factory.mktemp("past")
    live, story = installation(folder / "data"), (sys.executable, "-m", "tests.site.backup.story")
    teller = installation(
        live.data_dir, command=story, cwd=settings.ROOT_DIR, DJANGO_SETTINGS_MODULE="memadmin.settings"
    )
    teller.run(folder)
    made = {name: folder / name for name in ("backup", "older", "ledger", "empty")}
    return SimpleNamespace(live=live, receipts=json.loads((folder / "receipts").read_text()), **made)


@pytest.fixture
def live(past, tmp_path):
    return installation(shutil.copytree(past.live.data_dir, tmp_path / "data"))


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_nothing_promised_is_undone(restored, past):
    def column(sql):
        return [value for (value,) in restored.query(sql)]

    held = b"".join(files(restored.data_dir).values())
    assert [word for word in GONE if word in held.lower()] == []
    assert b"Waits,dan" in held
    assert column("SELECT text FROM local_row ORDER BY 1") == [
        "Deleted by mistake",
        "Likes tea",
        "Sister of [redacted]",
    ]
    assert [json.loads(row)["memory"] for row in column("SELECT snapshot FROM memories_trashed")] == ["Forget me"]
    for sql in KEPT:
        assert restored.query(sql) == past.live.query(sql)
    assert list(map(json.loads, column("SELECT document FROM privacy_receipt ORDER BY issued_at"))) == past.receipts
    assert column("SELECT reference FROM people_hold WHERE released_at IS NULL") == ["CASE-2"]
    assert restored.query("SELECT count(erased_at), count(stopped_at), sum(erasing) FROM people_marker") == [(4, 1, 0)]
    assert column("SELECT revoked_at IS NOT NULL FROM agents_key") == [1]
    assert column("SELECT role FROM tenants_membership") == ["operator"]
    assert column("SELECT path FROM tenants_tenant WHERE parent_id IS NULL ORDER BY 1") == [
        "acme",
        "late",
        "recent",
        "rival",
    ]
    numbers = "SELECT seq FROM sqlite_sequence WHERE name = 'tenants_tenant'"
    assert restored.query(numbers) == past.live.query(numbers)
    assert "is whole" in restored.run("audit", "verify")


def test_a_backup_is_private_and_a_ledger_names_nobody(past):
    assert stat.S_IMODE(past.backup.stat().st_mode) == 0o600
    assert [
        word for word in (*GONE, b"@", b'"bob"', b"zyxphone", b"pbkdf2") if word in past.ledger.read_bytes().lower()
    ] == []
    assert past.live.query("SELECT count(*) FROM trail_event WHERE action = 'backup.made'") == [(2,)]


def test_a_restore_over_live_data_applies_all_again_and_keeps_the_events(past, live):
    said = live.attempt("restore", past.backup, "--yes").stderr

    assert "Undone: memories stored since, now gone (1); deletes of memories, now served again (1); new tenants" in said
    assert "deletes for good (1); memories that a person or their delete-all had removed, now in the trash (1)" in said
    assert "Kept as they last were: passwords (1); two-step sign-ins (1); protections (2); privacy requests (1)" in said
    assert (live.data_dir / "secrets/encryption").read_text() == "changed since"
    assert_nothing_promised_is_undone(live, past)
    assert set(live.query(EVENTS)) > set(past.live.query(EVENTS))
    actions = {action for (action,) in live.query("SELECT action FROM trail_event")}
    assert ("backup.restored" in actions, "audit.lost" in actions) == (True, False)


def test_a_restore_over_a_damaged_database_takes_a_ledger_and_names_the_lost_heads(past, live):
    (live.data_dir / "memadmin.sqlite3").write_bytes(b"no database " * 500)
    shutil.rmtree(live.data_dir / "secrets")

    said = live.attempt("restore", past.backup, "--ledger", past.ledger, "--yes").stderr

    assert "Undone: all else that was done since the backup" in said
    assert "two-step secrets that were encrypted with another secret: 1." in said
    assert_nothing_promised_is_undone(live, past)
    [(details,)] = live.query("SELECT details FROM trail_event WHERE action = 'audit.lost' AND chain_id = 'app:3'")
    lost = json.loads(details)
    signatures.verify(
        "lost_head", lost | {"kind": "lost_head", "chain": "app:3", "signature": "".join(lost["signature"])}
    )
    assert lost["public_key"] == past.receipts[0]["public_key"]
    assert past.live.query("SELECT length, head FROM trail_chain WHERE name = 'app:3'") == [
        (lost["length"], lost["head"])
    ]


def test_an_older_backup_is_migrated_and_a_ledger_can_follow(past, tmp_path):
    new = installation(tmp_path / "new")

    done = new.attempt("restore", past.older, "--yes")

    assert (done.returncode, "There was no ledger" in done.stderr) == (0, True)
    assert new.query("SELECT count(*) FROM privacy_retentionrule") == [(0,)]
    twice = f"for _ in 'ab': call_command('ledger', 'apply', {str(past.ledger)!r})"
    first, *_, second = new.run(
        "shell", "-v0", "-c", f"from django.core.management import call_command\n{twice}"
    ).splitlines()
    assert ("erasures (4)" in first, second) == (True, "Nothing had to be applied again.")
    assert_nothing_promised_is_undone(new, past)


def test_a_refused_restore_changes_nothing(past, live, tmp_path):
    def refusal(*args):
        done = live.attempt("restore", *args, "--yes")
        assert (done.returncode, "Traceback" in done.stderr) == (1, False)
        return done.stderr

    with zipfile.ZipFile(past.backup) as ours, zipfile.ZipFile(tmp_path / "theirs", "w") as theirs:
        theirs.write(past.empty, archive.DATABASE)
        theirs.writestr(archive.SECRETS, json.dumps(secrets.get_current()))  # This process has its own.
        theirs.writestr(archive.MANIFEST, json.dumps(json.loads(ours.read(archive.MANIFEST)) | {"files": []}))
    (tmp_path / "their-ledger").write_text(json.dumps(signatures.sign("ledger", {"v": 1})))
    before = files(live.data_dir)

    assert "another installation's data" in refusal(tmp_path / "theirs")
    assert "ledger is another installation's" in refusal(past.backup, "--ledger", tmp_path / "their-ledger")
    assert files(live.data_dir) == before
