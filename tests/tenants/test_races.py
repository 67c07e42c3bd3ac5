"""Two acts on tenants or staff at once. The first is still uncommitted when the second meets it."""

import pytest

from memadmin.core.access import COMMAND
from memadmin.core.db.locking import LockNotTaken, locked
from memadmin.core.errors import Conflict, NotFound
from memadmin.tenants import suspension, tree
from memadmin.tenants.models import Membership, Staff, Tenant
from memadmin.tenants.roles import Role
from memadmin.tenants.signin import links
from memadmin.tenants.team import invitations, members
from tests.barriers import barrier, would_wait
from tests.factories import MemoryFactory, StaffFactory, TenantFactory
from tests.overlap import overlap

pytestmark = pytest.mark.django_db(transaction=True)


def get_token(link):
    return link.rstrip("/").rpartition("/")[2]


def invite(tenant):
    return get_token(invitations.invite(COMMAND, tenant, "new@example.com", Role.SUPPORT).link)


@pytest.mark.postgresql
def test_creating_a_tenant_stops_only_its_own_path(app):
    with locked():
        tree.add_tenant(COMMAND, "fresh/bot")
        assert not would_wait(lambda: MemoryFactory(tenant=app))
        assert would_wait(lambda: tree.add_tenant(COMMAND, "FRESH/shop"))
    with locked(app.lock_path):
        assert not would_wait(lambda: tree.add_tenant(COMMAND, f"{app.project.path}/kiosk"))


@pytest.mark.postgresql
def test_two_apps_of_a_new_org_share_it():
    overlap(lambda: tree.add_tenant(COMMAND, "new/bot/web"), lambda: tree.add_tenant(COMMAND, "new/bot/kiosk"))
    assert [tenant.path for tenant in Tenant.objects.all()] == ["new", "new/bot", "new/bot/kiosk", "new/bot/web"]


def test_nothing_is_created_below_a_tenant_that_is_deleted_meanwhile(project):
    def delete():
        with locked(project.lock_path):
            tree.leave_tombstones(COMMAND, project)

    path = f"{project.path}/kiosk"
    with barrier(tree, "find_creation_lock_path", delete), pytest.raises(Conflict, match="has been deleted"):
        tree.add_tenant(COMMAND, path)


@pytest.mark.postgresql
def test_a_host_goes_to_one_of_two_tenants(project, other_project):
    host = {"host": "memory.example.com"}
    with pytest.raises(Conflict, match="already in use"):
        overlap(lambda: tree.configure(COMMAND, project, host), lambda: tree.configure(COMMAND, other_project, host))
    assert Tenant.objects.get(**host) == project


def test_a_setting_is_compared_with_what_is_stored_now(project):
    tree.configure(COMMAND, Tenant.objects.get(pk=project.pk), {"masking": "on"})
    assert tree.configure(COMMAND, project, {"masking": ""}) == ["masking"]
    assert Tenant.objects.get(pk=project.pk).masking == ""


@pytest.mark.postgresql
def test_a_write_that_meets_a_deletion_is_refused(app):
    with pytest.raises(Conflict, match="being deleted"):
        overlap(lambda: tree.begin_deletion(COMMAND, app.org), lambda: MemoryFactory(tenant=app))


def test_the_guard_of_a_write_needs_the_lock_of_its_app(app):
    with locked(app.lock_path):
        suspension.require_writable(COMMAND, (app, None), (app.project, app.app_id))
        with pytest.raises(LockNotTaken):
            suspension.require_writable(COMMAND, (app.project, "kiosk"))


@pytest.mark.postgresql
@pytest.mark.parametrize("role", [Role.OPERATOR, Role.ADMIN])
def test_the_last_two_cannot_both_be_removed(project, role):
    tenant = project if role == Role.ADMIN else None
    first, second = (StaffFactory(role=role, tenant=tenant) for _ in range(2))
    with pytest.raises(Conflict, match="the last"):
        overlap(
            lambda: members.remove_roles(COMMAND, first, tenant=tenant),
            lambda: members.remove_roles(COMMAND, second, tenant=tenant),
        )
    assert Membership.objects.get().staff == second


@pytest.mark.postgresql
def test_sessions_end_when_two_orgs_remove_the_last_roles_at_once(project):
    rival = TenantFactory()
    staff = StaffFactory(role="support", tenant=project)
    members.add_role(COMMAND, staff, role=Role.SUPPORT, tenant=rival)
    overlap(
        lambda: members.remove_roles(COMMAND, staff, tenant=project),
        lambda: members.remove_roles(COMMAND, staff, tenant=rival),
    )
    assert Staff.objects.get().session_salt != staff.session_salt


@pytest.mark.postgresql
def test_a_role_waits_neither_for_writes_nor_for_another_orgs_roles(project):
    rival = TenantFactory()
    with locked(project.org.lock_path):
        assert not would_wait(lambda: StaffFactory(role="support", tenant=project))
    with locked():
        StaffFactory(role="support", tenant=rival)
        assert not would_wait(lambda: StaffFactory(role="support", tenant=project))


@pytest.mark.postgresql
def test_an_invitation_is_spent_once(project):
    token = invite(project)
    with pytest.raises(NotFound):
        overlap(*[lambda: invitations.accept(token, None, password="first")] * 2)


@pytest.mark.postgresql
def test_a_second_orgs_invitation_does_not_replace_the_password(project):
    first, second = invite(project), invite(TenantFactory())
    overlap(
        lambda: invitations.accept(first, None, password="first"),
        lambda: invitations.accept(second, None, password="second"),
    )
    assert Staff.objects.get().check_password("first")
    assert Membership.objects.count() == 2


@pytest.mark.postgresql
def test_a_sign_in_link_is_spent_once():
    token = get_token(links.issue_link(COMMAND, StaffFactory()))
    with pytest.raises(NotFound):
        overlap(*[lambda: links.use_link(token)] * 2)


@pytest.mark.postgresql
def test_two_links_make_one_first_operator():
    first, second = (get_token(links.issue_link(COMMAND, None)) for _ in range(2))
    with pytest.raises(NotFound):
        overlap(
            lambda: links.use_link(first, email="one@example.com", password="one"),
            lambda: links.use_link(second, email="two@example.com", password="two"),
        )
    assert Staff.objects.get().email == "one@example.com"
