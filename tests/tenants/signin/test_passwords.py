import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import time_machine
from django.core.cache import cache
from django.test import Client
from django.utils import timezone

from memadmin.tenants.signin.throttle import get_client_address
from memadmin.trail.models import Event
from tests.core.processes import memadmin, python
from tests.pages import url
from tests.tenants.steps import ANA, OTHER_PASSWORD, act, choose_password, join, link_in, log_in, reach, work
from tests.trail.database import tables_with

GUESSER = """
import django; django.setup()
from memadmin.tenants.signin.throttle import PASSWORDS, Throttled
taken = 0
for _ in range(10):
    try: PASSWORDS.take("ana@example.com"); taken += 1
    except Throttled: pass
print(taken)
"""


def ask(email=ANA):
    answer = Client().post(url("forgot_password"), {"email": email})
    work()
    return answer


def test_a_mailed_reset_changes_the_password_once_and_ends_sessions_and_other_links(admin, app, request):
    before = join(admin, app)
    outbox = request.getfixturevalue("outbox")
    ask(), ask()
    first, second = (link_in(mail.body) for mail in outbox)
    with time_machine.travel(timezone.now() + timedelta(minutes=61)):
        assert Client().get(second).status_code == 404
    assert reach(choose_password(second, OTHER_PASSWORD)) == reach(log_in(password=OTHER_PASSWORD)) == [app.path]
    assert reach(before) == reach(log_in()) == []
    assert [Client().get(link).status_code for link in (first, second)] == [404, 404]
    assert Event.objects.filter(action="staff.reset_issued").count() == 2


def test_asking_looks_the_same_for_an_unknown_address_and_is_limited(admin, outbox):
    for email in (admin.staff.email, "nobody@example.com"):
        assert [ask(email).context["asked"] for _ in range(4)] == [True, True, True, False]
    assert [mail.to for mail in outbox] == [[admin.staff.email]] * 3
    assert tables_with("nobody@example.com") == set()


def test_with_no_mail_an_admin_resets_those_they_invited_but_not_themselves(admin, app):
    assert "No mail is sent" in ask().text
    ana = join(admin, app, role="admin")
    assert "asks for the old one" in act(ana, ana.staff, "reset").text
    assert reach(choose_password(link_in(act(admin, ana.staff, "reset").text), OTHER_PASSWORD)) == [app.path]
    assert reach(ana) == []


def test_the_command_resets_an_operators_password(run, sign_in, app):
    email = sign_in().staff.email
    choose_password(link_in(run("staff", "link", email, "--reset")))
    assert app.path in reach(log_in(email))


def test_a_lock_is_audited_once_outlives_the_cache_and_lapses(admin, app):
    join(admin, app)
    for _ in range(8):
        log_in(password="a wrong guess")
        cache.clear()
    assert "Too many wrong passwords. Try again in 5 minutes." in log_in().answer.text
    assert Event.objects.filter(details__code="throttled").count() == 1
    with time_machine.travel(timezone.now() + timedelta(minutes=5)):
        assert reach(log_in()) == [app.path]


def test_signing_in_neither_counts_against_the_limit_nor_clears_it(admin, app):
    join(admin, app)
    for _ in range(4):
        log_in(password="a wrong guess")
        assert reach(log_in()) == [app.path]
    log_in(password="a wrong guess")
    assert reach(log_in()) == []


def test_one_client_is_limited_across_addresses_and_a_proxy_can_name_it(db, settings):
    settings.PROXY_COUNT = 1

    def guess(n, client):
        data = {"login": f"{n}@example.com", "password": "a wrong guess"}
        return "Too many" in Client().post(url("account_login"), data, headers={"X-Forwarded-For": client}).text

    assert [guess(n, "192.0.2.1") for n in range(31)] == [False] * 30 + [True]
    assert not guess(31, "192.0.2.2")


@pytest.mark.parametrize(
    ("proxies", "forwarded", "address"),
    [
        (0, "192.0.2.1", "127.0.0.1"),
        (1, "", "127.0.0.1"),
        (1, "made up, 192.0.2.1", "192.0.2.1"),
        (2, "192.0.2.9, 192.0.2.1:4711, 192.0.2.2", "192.0.2.1"),
        (1, "[2001:DB8:0::1]:4711", "2001:db8::1"),
        (1, "2001:db8:0::1", "2001:db8::1"),
    ],
)
def test_the_client_is_whom_the_outermost_proxy_saw(rf, settings, proxies, forwarded, address):
    settings.PROXY_COUNT = proxies
    assert get_client_address(rf.get("/", headers={"X-Forwarded-For": forwarded})) == address


@pytest.mark.parametrize(("proxies", "forwarded", "status"), [(1, "unknown", 403), (2, "192.0.2.1", 500)])
def test_no_password_is_tried_for_a_client_without_an_address(db, settings, proxies, forwarded, status):
    settings.PROXY_COUNT = proxies
    client = Client(raise_request_exception=False, headers={"X-Forwarded-For": forwarded})
    assert client.post(url("account_login"), {"login": ANA, "password": "a guess"}).status_code == status


@pytest.mark.slow
def test_processes_share_one_limit(tmp_path):
    memadmin(tmp_path, "staff", "list")
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda _: python(tmp_path, "-c", GUESSER), range(2)))
    assert sum(json.loads(result.stdout) for result in results) == 5


def test_signing_out_everywhere_else_keeps_this_session(admin, app):
    here, there = join(admin, app), log_in()
    here.post(url("end_sessions"))
    assert (reach(here), reach(there)) == ([app.path], [])
