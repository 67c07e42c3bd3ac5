import stat
from datetime import timedelta

import pytest
import time_machine
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client
from django.utils import timezone

from memadmin.core import limits
from memadmin.core.access import COMMAND
from memadmin.core.db.locking import locked
from memadmin.memories.transfer import uploads
from memadmin.memories.transfer.models import Upload, upload_storage
from memadmin.people import directory, suppression
from tests.factories import MemoryFactory, StaffFactory
from tests.memories.helpers import stored, texts
from tests.memories.transfer.test_other_tools import workbook
from tests.pages import htmx, url

SHEET = "memory;user_id\nLikes tea;alice\n"
LONG = "memory;user_id\n" + "".join(f"Fact {n};alice\n" for n in range(2 * limits.CHUNK + 1))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setitem(vars(upload_storage()), "location", str(tmp_path / "uploads"))
    return tmp_path / "uploads"


@pytest.fixture
def admin(sign_in, app):
    return sign_in("admin", app)


def send(client, text, tenant="acme/bot/web"):
    file = SimpleUploadedFile("alice-smith.csv", text.encode())
    response = client.post(url("import"), {"file": file, "tenant": tenant}, follow=True)
    return response, response.request["PATH_INFO"]


def test_a_file_is_previewed_then_imported_then_deleted(admin, folder):
    preview, page = send(admin, SHEET)
    assert ("Likes tea" in preview.text, stored()) == (True, [])
    assert {(stat.S_IMODE(file.stat().st_mode), "alice" in file.name) for file in folder.iterdir()} == {(0o600, False)}
    for _ in range(2):
        assert "Imported 1 memory" in admin.post(page, {"act": "confirm"}, follow=True).text
    assert (texts(), list(folder.iterdir())) == (["Likes tea"], [])


def test_bad_rows_are_listed_and_must_be_skipped_on_purpose(admin):
    preview, page = send(admin, SHEET + ";bob\n")
    assert [number for number, _ in preview.context["preview"].check.problems] == [3]
    assert "<code>memory</code> is missing" in preview.text
    assert (admin.post(page, {"act": "confirm"}).status_code, stored()) == (400, [])
    done = admin.post(page, {"act": "confirm", "skip_bad": "on"}, follow=True)
    assert (texts(), done.context["counts"].left_out) == (["Likes tea"], {"Bad": 1})


def test_the_preview_names_the_rows_of_an_erased_person_and_shows_none_of_them(admin, app):
    with locked():
        suppression.update_suppressions(
            [directory.draft_person(app.project.pk, "web", "bob")], erased_at=timezone.now()
        )
    preview, _ = send(admin, SHEET + "Keeps a quokka;bob\nHad a wombat;bob\n")
    assert all(words in preview.text for words in ("Import 1 row into", "2 rows will be refused", "s 3, 4."))
    assert "quokka" not in preview.text
    assert "no rows to import" in send(admin, "memory;user_id\nKeeps a quokka;bob\n")[0].text


def test_the_preview_asks_for_the_date_order(admin):
    preview, page = send(admin, "memory,user_id,created_at\nLikes tea,alice,01/02/2025")
    assert "Which comes first?" in preview.text
    assert "1 Feb 2025" in admin.post(page, {"act": "dates", "date_order": "dmy"}, follow=True).text
    admin.post(page, {"act": "confirm"})
    assert stored()[0].created_at.month == 2


def test_the_preview_asks_whose_langgraph_items_are(admin):
    preview, page = send(admin, "namespace,key,value\nfacts.alice,k,Likes tea")
    assert ("Namespace patterns" in preview.text, "no rows to import" in preview.text) == (True, True)
    assert "between full stops" in admin.post(page, {"act": "namespaces", "patterns": "facts.{user}"}).text
    assert "Import 1 row" in admin.post(page, {"act": "namespaces", "patterns": "facts.{user_id}"}, follow=True).text
    admin.post(page, {"act": "confirm"})
    assert (stored()[0].subject, Upload.objects.get().namespaces) == ("alice", [])


def test_a_killed_import_goes_on_and_counts_each_row_once(admin):
    _, page = send(admin, LONG)
    admin.post(page, {"act": "confirm"})
    next(Upload.objects.get().steps())
    assert "40 of 401 done" in admin.get(page, headers=htmx("progress")).text
    Upload.objects.get().run()
    counts = admin.get(page).context["counts"]
    assert (counts.added, counts.left_out, Upload.objects.get().state) == (401, {}, "done")


def test_taking_the_role_away_stops_the_import(admin):
    admin.post(send(admin, LONG)[1], {"act": "confirm"})
    admin.staff.memberships.all().delete()
    Upload.objects.get().run()
    assert (Upload.objects.get().state, stored()) == ("failed", [])


def test_a_file_that_cannot_be_read_says_why_and_is_deleted(admin, folder):
    response, _ = send(admin, "Likes tea,alice")
    assert ("no CSV header" in response.text, list(folder.iterdir())) == (True, [])


def test_a_discarded_file_is_deleted(admin, folder):
    admin.post(send(admin, SHEET)[1], {"act": "discard"})
    assert (Upload.objects.count(), list(folder.iterdir())) == (0, [])


def test_an_abandoned_file_is_deleted_after_a_day(admin, folder):
    send(admin, SHEET)
    for hours, files in ((23, 2), (25, 0)):
        with time_machine.travel(timezone.now() + timedelta(hours=hours)):
            uploads.delete_abandoned_uploads()
        assert len(list(folder.iterdir())) == files


def test_a_file_past_the_limit_is_refused_by_its_stated_length(admin, folder):
    response = admin.post(url("import"), {"tenant": "acme/bot/web"}, CONTENT_LENGTH=str(2 * limits.UPLOAD_BYTES))
    assert (response.status_code, "100 MiB" in response.text, folder.exists()) == (413, True, False)


def test_an_upload_needs_the_csrf_token(admin):
    strict = Client(enforce_csrf_checks=True)
    strict.force_login(admin.staff)
    assert (send(strict, SHEET)[0].status_code, Upload.objects.count()) == (403, 0)


def test_an_upload_is_only_for_its_sender_and_their_own_tenants(admin, sign_in, app, other_app):
    assert "tenant" in send(admin, SHEET, other_app.path)[0].context["form"].errors
    assert sign_in("admin", app).get(send(admin, SHEET)[1]).status_code == 404


def test_the_date_order_can_be_changed_and_a_bare_date_keeps_its_day_west_of_utc(admin, monkeypatch):
    monkeypatch.setattr(timezone, "get_current_timezone", lambda: timezone.get_fixed_timezone(-480))
    _, page = send(admin, "memory,user_id,created_at\nLikes tea,alice,01/02/2025")
    for order, day in (("dmy", "1 Feb 2025"), ("mdy", "2 Jan 2025")):
        preview = admin.post(page, {"act": "dates", "date_order": order}, follow=True).text
        assert (day in preview, f'value="{order}" required checked' in preview) == (True, True)


def test_erasure_reaches_a_file_that_names_the_person_outside_its_rows(transactional_db, app, run):
    table = [["memory", "user_id"], ["Likes tea", "bob"]]
    files = [
        workbook([*table, ["Likes jam", "a&b"]]),
        workbook([["Customer", "Phone"], ["a&b", "555 0100"]], table),
        b'{"user": {"user_id": "a&b"}, "memories": []}',
        b"Checked with a&b\nmemory,user_id\nLikes tea,bob\n",
        workbook(table),
    ]
    kept = [uploads.receive_file(COMMAND, StaffFactory(), app, SimpleUploadedFile("file", data)) for data in files]
    MemoryFactory(tenant=app, user_id="a&b")

    run("erase", app.path, "--user", "a&b", "--yes")

    assert [upload_storage().exists(upload.file.name) for upload in kept] == [False] * 4 + [True]


def test_a_small_workbook_that_unpacks_large_is_checked_in_the_background(app):
    data = workbook([["memory", "user_id"], *[[f"{n} " + "tea " * 5000, "bob"] for n in range(20)]])
    assert not uploads.receive_file(COMMAND, StaffFactory(), app, SimpleUploadedFile("file", data)).awaits_confirmation
