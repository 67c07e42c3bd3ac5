import re

import pytest
from django.test import Client

from memadmin.agents.keys import views
from memadmin.agents.keys.lookup import find_key
from memadmin.agents.models import Key
from memadmin.tenants.models import Staff
from memadmin.tenants.signin.models import SignInLink
from memadmin.tenants.team.models import Invitation
from tests.api.caller import Caller
from tests.barriers import barrier
from tests.factories import StaffFactory
from tests.pages import filled, url
from tests.tenants.steps import ANA, code_for, invite, link_in, set_up_totp
from tests.trail.database import tables_with

SHOWN = "shown only once"


@pytest.fixture
def operator(sign_in):
    return sign_in()


@pytest.fixture
def key(app):
    return find_key(Caller(app).key)


def opened(client, **typed):
    """What a form sends that has just been opened."""
    page = client.get(url("security"))
    return {"csrfmiddlewaretoken": filled(page, "csrfmiddlewaretoken")["csrfmiddlewaretoken"], **typed}


def send_and_reload(client, address, **typed):
    """Return the first answer, once a reload has been seen to change no secret."""

    def secrets():
        digests = [list(model.objects.order_by("pk").values()) for model in (Key, Invitation, SignInLink)]
        return [*digests, list(Staff.objects.order_by("pk").values_list("recovery_digests"))]

    form = opened(client, **typed)
    first, before = client.post(address, form), secrets()
    again = client.post(address, form)
    assert (SHOWN in again.text, "<pre>" in again.text, secrets()) == (True, False, before)
    assert client.get(again.context["onward"]).status_code == 200
    return first


@pytest.mark.parametrize("route", ["agent_keys", "rotate_key", "connect_agent", "partner_key"])
def test_a_reload_issues_no_second_key(operator, app, key, route):
    args = {"agent_keys": [key.agent_id], "rotate_key": [key.prefix], "partner_key": [app.pk]}.get(route, [])
    token = send_and_reload(operator, url(route, *args), tenant=app.path, agent="new", overlap_hours=1).context["token"]
    assert (find_key(token).live, Key.objects.count()) == (True, 2)
    assert not tables_with(token)
    assert token not in str(dict(operator.session)) + str(operator.cookies)


@pytest.mark.parametrize("route", ["staff", "partner_admin", "answer_invitation", "member"])
def test_a_reload_neither_voids_a_link_nor_makes_another(operator, app, route):
    invite(operator, app)
    member = StaffFactory(role="viewer", tenant=app)
    args = {"partner_admin": [app.pk], "answer_invitation": [Invitation.objects.get().pk], "member": [member.pk]}
    typed = {"email": ANA, "role": "viewer", "tenant": app.path, "again": "", "act": "reset"}
    link = link_in(send_and_reload(operator, url(route, *args.get(route, [])), **typed).text)
    assert Client().get(link).status_code == 200
    assert not tables_with(link.split("/")[-2])


def test_a_reload_keeps_the_first_recovery_codes(operator):
    secret = operator.get(url("totp_on")).context["secret"]
    assert send_and_reload(operator, url("totp_on"), code=code_for(secret)).context["codes"]


def test_a_reload_keeps_renewed_recovery_codes(operator):
    _, codes = set_up_totp(operator)
    renewed = send_and_reload(operator, url("security"), code=codes[0]).context["codes"].split()
    assert not tables_with(re.sub("-", "", renewed[0]))


def test_a_form_that_is_opened_again_issues_another_key(operator, key):
    tokens = {operator.post(url("agent_keys", key.agent_id), opened(operator)).context["token"] for _ in range(2)}
    assert len(tokens) == 2


def test_a_reload_of_a_refusal_is_not_taken_for_a_secret_that_was_shown(operator, key):
    form = opened(operator, rate_limit=0)
    for _ in range(2):
        assert list(operator.post(url("agent_keys", key.agent_id), form).context["form"].errors) == ["rate_limit"]


def test_a_form_that_is_sent_twice_at_once_issues_one_key(transactional_db, operator, key):
    address, form, twin = url("agent_keys", key.agent_id), opened(operator), Client()
    twin.cookies = operator.cookies
    with barrier(views.overview, "get_summary", lambda: twin.post(address, form)) as race:
        operator.post(address, form)
    assert (SHOWN in race.result.text, Key.objects.count()) == (True, 2)
