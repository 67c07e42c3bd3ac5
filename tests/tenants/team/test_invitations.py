import re
import socket

import pytest
import time_machine
from django.test import Client
from django.utils import timezone

from memadmin.core.access import COMMAND
from memadmin.core.errors import Forbidden
from memadmin.tenants import tree
from memadmin.tenants.models import Staff
from memadmin.tenants.permissions import get_access
from memadmin.tenants.team import invitations
from memadmin.tenants.team.models import Invitation
from memadmin.trail.models import Event
from tests.factories import StaffFactory
from tests.pages import url
from tests.tenants.steps import ANA, OTHER_PASSWORD, act, choose_password, invite, join, link_in, log_in, reach
from tests.trail.database import tables_with


def test_a_copied_link_makes_an_account_once_and_is_never_stored(admin, app):
    link = link_in(invite(admin, app, " Ana@Example.com").text)
    assert tables_with(link.split("/")[-2]) == set()
    assert reach(choose_password(link, "short")) == []
    assert reach(choose_password(link)) == reach(log_in()) == [app.path]
    assert Client().get(link).status_code == 404
    by_admin = Event.objects.filter(actor=admin.staff.actor.ref, chain=app.chain).order_by("pk")
    assert [event.action for event in by_admin] == ["staff.invited", "staff.granted"]


def test_a_mailed_invitation_is_in_the_tenants_name_and_its_sender_never_sees_the_link(admin, app, outbox):
    tree.configure(COMMAND, app, {"product_name": "Ladle & Co"})
    answer = invite(admin, app)
    [mail] = outbox
    assert (mail.to, mail.subject) == ([ANA], "You are invited to Ladle & Co")
    assert link_in(mail.body) not in answer.text + admin.get(answer.url).text
    assert reach(choose_password(link_in(mail.body))) == [app.path]


def test_a_mailed_invitation_adds_to_an_account_and_leaves_its_password(admin, rival, app, other_app, outbox):
    for inviter, tenant in ((rival, other_app), (admin, app)):
        invite(inviter, tenant)
    choose_password(link_in(outbox[0].body))
    assert reach(choose_password(link_in(outbox[1].body), OTHER_PASSWORD)) == []
    assert (reach(log_in()), reach(log_in(password=OTHER_PASSWORD))) == ([other_app.path, app.path], [])


def test_when_the_mail_fails_the_admin_is_told_and_gets_a_link_confined_to_their_tenant(admin, app, settings):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        settings.SENDS_MAIL, settings.EMAIL_BACKEND = True, "django.core.mail.backends.smtp.EmailBackend"
        settings.EMAIL_HOST, settings.EMAIL_PORT = closed.getsockname()
        answer = invite(admin, app)
    assert "The mail was not sent" in answer.text
    choose_password(link_in(answer.text))
    assert Staff.objects.get(email=ANA).home == app


def test_an_invitation_ends_when_replaced_withdrawn_or_old(admin, app):
    first = link_in(invite(admin, app).text)
    second = link_in(admin.post(url("answer_invitation", Invitation.objects.get().pk), {"again": ""}).text)
    assert [Client().get(link).status_code for link in (first, second)] == [404, 200]
    with time_machine.travel(timezone.now() + invitations.LIFETIME):
        assert Client().get(second).status_code == 404
    admin.post(url("answer_invitation", Invitation.objects.get().pk))
    assert Client().get(second).status_code == 404


def test_nobody_invites_to_more_than_they_hold(admin, app, other_app):
    for tenant, role in ((None, "operator"), (app.project, "admin"), (other_app, "viewer")):
        assert invite(admin, tenant, role=role).context["form"].errors
        with pytest.raises(Forbidden):
            invitations.invite(get_access(admin.staff), tenant, ANA, role)
    assert not Invitation.objects.exists()


def test_an_operator_invites_another(sign_in, app):
    assert "whole installation goes with" in invite(sign_in(), app, role="operator").text
    assert reach(join(sign_in(), None, role="operator")) == ["acme", "acme/bot", app.path]


def test_a_copied_link_never_opens_an_account_that_belongs_elsewhere(admin, sign_in, app, other_app):
    real = join(sign_in(), other_app)
    copy = join(admin, app, password=OTHER_PASSWORD)
    assert reach(copy) == reach(log_in(password=OTHER_PASSWORD)) == [app.path]
    assert reach(real) == reach(log_in()) == [other_app.path]


def test_an_account_from_a_copied_link_never_comes_to_belong_elsewhere(admin, rival, sign_in, run, app, other_app):
    copy = join(admin, app, password=OTHER_PASSWORD)
    link = link_in(invite(rival, other_app).text)
    assert "password1" in copy.post(link).context["form"].errors
    choose_password(link)
    run("staff", "add", ANA, "--role", "operator")
    assert "vouch for this account" in act(sign_in(), copy.staff, "add", role="viewer", tenant="acme").text
    assert reach(copy) == reach(log_in(password=OTHER_PASSWORD)) == [app.path]


def test_an_inviter_sees_the_same_whether_or_not_the_address_has_an_account(admin, app, other_app):
    StaffFactory(email="known@example.com", role="admin", tenant=other_app)

    def seen(email):
        answer = invite(admin, app, email)
        page = Client().get(link_in(answer.text))
        choose_password(link_in(answer.text))
        member = admin.get(url("member", Staff.objects.get(email=email, home=app).pk))
        texts = (each.text.replace(email, "") for each in (answer, page, member))
        return [re.sub(r'(nonce|value|datetime|title)="[^"]*"|/[\w-]{43}/', "", text) for text in texts]

    assert seen("known@example.com") == seen("unknown@example.com")


def test_someone_signed_in_takes_the_role_into_their_account_which_the_inviter_cannot_reset(admin, sign_in, app):
    ana = sign_in("viewer", tree.add_tenant(COMMAND, "globex"), email=ANA)
    ana.post(link_in(invite(admin, app).text))
    assert reach(ana) == [app.path, "globex"]
    assert [act(admin, ana.staff, name).status_code for name in ("reset", "reset_totp")] == [403, 403]
    assert "globex" not in admin.get(url("member", ana.staff.pk)).text + admin.get(url("staff")).text


def test_one_password_on_two_accounts_asks_which(admin, rival, app, other_app):
    join(admin, app)
    second = join(rival, other_app)
    assert len(log_in().answer.context["accounts"]) == 2
    assert reach(log_in(account=second.staff.pk)) == [other_app.path]
    assert reach(log_in(account=admin.staff.pk)) == []


def test_an_orgs_admin_makes_one_account_for_all_its_apps_which_no_apps_admin_can_reset(admin, sign_in, app, other_app):
    ana = join(owner := sign_in("admin", app.org), app)
    Client().post(link_in(invite(owner, other_app).text))
    assert reach(ana) == [other_app.path, app.path]
    assert (act(admin, ana.staff, "reset").status_code, act(owner, ana.staff, "reset").status_code) == (403, 200)
