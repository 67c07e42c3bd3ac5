"""A receipt claims only what happened."""

import json
import uuid

import pytest
from django.db import connection

from memadmin.core import signatures
from memadmin.core.access import COMMAND
from memadmin.core.errors import Conflict
from memadmin.people import directory
from memadmin.people.models import Person, Suppression
from memadmin.privacy.erasure import jobs
from memadmin.privacy.erasure.models import Erasure
from tests.factories import MemoryFactory
from tests.pages import url
from tests.privacy.conftest import check_again
from tests.privacy.erasure.test_erasure import start
from tests.privacy.requests.steps import started

pytestmark = pytest.mark.django_db(transaction=True)


def nobody(app):
    return [directory.draft_person(app.project.pk, app.app_id, "nobody")]


def test_erasing_nobody_is_refused_unless_it_is_chosen(app):
    with pytest.raises(Conflict) as refusal:
        jobs.erase_people(COMMAND, app, nobody(app))

    assert refusal.value.code == "unknown_person"
    assert [model.objects.count() for model in (Erasure, Suppression, Person)] == [0, 0, 0]


def test_a_receipt_for_nobody_says_so_wherever_it_is_shown(app, sign_in, run, tmp_path):
    receipt = jobs.run_to_receipt(jobs.erase_people(COMMAND, app, nobody(app), allow_unknown=True))

    assert signatures.verify("receipt", receipt.document)["nobody_held"] is True
    assert {row["removed"] for row in receipt.document["other_data"]} == {0}
    officer = sign_in("privacy", app)
    for page in (officer.get(url("receipt", receipt.pk)).text, officer.get(url("receipts")).text):
        assert ("Nobody was known" in page, ">Verified<" in page) == (True, False)
    (file := tmp_path / "receipt.json").write_text(json.dumps(receipt.document))
    assert "nobody was known there" in run("audit", "verify", "--file", file)


def test_the_request_is_not_called_erased_and_verified_when_nobody_was_held(app, sign_in):
    MemoryFactory(tenant=app)
    request = started(app)
    request.erasure = jobs.erase_people(COMMAND, app, nobody(app), allow_unknown=True)
    request.save()
    jobs.run_to_receipt(request.erasure)

    page = sign_in("privacy", app).get(url("request", request.pk)).text

    assert ("Nobody was known here under that id" in page, "Erased and verified" in page) == (True, False)


def test_a_receipt_without_the_newer_fields_still_shows_as_verified(app, sign_in):
    MemoryFactory(tenant=app)
    receipt = jobs.run_to_receipt(start(app))
    assert receipt.document.pop("nobody_held") is False
    del receipt.document["bucket"], receipt.document["mem0_entities"]
    receipt.save()

    assert ">Verified<" in sign_in("privacy", app).get(url("receipt", receipt.pk)).text


@pytest.fixture
def as_another_role():
    """Work as a role that may read and write every table, and owns none."""
    role = f"writer_{uuid.uuid4().hex}"
    with connection.cursor() as cursor:
        cursor.execute(f"CREATE ROLE {role} IN ROLE pg_read_all_data, pg_write_all_data")
        cursor.execute(f"SET ROLE {role}")
    yield
    with connection.cursor() as cursor:
        cursor.execute(f"RESET ROLE; DROP ROLE {role}")


@pytest.mark.postgresql
def test_tables_that_postgresql_passed_by_are_not_called_clean(app, as_another_role):
    MemoryFactory(tenant=app)

    first = jobs.run_to_receipt(start(app))

    assert (first.verified, first.document["files"]["status"]) == (False, "not_clean")
    assert "local_row" in first.document["files"]["fault"]
    assert check_again().receipt == first
    with connection.cursor() as cursor:
        cursor.execute("RESET ROLE")
    assert check_again().receipt.verified
