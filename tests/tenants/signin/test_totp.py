from datetime import timedelta

import pytest
import time_machine
from django.test import Client
from django.utils import timezone

from memadmin.core.access import COMMAND
from memadmin.tenants.signin.links import issue_link
from memadmin.trail.models import Event
from tests.pages import url
from tests.tenants.steps import (
    ANA,
    PASSWORD,
    act,
    choose_password,
    code_for,
    invite,
    join,
    link_in,
    log_in,
    reach,
    set_up_totp,
)
from tests.trail.database import tables_with


@pytest.fixture
def ana(admin, app):
    client = join(admin, app)
    client.secret, client.codes = set_up_totp(client)
    return client


def enter(client, code):
    client.answer = client.post(url("sign_in_code"), {"code": code})
    return reach(client)


def test_a_code_is_needed_and_works_once(ana, app):
    first, code = log_in(next=url("people")), code_for(ana.secret, 1)
    assert reach(first) == enter(first, code_for(ana.secret, 5)) == enter(first, "ü") == []
    assert (enter(first, f"{code[:3]} {code[3:]}"), first.answer.url) == ([app.path], url("people"))
    assert enter(log_in(), code) == []
    assert Event.objects.filter(details__code="bad_code").count() == 3


def test_a_recovery_code_works_once_and_new_ones_replace_the_old(ana, app):
    assert [enter(log_in(), ana.codes[0].upper()) for _ in range(2)] == [[app.path], []]
    fresh = ana.post(url("security"), {"code": ana.codes[1]}).context["codes"].split()
    assert [enter(log_in(), code) for code in (ana.codes[2], fresh[0])] == [[], [app.path]]


def test_no_secret_or_code_is_stored_in_clear_even_while_setting_up(admin, ana):
    pending = admin.get(url("totp_on")).context["secret"]
    assert pending not in str(dict(admin.session))
    for text in (ana.secret, ana.codes[0], ana.codes[0].replace("-", "")):
        assert tables_with(text) == set()


def test_recovery_codes_outlive_the_encryption_secret(ana, app, settings):
    settings.ENCRYPTION_SECRET = "another"
    enter(client := log_in(), code_for(ana.secret, 1))
    assert "Use a recovery code" in client.answer.text
    assert enter(client, ana.codes[0]) == [app.path]


def test_neither_a_sign_in_link_nor_a_reset_skips_the_code(admin, ana, app):
    (linked := Client()).post(link_in(issue_link(COMMAND, ana.staff)))
    assert (reach(linked), enter(linked, ana.codes[0])) == ([], [app.path])
    reset = choose_password(link_in(act(admin, ana.staff, "reset").text))
    assert (reach(reset), enter(reset, ana.codes[1])) == ([], [app.path])


def test_guesses_are_limited_across_sessions(ana):
    for _ in range(5):
        enter(log_in(), "wrong")
    assert enter(client := log_in(), ana.codes[0]) == []
    assert "Too many wrong codes" in client.answer.text


def test_someone_removed_between_the_steps_is_not_let_in(admin, ana):
    client = log_in()
    act(admin, ana.staff, "remove_all")
    assert enter(client, ana.codes[0]) == []


@pytest.mark.parametrize(("minutes", "is_let_in"), [(14, True), (16, False)])
def test_the_code_must_come_within_a_quarter_of_an_hour(ana, minutes, is_let_in):
    client = log_in()
    with time_machine.travel(timezone.now() + timedelta(minutes=minutes)):
        assert bool(enter(client, ana.codes[0])) == is_let_in
    assert client.answer.url == url("home" if is_let_in else "account_login")


def test_a_new_password_between_the_steps_voids_the_first(ana):
    client, new_password = log_in(), "a password chosen since"
    change = {"oldpassword": PASSWORD, "password1": new_password, "password2": new_password}
    ana.post(url("account_change_password"), change)
    assert enter(client, ana.codes[0]) == []


def test_only_the_code_completes_a_sign_in_and_it_renews_the_session_key(ana):
    sign_ins = Event.objects.filter(action="staff.signed_in", outcome="done")
    earlier, client = sign_ins.count(), log_in()
    first_key = client.session.session_key
    assert sign_ins.count() == earlier

    enter(client, ana.codes[0])

    assert client.session.session_key != first_key
    assert sign_ins.count() == earlier + 1
    assert sign_ins.latest("pk").details == {"route": "sign_in_code"}
    assert client.get(url("sign_in_code")).url == url("account_login")


def test_a_rule_reaches_down_to_open_sessions_and_staff_who_come_by_link(admin, sign_in, app, other_project):
    link, owner = link_in(invite(admin, app).text), sign_in("admin", app.org)
    owner.post(url("totp_rule"), {"require": ""})
    for client in (owner, admin, choose_password(link)):
        assert client.get(url("memories")).url == client.post(url("staff")).url == url("totp_on")
        set_up_totp(client)
        assert client.get(url("memories")).status_code == 200
    assert sign_in("viewer", other_project).get(url("memories")).status_code == 200
    admin.post(url("totp_rule"))
    assert "by a rule further up" in admin.get(url("staff")).text
    assert sign_in("viewer", app).get(url("memories")).url == url("totp_on")


def test_turning_it_on_ends_other_sessions_and_asks_an_old_session_for_the_password(admin, app):
    client, other = join(admin, app), log_in()
    with time_machine.travel(timezone.now() + timedelta(hours=1)):
        code = code_for(client.get(url("totp_on")).context["secret"])
        assert "not your password" in client.post(url("totp_on"), {"code": code, "password": "no"}).text
        client.post(url("totp_on"), {"code": code, "password": PASSWORD})
        assert (reach(client), reach(other), reach(log_in())) == ([app.path], [], [])


def test_turning_it_off_takes_a_code(ana, app):
    ana.post(url("security"), {"code": "wrong", "off": ""})
    assert reach(log_in()) == []
    ana.post(url("security"), {"code": ana.codes[0], "off": ""})
    assert reach(log_in()) == [app.path]


@pytest.mark.parametrize("by", ["admin", "command"])
def test_a_reset_turns_it_off_and_ends_sessions(admin, ana, app, run, by):
    act(admin, ana.staff, "reset_totp") if by == "admin" else run("staff", "reset-totp", ANA)
    assert Event.objects.latest("pk").action == "staff.totp_removed"
    assert (reach(ana), reach(log_in())) == ([], [app.path])


def test_it_can_be_required_of_operators(settings, sign_in, app):
    operator, admin = sign_in(), sign_in("admin", app)
    assert operator.get(url("people")).status_code == 200
    settings.REQUIRE_OPERATOR_TOTP = True
    assert (operator.get(url("people")).url, admin.get(url("people")).status_code) == (url("totp_on"), 200)
    set_up_totp(operator)
    assert "It is required of operators." in operator.get(url("staff")).text
