import pytest
from django.urls import resolve
from django.utils import timezone

from memadmin.core.access import COMMAND
from memadmin.core.errors import Forbidden, Invalid, NotFound
from memadmin.tenants.signin import links
from tests.factories import StaffFactory
from tests.memories.helpers import as_role
from tests.trail.database import tables_with

pytestmark = pytest.mark.django_db


def token_of(url):
    return resolve("/" + url.strip().split("/", 3)[3]).kwargs["token"]


def test_a_link_is_stored_as_a_digest_and_works_once(run):
    member = StaffFactory()
    token = token_of(run("staff", "link", member.email))
    assert tables_with(token) == set()
    assert links.find_link(token).staff == links.use_link(token) == member
    with pytest.raises(NotFound):
        links.use_link(token)


def test_a_link_expires(monkeypatch):
    token = token_of(links.issue_link(COMMAND, StaffFactory()))
    later = timezone.now() + links.LIFETIME
    monkeypatch.setattr(timezone, "now", lambda: later)
    with pytest.raises(NotFound):
        links.use_link(token)


def test_the_first_link_outlives_a_typo_and_creates_one_operator_only():
    first, second = (token_of(links.issue_link(COMMAND, None)) for _ in range(2))
    with pytest.raises(Invalid):
        links.use_link(first, email="ana", password="long enough")
    operator = links.use_link(first, email="ana@example.com", password="long enough")
    assert (operator.memberships.get().role, operator.check_password("long enough")) == ("operator", True)
    with pytest.raises(NotFound):
        links.use_link(second, email="bea@example.com")


def test_a_tenants_admin_cannot_open_someones_account(app):
    with pytest.raises(Forbidden):
        links.issue_link(as_role("admin", app.org), StaffFactory(role="viewer", tenant=app))
