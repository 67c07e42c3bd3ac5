"""A large database's files are rewritten in the daily window, and not by each erasure."""

import json

import pytest
from django.core.management import CommandError

from memadmin.core.access import COMMAND
from memadmin.core.db import vacuum
from memadmin.privacy.erasure import jobs
from memadmin.privacy.erasure.models import Erasure, Receipt, Rewrite
from memadmin.site.tenant_admin import deletion
from tests.factories import MemoryFactory
from tests.pages import url
from tests.privacy.erasure.test_erasure import start
from tests.privacy.requests.steps import fresh, started
from tests.privacy.test_evidence import pack

pytestmark = pytest.mark.django_db(transaction=True)
TONIGHT, TOMORROW_NIGHT = "2040-01-11T03:00:00Z", "2040-01-12T03:00:00Z"


@pytest.fixture(autouse=True)
def _large_database_at_noon(monkeypatch, time_machine):
    monkeypatch.setattr(vacuum, "SMALL_DATABASE_BYTES", 0)
    time_machine.move_to("2040-01-10T12:00Z")


@pytest.fixture
def rewritten(monkeypatch):
    """Has an item for each rewrite, which is skipped."""
    calls = []
    monkeypatch.setattr(vacuum, "rewrite_tables", lambda tables, patience: not calls.append(tables))
    return calls


@pytest.fixture
def officer(sign_in, app):
    return sign_in("privacy", app.org)


@pytest.fixture
def work_at(time_machine):
    def work_at(moment):
        time_machine.move_to(moment)
        jobs.start_due_rounds()
        for rewrite in Rewrite.objects.all():
            rewrite.run()

    return work_at


def erased(app, user_id="alice"):
    MemoryFactory(tenant=app, user_id=user_id)
    erasure = start(app, user_id)
    jobs.run_to_receipt(erasure)
    return erasure


def files_of(erasure):
    files = erasure.receipt.document["files"]
    return files["status"], files["due_at"]


def test_the_first_receipt_says_that_the_data_is_removed_and_when_the_files_will_be(app, run, rewritten):
    MemoryFactory(tenant=app)

    receipt = json.loads(run("erase", "acme", "--user", "alice", "--yes"))

    assert (receipt["v"], receipt["verified"], receipt["removal_verified"], rewritten) == (2, True, True, [])
    assert receipt["files"] == {"method": None, "status": "scheduled", "due_at": TONIGHT}
    assert receipt["not_reached"][0]["code"] == "database_files"
    assert "not yet rewritten. `serve` starts that at 2040-01-11 03:00 UTC" in run.stderr


def test_the_page_and_the_offline_verifier_say_so_too(app, officer, run, tmp_path, rewritten):
    receipt = erased(app).receipt
    (tmp_path / "receipt.json").write_bytes(officer.get(url("receipt_json", receipt.pk)).content)

    assert "The rewrite is due on 11 Jan 2040, 03:00:00 UTC" in officer.get(url("receipt", receipt.pk)).text
    assert f"NOT yet rewritten. That was due at {TONIGHT}" in run(
        "audit", "verify", "--file", str(tmp_path / "receipt.json")
    )


def test_a_pack_says_how_many_erasures_have_no_final_receipt_in_it(app, run, sign_in, tmp_path, rewritten, work_at):
    erased(app, "a")
    work_at(TONIGHT)
    erased(app, "b")
    (tmp_path / "pack.zip").write_bytes(pack(sign_in(), app))

    report = run("audit", "verify", "--file", tmp_path / "pack.zip")

    assert "Receipts: 3." in report
    assert "the files were not yet rewritten: 1." in report


def test_erasures_share_the_windows_rewrite_and_each_gets_a_final_receipt(app, rewritten, work_at):
    erasures = [erased(app, user_id) for user_id in "ab"]
    first = erasures[0].receipt.document
    work_at("2040-01-11T02:59Z")
    assert rewritten == []

    work_at(TONIGHT)

    assert (len(rewritten), [files_of(erasure) for erasure in erasures]) == (1, [("clean", None)] * 2)
    final = erasures[0].receipt.document
    assert (final["replaces"], final["verified"], final["stores"]) == (first["id"], True, first["stores"])
    assert final["not_reached"] == first["not_reached"][1:]


def test_a_window_has_at_most_one_rewrite(app, rewritten, work_at):
    work_at(TONIGHT)
    early = erased(app, "a")
    work_at("2040-01-11T03:01Z")
    late = erased(app, "b")
    work_at("2040-01-11T04:00Z")

    assert (len(rewritten), files_of(early), files_of(late)) == (1, ("clean", None), ("scheduled", TOMORROW_NIGHT))


def test_a_missed_window_is_made_up_for(app, rewritten, work_at):
    erasure = erased(app)
    work_at("2040-01-11T09:00Z")
    assert files_of(erasure) == ("clean", None)


def test_an_erasure_that_ends_during_a_rewrite_waits_for_the_next(app, monkeypatch, work_at):
    erasures = [erased(app, "a")]
    monkeypatch.setattr(vacuum, "rewrite_tables", lambda tables, patience: not erasures.append(erased(app, "b")))

    work_at(TONIGHT)

    assert [files_of(erasure) for erasure in erasures] == [("clean", None), ("scheduled", TOMORROW_NIGHT)]


def test_a_rewrite_that_is_taken_up_again_does_not_work_twice(app, rewritten, work_at):
    erased(app)
    work_at(TONIGHT)
    list(Rewrite.objects.get().steps())
    assert (len(rewritten), Receipt.objects.count()) == (1, 2)


def test_a_rewrite_that_fails_says_so_and_is_tried_in_the_next_window(app, run, monkeypatch, rewritten, work_at):
    erasure = erased(app)
    with monkeypatch.context() as patch:
        patch.setattr(vacuum, "rewrite_tables", lambda tables, patience: False)
        with pytest.raises(CommandError, match="Another program is reading"):
            run("erase", "--now")
    assert (erasure.receipt.verified, files_of(erasure)) == (False, ("not_clean", TONIGHT))

    work_at(TONIGHT)

    assert (erasure.receipt.verified, files_of(erasure)) == (True, ("clean", None))


def test_now_rewrites_for_the_person_and_for_all_who_wait(app, erase):
    earlier = erased(app, "bob")
    MemoryFactory(tenant=app)
    assert (erase("alice", "--now")["files"]["status"], files_of(earlier)) == ("clean", ("clean", None))


def test_now_alone_prints_the_final_receipts_and_rewrites_only_if_some_wait(app, run, rewritten):
    erasure = erased(app)
    assert json.loads(run("erase", "--now")) == [erasure.receipt.document]
    assert (json.loads(run("erase", "--now")), len(rewritten), files_of(erasure)) == ([], 1, ("clean", None))


@pytest.mark.parametrize("arguments", [[], ["acme", "--now"], ["--user", "alice", "--now"], ["--now", "--all-apps"]])
def test_half_a_person_is_refused(run, arguments):
    with pytest.raises(CommandError, match="Name a tenant and a --user"):
        run("erase", *arguments)


def test_a_request_closes_at_the_first_receipt(app, officer, rewritten):
    MemoryFactory(tenant=app)
    request = started(app, "erasure", "alice")
    jobs.run_to_receipt(Erasure.objects.get())

    assert fresh(request).state == "closed"
    assert "a final receipt to follow" in officer.get(url("request", request.pk)).text


def test_a_tenant_is_deleted_at_the_first_receipt_and_still_gets_its_final_one(app, rewritten, work_at):
    MemoryFactory(tenant=app)
    erasure = deletion.start_deletion(COMMAND, app, typed=app.name)
    jobs.run_to_receipt(erasure)
    deletion.finish_due_deletions()
    app.refresh_from_db()
    assert app.deleted_at

    work_at(TONIGHT)

    assert (files_of(erasure), erasure.receipt.document["tenant"]) == (("clean", None), "acme/bot/web")
