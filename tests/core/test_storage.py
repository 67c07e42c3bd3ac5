"""Uploads and access exports in a bucket, which moto stands in for inside this process."""

import os
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial
from unittest.mock import patch

import boto3
import pytest
import time_machine
from botocore.exceptions import ClientError
from django.core.files.base import ContentFile
from django.core.files.storage import storages
from django.core.management import CommandError
from django.test import override_settings
from django.utils import timezone
from moto import mock_aws
from moto.core import enable_iam_authentication

from memadmin.core.access import COMMAND
from memadmin.core.errors import Conflict
from memadmin.core.storage.files import build_storage_settings
from memadmin.memories.transfer import uploads
from memadmin.memories.transfer.models import Upload
from memadmin.privacy.access import exports
from memadmin.privacy.erasure import jobs
from memadmin.privacy.erasure.models import Erasure
from memadmin.site.backup.ledger import application
from memadmin.site.checks import check_bucket
from tests.factories import MemoryFactory, StaffFactory
from tests.memories.helpers import texts
from tests.pages import url
from tests.privacy.conftest import check_again
from tests.privacy.erasure.test_erasure import start
from tests.privacy.requests.steps import exported
from tests.privacy.requests.test_access import download

BUCKET = "s3://files/ours/"


@pytest.fixture
def in_bucket(monkeypatch):
    """Lists the names of what is there."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    with mock_aws():
        bucket = boto3.resource("s3", region_name="us-east-1").create_bucket(Bucket="files")
        for name in ("exports", "uploads"):  # Changing the setting would part later tests' storages from the fields'.
            monkeypatch.setitem(storages._storages, name, storages.create_storage(build_storage_settings(BUCKET, name)))
        for field in ("file", "report"):
            monkeypatch.setattr(Upload._meta.get_field(field), "storage", storages["uploads"])
        yield lambda: [each.key for each in bucket.objects.all()]


@pytest.mark.parametrize("text", ["memory;user_id\nLikes tea;alice\n", '[{"memory": "Likes tea", "user_id": "alice"}]'])
def test_an_upload_waits_in_the_bucket_until_it_is_imported(in_bucket, sign_in, app, text):
    admin = sign_in("admin", app)
    name = "sheet.json" if text.startswith("[") else "sheet.csv"
    upload = uploads.receive_file(COMMAND, admin.staff, app, ContentFile(text.encode(), name))
    assert [name.rpartition("/")[0] for name in in_bucket()] == ["ours/uploads"] * 2
    admin.post(url("upload", upload.pk), {"act": "confirm"})
    assert (texts(), in_bucket()) == (["Likes tea"], [])


def test_an_access_export_is_served_from_it_and_strays_are_swept(in_bucket, sign_in, app):
    officer = sign_in("privacy", app.org)
    MemoryFactory(tenant=app, memory="Keeps a quokka")
    assert "quokka" in download(officer, exported(app))
    storages["uploads"].save("stray", ContentFile(b"memory"))
    assert len(in_bucket()) == 3
    with time_machine.travel(timezone.now() + timedelta(days=8)):
        exports.delete_expired()
        uploads.delete_abandoned_uploads()
    assert in_bucket() == []


def uploaded(app):
    return uploads.receive_file(COMMAND, StaffFactory(), app, ContentFile(b"memory,user_id\nLikes tea,alice", "a.csv"))


@pytest.mark.postgresql
@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("store", [uploaded, exported])
def test_a_machine_that_looks_elsewhere_for_files_leaves_the_erasure_to_another(in_bucket, settings, app, store):
    settings.FILES = BUCKET
    MemoryFactory(tenant=app)
    store(app)
    with pytest.MonkeyPatch.context() as elsewhere, override_settings(FILES="s3://files/other"):
        for name in ("exports", "uploads"):
            elsewhere.setattr(storages[name], "location", f"other/{name}")
        stray = uploads.receive_file(COMMAND, StaffFactory(), app, ContentFile(b"memory,user_id\nTea,bob"))
        with pytest.raises(Conflict, match="the same MEMADMIN_FILES"):
            jobs.run_to_receipt(start(app))
        uploads.discard(COMMAND, stray)
    assert len(in_bucket()) == 2
    jobs.start_due_rounds()
    assert (jobs.run_to_receipt(Erasure.objects.get()).verified, in_bucket()) == (True, [])


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("store", [uploaded, exported])
def test_a_file_that_was_lost_does_not_hold_up_an_erasure(in_bucket, app, store):
    MemoryFactory(tenant=app)
    store(app)
    boto3.resource("s3").Bucket("files").objects.delete()
    assert jobs.run_to_receipt(start(app)).verified


@pytest.mark.postgresql
@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("store", [uploaded, exported])
def test_a_restore_into_another_place_drops_what_was_left_behind(in_bucket, settings, app, store):
    MemoryFactory(tenant=app)
    store(app)
    settings.FILES = "s3://files/new"
    assert application.apply_ledgers(COMMAND, [])["files"] == 0  # As if the files had been copied.
    boto3.resource("s3").Bucket("files").objects.delete()
    assert application.apply_ledgers(COMMAND, [])["files"] == 1
    assert jobs.run_to_receipt(start(app)).verified


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("act", [partial(uploads.confirm, skip_bad=False), uploads.discard])
def test_an_erasure_finds_an_upload_that_could_not_be_deleted(in_bucket, app, act):
    MemoryFactory(tenant=app)
    upload = uploaded(app)
    with patch.object(storages["uploads"], "delete", side_effect=ClientError({}, "Delete")), suppress(ClientError):
        act(COMMAND, upload)
    assert len(in_bucket()) == 2
    assert (jobs.run_to_receipt(start(app)).verified, in_bucket()) == (True, [])


def test_a_lost_upload_says_so_unless_all_its_rows_were_stored(in_bucket, sign_in, app):
    admin = sign_in("admin", app)
    upload = uploads.receive_file(COMMAND, admin.staff, app, ContentFile(b"memory,user_id\nLikes tea,alice"))
    boto3.resource("s3").Bucket("files").objects.delete()
    assert "no longer there" in admin.get(url("upload", upload.pk)).text
    Upload.objects.update(confirmed=True, position=1, state="running")  # Killed between the file and its row.
    upload.run()
    assert list(Upload.objects.values_list("state", "file")) == [("done", "")]


def test_the_deployment_check_tries_the_bucket(in_bucket, settings):
    settings.FILES = BUCKET
    assert (check_bucket(), in_bucket()) == ([], [])
    boto3.resource("s3").Bucket("files").delete()
    assert ["NoSuchBucket" in error.msg for error in check_bucket()] == [True]


@pytest.mark.django_db(transaction=True)
def test_a_bucket_that_fails_is_named_on_a_page_and_by_a_job(in_bucket, sign_in, app, run):
    MemoryFactory(tenant=app)
    exported(app)
    admin = sign_in("admin", app)
    admin.raise_request_exception = False
    with enable_iam_authentication():  # From here on, the key is unknown.
        page = admin.post(url("import"), {"tenant": app.path, "file": ContentFile(b"memory", "a.csv")})
        assert (page.status_code, "The bucket for files cannot be used" in page.text) == (503, True)
        with pytest.raises(CommandError, match="InvalidAccessKeyId"):
            run("erase", app.path, "--user", "alice", "--yes")


@pytest.fixture
def versioned(in_bucket):
    """Turns versioning on, and lists the names of the versions that hold data."""
    client = boto3.client("s3")
    client.put_bucket_versioning(Bucket="files", VersioningConfiguration={"Status": "Enabled"})
    return lambda: [version["Key"] for version in client.list_object_versions(Bucket="files").get("Versions", [])]


@contextmanager
def denied(operation):
    """The bucket's key may not do this."""

    def refuse(**_):
        raise ClientError({"Error": {"Code": "AccessDenied"}}, operation)

    events = [storages[name].connection.meta.client.meta.events for name in ("exports", "uploads")]
    for emitter in events:
        emitter.register(f"before-call.s3.{operation}", refuse)
    yield
    for emitter in events:
        emitter.unregister(f"before-call.s3.{operation}", refuse)


def test_a_deleted_file_leaves_no_version(versioned, app):
    uploads.discard(COMMAND, uploaded(app))
    assert versioned() == []


@pytest.mark.django_db(transaction=True)
def test_an_erasure_deletes_old_versions_and_leaves_other_files(versioned, app):
    MemoryFactory(tenant=app)
    exported(app)
    bucket = boto3.resource("s3").Bucket("files")
    for name in ("ours/uploads/deleted-earlier", "theirs/deleted-earlier"):
        bucket.put_object(Key=name, Body=b"alice").delete()
    bucket.put_object(Key="ours/uploads/waiting", Body=b"bob")

    receipt = jobs.run_to_receipt(start(app))

    assert (receipt.verified, receipt.document["bucket"]) == (True, {"status": "clean"})
    assert versioned() == ["ours/uploads/waiting", "theirs/deleted-earlier"]


@pytest.mark.django_db(transaction=True)
def test_versions_that_are_out_of_reach_are_not_called_clean(versioned, app):
    MemoryFactory(tenant=app)
    exported(app)
    with denied("ListObjectVersions"):
        receipt = jobs.run_to_receipt(start(app))

    assert (receipt.verified, receipt.document["bucket"]["status"]) == (False, "not_clean")
    assert sum(name.startswith("ours/exports/") and "check" not in name for name in versioned()) == 2
    assert "bucket_versions" in [limit["code"] for limit in receipt.document["not_reached"]]
    assert (check_again().receipt.verified, versioned()) == (True, [])


@pytest.mark.django_db(transaction=True)
def test_without_versioning_the_key_need_not_list_versions(in_bucket, app):
    MemoryFactory(tenant=app)
    exported(app)
    with denied("ListObjectVersions"):
        assert (jobs.run_to_receipt(start(app)).verified, in_bucket()) == (True, [])
