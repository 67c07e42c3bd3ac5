import pytest
from django.core.management import CommandError
from django.test import Client

from memadmin.core.access import COMMAND
from memadmin.site.backup.ledger import application, document
from memadmin.tenants.models import Membership
from memadmin.tenants.signin.links import issue_link
from memadmin.tenants.team.models import Invitation
from memadmin.trail.models import Event
from tests.factories import StaffFactory
from tests.pages import url
from tests.tenants.steps import ANA, OTHER_PASSWORD, act, invite, join, link_in, log_in, reach


def test_removal_ends_sessions_links_and_invitations_and_a_new_role_revives_none(admin, sign_in, app):
    ana = join(operator := sign_in(), app)
    links = [issue_link(COMMAND, ana.staff), act(operator, ana.staff, "reset").text]
    links.append(invite(admin, app, role="privacy").text)
    act(admin, ana.staff, "remove_all")
    assert log_in().answer.url == url("account_inactive")
    StaffFactory(email=ANA, role="viewer", tenant=app)
    assert reach(ana) == []
    assert [Client().get(link_in(each)).status_code for each in links] == [404] * 3


def test_removal_from_one_tenant_leaves_the_others(admin, sign_in, app, other_app):
    ana = sign_in("support", other_app, email=ANA)
    StaffFactory(email=ANA, role="support", tenant=app)
    act(admin, ana.staff, "remove_all")
    assert reach(ana) == [other_app.path]
    assert (
        ana.get(url("memories", at=app.path)).status_code == admin.get(url("member", ana.staff.pk)).status_code == 404
    )


def test_a_demoted_admins_links_stop_working(admin, app):
    second, ana = join(admin, app, "bo@example.com", "admin"), join(admin, app)
    links = [invite(second, app, "cy@example.com", "admin").text, act(second, ana.staff, "reset").text]
    act(admin, second.staff, "change", held=second.staff.memberships.get().pk, role="viewer")
    assert second.get(url("staff")).status_code == 403
    assert [Client().get(link_in(each)).status_code for each in links] == [404, 404]


def test_someone_invited_back_starts_with_a_new_password(admin, app):
    act(admin, join(admin, app).staff, "remove_all")
    assert (reach(join(admin, app, password=OTHER_PASSWORD)), reach(log_in())) == ([app.path], [])


@pytest.mark.parametrize("name", ["remove", "remove_all", "change"])
def test_the_last_admin_is_neither_removed_nor_demoted(admin, sign_in, app, name):
    data = {"held": admin.staff.memberships.get().pk, "role": "viewer"}
    for actor in (admin, sign_in()):
        assert "last admin of web" in act(actor, admin.staff, name, **data).text
    assert admin.staff.memberships.get().role == "admin"
    join(admin, app, role="admin")
    assert act(admin, admin.staff, name, **data).url == url("home")
    assert not admin.staff.memberships.filter(role="admin").exists()


def test_an_admin_further_up_may_remove_an_apps_last_admin(admin, sign_in, app):
    owner = sign_in("admin", app.org)
    assert "last admin" in act(admin, admin.staff, "remove_all").text
    owner.post(url("member", admin.staff.pk, at=app.path), {"act": "remove_all"})
    assert reach(admin) == []


def test_the_last_operator_stays(sign_in):
    operator = sign_in()
    assert "last operator" in act(operator, operator.staff, "remove_all").text


def test_the_command_removes_a_last_admin_only_by_force_and_from_every_account(run, admin, rival, app, other_app):
    accounts = [join(admin, app), join(rival, other_app, password=OTHER_PASSWORD)]
    run("staff", "remove", ANA)
    with pytest.raises(CommandError, match="last admin"):
        run("staff", "remove", admin.staff.email)
    run("staff", "remove", admin.staff.email, "--force")
    assert [reach(each) for each in (*accounts, admin)] == [[], [], []]


def test_a_role_is_never_changed_to_operator_nor_one_that_is_held_elsewhere(admin, app, other_app):
    member = StaffFactory(email=ANA, role="viewer", tenant=app)
    StaffFactory(email=ANA, role="viewer", tenant=other_app)
    here, there = member.memberships.order_by("pk")
    act(admin, member, "change", held=here.pk, role="operator")
    assert act(admin, member, "change", held=there.pk, role="admin").status_code == 404
    assert list(member.memberships.order_by("pk")) == [here, there]


def test_a_ledger_applies_removals_and_demotions_again_and_voids_invitations(transactional_db, admin, app):
    ana, bo = join(admin, app).staff, join(admin, app, "bo@example.com", "admin").staff
    backed_up = list(Membership.objects.filter(staff__in=[ana, bo]))
    act(admin, ana, "remove_all")
    act(admin, bo, "change", held=bo.memberships.get().pk, role="viewer")
    latest = document.build_ledger(COMMAND)
    Membership.objects.bulk_create(backed_up)
    invite(admin, app, "cy@example.com")

    assert application.apply_ledgers(COMMAND, [latest])["role"] == 2
    assert (ana.memberships.count(), bo.memberships.get().role, Invitation.objects.count()) == (0, "viewer", 0)
    assert Event.objects.filter(action="staff.removed").count() == 2


def test_a_members_page_shows_whether_they_have_a_second_step(admin):
    assert ">Off</span>" in admin.get(url("member", admin.staff.pk)).text
