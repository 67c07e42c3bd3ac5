from datetime import timedelta
from urllib.parse import parse_qs, urlsplit

import pytest
import time_machine
from django.test import Client
from django.utils import timezone

from memadmin.core.access import COMMAND
from memadmin.tenants.models import Staff
from memadmin.tenants.signin.links import LIFETIME, issue_link
from memadmin.trail.models import Event
from tests.factories import MemoryFactory, StaffFactory
from tests.pages import Page, htmx, url
from tests.trail.database import tables_with

PASSWORD = "a long walk by the river"


@pytest.fixture
def staff(app):
    staff = StaffFactory(email="sam@example.com", role="support", tenant=app)
    staff.set_password(PASSWORD)
    staff.save()
    return staff


@pytest.fixture
def link(staff):
    return urlsplit(issue_link(COMMAND, staff)).path


def is_in(client):
    return client.get(url("memories")).status_code == 200


def log_in(client, login="sam@example.com", password=PASSWORD, **query):
    return client.post(url("account_login", **query), {"login": login, "password": password})


def last_event():
    return Event.objects.values_list("action", "outcome").latest("pk")


def after_signing_in(address):
    assert urlsplit(address).path == url("account_login")
    return parse_qs(urlsplit(address).query)["next"][0]


def test_a_link_signs_in_by_its_button_and_only_once(client, link):
    assert [client.get(link).status_code for _ in range(2)] == [200, 200]
    assert not is_in(client)
    client.post(link)
    assert last_event() == ("staff.signed_in", "done")
    assert is_in(client)
    assert Client().post(link).status_code == 404
    assert last_event() == ("request.refused", "refused")


def test_a_link_expires_and_is_never_stored(client, link):
    assert tables_with(link.split("/")[-2]) == set()
    with time_machine.travel(timezone.now() + LIFETIME + timedelta(seconds=1)):
        assert client.post(link).status_code == 404


def test_a_link_replaces_whoever_was_signed_in(sign_in, staff, link):
    client = sign_in()
    assert client.post(link, follow=True).wsgi_request.user == staff


def test_a_closed_account_is_shut_out_every_way(client, staff, link):
    client.force_login(staff)
    Staff.objects.update(is_active=False)
    assert not is_in(client)
    client.post(link)
    log_in(client)
    assert not is_in(client)


def test_a_password_signs_in_and_the_button_signs_out(client, staff):
    log_in(client, " SAM@Example.com ")
    assert is_in(client)
    client.get(url("account_logout"))
    assert is_in(client)
    client.post(url("account_logout"))
    assert last_event() == ("staff.signed_out", "done")
    assert not is_in(client)


def test_a_wrong_password_and_an_unknown_account_look_alike_and_are_audited(client, staff):
    wrong = log_in(client, password="a wrong guess")
    assert last_event() == ("staff.signed_in", "refused")
    unknown = log_in(client, "nobody@example.com")
    assert last_event() == ("request.refused", "refused")
    assert wrong.context["form"].errors == unknown.context["form"].errors != {}
    assert not is_in(client)


def test_many_wrong_passwords_lock_the_account_for_a_while(client, staff):
    for _ in range(5):
        log_in(client, password="a wrong guess")
    assert "Too many" in log_in(client).text
    assert not is_in(client)


def test_a_password_is_set_then_changed_and_never_weak(support):
    def save(route, password, **more):
        return support.post(url(route), {"password1": password, "password2": password, **more}, follow=True)

    assert "password1" in save("account_set_password", "short").context["form"].errors
    save("account_set_password", "the first long password")
    assert "oldpassword" in save("account_change_password", PASSWORD, oldpassword="no").context["form"].errors
    save("account_change_password", PASSWORD, oldpassword="the first long password")
    assert Event.objects.filter(action="staff.password_set").count() == 2
    assert is_in(support)
    log_in(fresh := Client(), support.staff.email)
    assert is_in(fresh)


@pytest.mark.parametrize("address", ["/accounts/signup/", "/sign-up/", "/sign-in/signup/", "/admin/"])
def test_nobody_can_sign_up(client, db, address):
    data = {"email": "eve@example.com", "password": PASSWORD, "password1": PASSWORD}
    assert client.post(address, data).status_code == 404
    assert not Staff.objects.exists()


def test_signing_in_leads_to_the_page_asked_for_and_never_off_the_site(client, staff):
    wanted = url("memories", tag="vip")
    assert log_in(client, next=after_signing_in(client.get(wanted).url)).url == wanted
    assert log_in(Client(), next="https://example.com/").url == url("home")


@pytest.mark.parametrize("wanted", ["/people/", "//example.com/", "/\\example.com/", "javascript:alert(1)"])
def test_a_link_the_sign_in_page_and_signing_out_follow_only_a_safe_next(client, link, wanted):
    answers = [
        client.post(link, {"next": wanted}),
        client.get(url("account_login", next=wanted)),
        client.post(url("account_logout", next=wanted)),
    ]
    defaults = [url("home"), url("home"), url("account_login")]
    assert [answer.url for answer in answers] == ([wanted] * 3 if wanted == "/people/" else defaults)


def test_a_next_that_is_no_path_does_not_break_the_sign_in_page(support):
    assert support.get(url("account_login", next="nowhere")).status_code == 302


def test_an_expired_login_under_htmx_leads_the_whole_page_to_sign_in(client, db):
    page = url("memories", tag="vip")
    response = client.get(url("memory", "1.a"), headers=htmx("detail") | {"HX-Current-URL": f"http://testserver{page}"})
    assert (response.status_code, response.text) == (200, "")
    assert after_signing_in(response["HX-Redirect"]) == page


def test_an_act_on_an_expired_login_leads_back_to_a_page(client, db):
    page = url("memories", tag="vip")
    assert after_signing_in(client.post(url("delete", "1.a", back=page)).url) == page
    assert after_signing_in(client.post(url("draft_batch")).url) == url("home")


def test_a_post_without_its_forms_token_is_refused(staff, app):
    client = Client(enforce_csrf_checks=True)
    client.force_login(staff)
    response = client.post(url("delete", MemoryFactory(tenant=app).handle))
    assert (response.status_code, "expired" in response.text) == (403, True)


def test_the_session_cookie_is_kept_from_scripts_and_other_sites(client, staff, settings):
    cookie = log_in(client).cookies[settings.SESSION_COOKIE_NAME]
    assert (cookie["httponly"], cookie["samesite"]) == (True, "Lax")


def test_every_page_has_safe_headers_and_needs_nothing_that_they_forbid(client, support, app, link):
    opened = url("memories", open=MemoryFactory(tenant=app).handle)
    signed_out = map(client.get, [url("account_login"), link])
    for response in [*signed_out, *map(support.get, [opened, url("people"), url("audit"), "/nowhere/"])]:
        policy = dict(part.split(" ", 1) for part in response["Content-Security-Policy"].split("; "))
        assert (policy["default-src"], policy["frame-ancestors"]) == ("'none'", "'none'")
        assert (policy["script-src"], policy["form-action"]) == ("'self'", "'self'")
        assert "unsafe" not in response["Content-Security-Policy"]
        assert (response["X-Content-Type-Options"], response["Referrer-Policy"]) == ("nosniff", "same-origin")
        assert "no-store" in response["Cache-Control"]
        for tag, attrs in Page(response).elements:
            assert not [name for name in attrs if name == "style" or name.startswith("on")]
            assert tag != "script" or attrs["src"].startswith("/static/")
            assert tag != "style" or f"'nonce-{attrs['nonce']}'" in policy["style-src"]


def test_an_unknown_host_is_told_which_setting_to_change(client, db):
    response = client.get(url("account_login"), headers={"Host": "elsewhere.example"})
    assert (response.status_code, "MEMADMIN_BASE_URL" in response.text) == (400, True)
