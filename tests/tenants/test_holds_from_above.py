"""A legal hold is released only by a role as high as the one that placed it."""

import pytest

from memadmin.people import legal_holds
from memadmin.people.models import Hold
from tests.factories import MemoryFactory
from tests.migrations import run_data_migration
from tests.pages import url


def place(officer, app):
    form = {"tenant": app.path, "user_id": "alice", "reference": "CASE-1"}
    assert officer.post(url("holds", at=app.path), form).status_code == 302


def release(officer, app, hold):
    return officer.post(url("release_hold", hold.pk, at=app.path)).status_code


@pytest.fixture(autouse=True)
def alice(app):
    MemoryFactory(tenant=app)


@pytest.mark.parametrize("upgraded", [False, True])
def test_a_partner_releases_its_own_hold_but_not_the_orgs(sign_in, app, upgraded):
    partner, officer = sign_in("privacy", app), sign_in("privacy", app.org)
    place(partner, app)
    place(officer, app)
    own, imposed = legal_holds.select_active_holds()
    if upgraded:
        Hold.objects.update(placed_depth=3)
        run_data_migration("people", "0004_hold_depth", "note_depths")

    assert (release(partner, app, own), release(partner, app, imposed)) == (302, 403)
    page = partner.get(url("holds")).text
    assert ("higher role placed it" in page, "Release the hold" in page) == (True, False)
    assert list(legal_holds.select_active_holds()) == [imposed]

    assert release(sign_in("admin", app.org), app, imposed) == 302
    assert not legal_holds.select_active_holds().exists()


def test_only_an_operator_releases_a_commands_hold(sign_in, run, app):
    run("hold", "add", app.path, "--user", "alice", "--reference", "CASE-1")
    hold = legal_holds.select_active_holds().get()

    assert (release(sign_in("admin", app.org), app, hold), release(sign_in(), app, hold)) == (403, 302)
