import json
import random
import sqlite3
import zipfile
from contextlib import closing, suppress
from datetime import timedelta
from pathlib import Path

import pytest
import time_machine
from django.conf import settings
from django.core.files.storage import storages
from django.core.management import CommandError
from django.db import transaction
from django.utils import timezone

from memadmin.core.access import COMMAND
from memadmin.core.errors import Invalid, NotFound
from memadmin.memories.models import Revision
from memadmin.people import directory, legal_holds, suppression
from memadmin.people.models import Person
from memadmin.privacy.erasure import jobs, removal
from memadmin.privacy.erasure.models import Erasure, Receipt
from memadmin.site.backup import archive, report, secrets
from memadmin.site.backup.ledger import application, document
from memadmin.tenants.models import Connection
from memadmin.tenants.roles import Role
from memadmin.tenants.team import invitations, members
from tests.factories import MemoryFactory, StaffFactory
from tests.privacy.requests.steps import stop_remembering


@pytest.fixture
def small(tmp_path):
    """`small(**manifest)` writes a backup whose database has only its list of migrations."""

    def small(migration="0001_initial", **manifest):
        with closing(sqlite3.connect(tmp_path / "db")) as database:
            database.execute("CREATE TABLE django_migrations AS SELECT 'trail' AS app, ? AS name", [migration])
        usual = {"kind": archive.KIND, "v": 1, "id": "1", "made_at": "2026-01-01", "demo": False, "files": []}
        with zipfile.ZipFile(tmp_path / "backup", "w", zipfile.ZIP_DEFLATED) as target:
            target.write(tmp_path / "db", archive.DATABASE)
            target.writestr(archive.SECRETS, json.dumps(secrets.get_current()))
            target.writestr(archive.MANIFEST, json.dumps(usual | manifest))
        return tmp_path / "backup"

    return small


def unpacked(path):
    archive.unpack(backup := archive.read_backup(path), path.parent / "out")
    return backup.secrets, (path.parent / "out" / archive.DATABASE).read_bytes()


def test_every_storage_is_the_folder_of_its_name():
    assert [Path(storages[name].location) for name in archive.list_storages()] == [
        settings.DATA_DIR / n for n in archive.list_storages()
    ]


def test_a_changed_or_cut_off_file_is_refused_unless_nothing_in_it_is_harmed(small):
    path, chance = small(), random.Random(5)
    whole, sound = path.read_bytes(), unpacked(path)
    for at in chance.sample(range(len(whole)), 250):
        path.write_bytes(whole[:at])
        with pytest.raises(Invalid, match="damaged or cut off"):
            unpacked(path)
        path.write_bytes(whole[:at] + bytes([whole[at] ^ chance.randint(1, 255)]) + whole[at + 1 :])
        with suppress(Invalid):
            assert unpacked(path) == sound


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"v": 3}, "newer memadmin"),
        ({"migration": "9999_future"}, "newer memadmin"),
        ({"files": ["uploads/missing"]}, "damaged"),
        ({"files": ["uploads/../../outside"]}, "damaged"),
    ],
)
def test_a_newer_or_misshapen_backup_is_refused(small, change, cause):
    with pytest.raises(Invalid, match=cause):
        unpacked(small(**change))


@pytest.mark.sqlite
def test_a_restore_needs_yes_and_the_backups_secrets(small, run, monkeypatch, settings):
    path = small()
    with pytest.raises(CommandError, match="pass --yes"):
        run("restore", path)
    monkeypatch.setenv("MEMADMIN_HASH_SECRET", "another")
    settings.HASH_SECRET = "another"
    with pytest.raises(CommandError, match="MEMADMIN_HASH_SECRET is not"):
        run("restore", path)


@pytest.mark.postgresql
@pytest.mark.parametrize("command", ["backup", "restore"])
def test_on_postgresql_they_point_to_its_own_tools(small, run, command):
    with pytest.raises(CommandError, match="On PostgreSQL"):
        run(command, small())


@pytest.mark.sqlite
def test_a_backup_replaces_no_other_file(run, tmp_path):
    (notes := tmp_path / "notes").write_text("Mine")
    with pytest.raises(CommandError, match="exists"):
        run("backup", notes)
    with pytest.raises(CommandError, match="no folder"):
        run("backup", tmp_path / "nowhere/backup")
    assert notes.read_text() == "Mine"


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: text[:-20], "cut off"),
        (lambda text: "[]", "not a ledger"),
        (lambda text: text.replace("acme", "acne"), "has been changed"),
    ],
)
def test_a_spoilt_ledger_is_refused(app, run, tmp_path, spoil, cause):
    (tmp_path / "ledger").write_text(spoil(run("ledger")))
    with pytest.raises(CommandError, match=cause):
        run("ledger", "apply", tmp_path / "ledger")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_ledger_that_windows_saved_is_read(app, tmp_path, encoding):
    kept = document.build_ledger(COMMAND)
    (tmp_path / "ledger").write_text(json.dumps(kept, indent=2), encoding, newline="\r\n")
    assert document.read_ledger(tmp_path / "ledger") == kept


def test_an_old_ledger_undoes_nothing_that_was_decided_after_it(transactional_db, app):
    member = StaffFactory(role="support", tenant=app)
    MemoryFactory(tenant=app)
    people = list(Person.objects.all())
    hold = legal_holds.place_on_id(COMMAND, app, "alice", reference="CASE-1")
    members.remove_roles(COMMAND, member, tenant=None)
    stop_remembering(people)
    old = document.build_ledger(COMMAND)
    legal_holds.release_hold(COMMAND, hold.pk)
    StaffFactory(email=member.email, role="support", tenant=app)
    stop_remembering(people, stop=False)

    assert not +application.apply_ledgers(COMMAND, [old])
    assert (
        legal_holds.select_active_holds().count(),
        member.memberships.count(),
        suppression.is_stopped(people[0]),
    ) == (
        0,
        1,
        False,
    )


def test_an_erasure_that_was_under_way_is_finished(transactional_db, app):
    MemoryFactory(tenant=app)
    with transaction.atomic():
        jobs.erase_people(COMMAND, app, [directory.draft_person(app.project.pk, "web", "alice")])
        kept = document.build_ledger(COMMAND)
        transaction.set_rollback(True)

    application.apply_ledgers(COMMAND, [kept])

    assert not Person.objects.exists()
    assert jobs.run_to_receipt(Erasure.objects.get()).verified
    MemoryFactory(tenant=app)  # Their new memories are taken again.


@pytest.fixture
def erased_at_mem0(transactional_db, app, connect, platform, monkeypatch):
    """A ledger made after Alice was erased, Mem0 had finished an add late, and she had come back."""
    monkeypatch.setattr(removal, "IN_FLIGHT", timedelta())
    connect(app.project, platform)
    MemoryFactory(tenant=app)
    jobs.run_to_receipt(jobs.erase_people(COMMAND, app, list(Person.objects.all())))
    platform.seed("Late", user_id="alice", app_id="web")
    platform.seed("Another Alice's", user_id="alice", app_id="kiosk")
    platform.seed("Bob's", user_id="bob", app_id="web")
    platform.seed("Nobody's", agent_id="bot", app_id="web")
    MemoryFactory(tenant=app, memory="New")
    kept = document.build_ledger(COMMAND)
    Revision.objects.all().delete()  # No backup has the new memory's.
    return kept


def forget_the_erasure():
    Receipt.objects.all().delete()
    Erasure.objects.all().delete()


@pytest.mark.parametrize("backup", ["before she came", "before the erasure", "after the erasure"])
def test_the_checks_for_late_writes_go_on_and_spare_all_else(erased_at_mem0, platform, backup):
    if backup != "after the erasure":
        forget_the_erasure()
    if backup == "before she came":
        Person.objects.all().delete()
    since = (timezone.now() + timedelta(hours=1)).isoformat()
    platform.seed("Newer than the ledger", user_id="alice", app_id="web", created_at=since)

    assert not application.apply_ledgers(COMMAND, [erased_at_mem0])["unchecked"]
    with time_machine.travel(timezone.now() + timedelta(days=2)):
        jobs.start_due_rounds()
        jobs.run_to_receipt(erasure := Erasure.objects.get())

    assert platform.texts() == ["Another Alice's", "Bob's", "New", "Newer than the ledger", "Nobody's"]
    assert (erasure.receipts.count(), erasure.receipt.verified) == (2, True)
    application.apply_ledgers(COMMAND, [erased_at_mem0])
    assert Erasure.objects.values_list("again_at", "sealed").get() == (None, "")


def test_a_check_that_cannot_go_on_is_reported(erased_at_mem0, project):
    forget_the_erasure()
    Connection.objects.all().delete()  # It was made after the backup.

    lines = report.describe_changes(application.apply_ledgers(COMMAND, [erased_at_mem0]))

    assert "still to be checked again: 1." in lines[-1]
    assert Erasure.objects.values_list("again_at", "sealed").get() == (None, "")


def test_a_withdrawn_invitation_does_not_come_back(transactional_db, app):
    token = invitations.invite(COMMAND, app, "leaver@example.com", Role.ADMIN).link.split("/")[-2]
    assert invitations.find_invitation(token)
    application.apply_ledgers(COMMAND, [])  # Even with no ledger.
    with pytest.raises(NotFound):
        invitations.find_invitation(token)
