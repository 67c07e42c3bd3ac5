import pytest
from django.core.management import CommandError

from memadmin.core.access import Permission
from memadmin.core.errors import Forbidden
from memadmin.tenants.models import Staff
from memadmin.tenants.permissions import get_access
from memadmin.tenants.roles import Role
from memadmin.tenants.team import members
from tests.factories import StaffFactory
from tests.memories.helpers import as_role

ANA = "ana@example.com"


@pytest.mark.parametrize(
    ("role", "may"),
    [
        ("viewer", "read"),
        ("support", "read write delete purge request"),
        ("developer", "read develop subscribe monitor"),
        ("auditor", "audit monitor"),
        ("privacy", "read write delete purge request export audit privacy monitor"),
        ("admin", " ".join(Permission)),
    ],
)
def test_each_role_has_its_permissions_at_its_tenant_alone(app, other_app, role, may):
    access = as_role(role, app)
    assert {each for each in Permission if access.allows(each, app.parts)} == set(may.split())
    assert not any(access.allows(each, path) for each in Permission for path in (other_app.parts, app.project.parts))


def test_an_inactive_account_may_do_nothing(db):
    member = StaffFactory()
    member.is_active = False
    assert get_access(member).grants == ()


def test_an_address_in_any_letter_case_is_one_account_with_no_password(run, app):
    for email in (ANA, " Ana@Example.com "):
        assert run("staff", "add", email, "--role", "Support", "--at", app.path).startswith("http")
    assert run("staff", "list") == f"{ANA}\tsupport\t{app.path}\n"
    assert not Staff.objects.get().has_usable_password()


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["add", "ana", "--role", "operator"], "not an email"),
        (["add", ANA, "--role", "admin"], "applies at a tenant"),
        (["add", ANA, "--role", "operator", "--at", "acme"], "takes no tenant"),
        (["add", ANA, "--role", "operator", "--at", ""], "no tenant"),
        (["add", ANA, "--role", "admin", "--at", "missing"], "no tenant"),
        (["link", ANA], "No staff member"),
    ],
)
def test_a_bad_command_says_why_and_creates_nobody(run, app, arguments, named):
    with pytest.raises(CommandError, match=named):
        run("staff", *arguments)
    assert not Staff.objects.exists()


def test_removing_takes_the_roles_at_and_below_a_tenant_and_no_others(run, app):
    for tenant in app.lineage:
        StaffFactory(email=ANA, role="viewer", tenant=tenant)
    run("staff", "remove", ANA, "--at", "acme/bot")
    assert run("staff", "list") == f"{ANA}\tviewer\tacme\n"
    with pytest.raises(CommandError, match="no role there"):
        run("staff", "remove", ANA, "--at", "acme/bot")


def test_the_last_operator_stays(run):
    first, last = StaffFactory.create_batch(2)
    run("staff", "remove", first.email)
    with pytest.raises(CommandError, match="last operator"):
        run("staff", "remove", last.email)


def test_an_admin_neither_grants_nor_sees_roles_outside_their_tenant(app, other_app):
    StaffFactory(role="viewer", tenant=other_app)
    access = as_role("admin", app)
    for role, tenant in ((Role.OPERATOR, None), (Role.ADMIN, app.project), (Role.VIEWER, other_app)):
        with pytest.raises(Forbidden):
            members.grant_role(access, ANA, role=role, tenant=tenant)
    assert [held.tenant for held in members.list_memberships(access)] == [app]
