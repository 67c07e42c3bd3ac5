from dataclasses import replace
from datetime import datetime, timedelta

import pytest
import time_machine
from django.test import Client
from django.utils import timezone

from memadmin.agents.keys.api_keys import revoke_key
from memadmin.core.access import COMMAND
from memadmin.core.errors import Invalid
from memadmin.core.secrets import get_token_prefix
from memadmin.people import aliases
from memadmin.people.directory import get_subject_digest
from memadmin.people.models import Person
from memadmin.privacy.erasure import jobs
from memadmin.privacy.portal import visits
from memadmin.privacy.portal.models import Visit
from memadmin.tenants import tree
from memadmin.tenants.signin import throttle
from memadmin.trail.models import Event, EventSource
from tests.api.caller import Caller, Manager
from tests.factories import MemoryFactory, TenantFactory
from tests.pages import Page, url
from tests.privacy.portal.steps import Portal, get_link
from tests.site.backup.conftest import history  # noqa: F401

HOST = "memory.globex.test"


def later(**duration):
    return time_machine.travel(timezone.now() + timedelta(**duration))


def test_a_link_is_spent_by_its_button_alone_and_works_once(app, client):
    MemoryFactory(tenant=app, memory="Likes tea")
    link = get_link(Caller(app))
    previews = [Client().get(link) for _ in range(2)]
    assert [(page.status_code, "Likes tea" in page.text) for page in previews] == [(200, False)] * 2
    assert [tag for tag, _ in Page(previews[0]).elements].count("button") == 1
    assert "Likes tea" in client.post(link, follow=True).text
    assert client.get(link).status_code == client.post(link).status_code == 404


def test_a_link_lasts_fifteen_minutes_and_is_no_session(app, client):
    answer = Caller(app).post("/agent/v1/people/alice/link", None)
    assert round((datetime.fromisoformat(answer["expires_at"]) - timezone.now()).total_seconds() / 60) == 15
    token = answer["url"].rpartition("/")[2]
    assert client.get(url("portal", token)).status_code == 404
    assert token not in repr(list(Visit.objects.values()))
    with later(minutes=15, seconds=1):
        assert client.post(url("portal_link", token)).status_code == 404
        visits.prune_visits()
    assert not Visit.objects.exists()


def test_a_session_ends_after_thirty_idle_minutes(app):
    portal = Portal(app)
    for minutes, is_over in ((29, False), (58, False), (89, True)):
        with later(minutes=minutes):
            assert portal.is_over == is_over


def test_closing_ends_it(app):
    portal = Portal(app)
    portal.press("close/")
    assert portal.is_over


def test_an_address_opens_nothing_in_another_browser_if_the_first_keeps_cookies(app):
    assert Client().get(Portal(app).base).status_code == 404


def test_it_works_with_no_cookie_at_all(app):
    memory = MemoryFactory(tenant=app, memory="Likes tea")
    link = get_link(Caller(app))
    base = Client(enforce_csrf_checks=True).post(link).url
    forgotten = Client(enforce_csrf_checks=True).post(f"{base}memories/{memory.handle}/forget/")
    assert "Forgotten" in Client().get(forgotten.url).text


@pytest.mark.parametrize("level", [0, 1, 2])
def test_a_suspension_ends_it_for_good(app, other_project, level):
    portal, elsewhere = Portal(app), Portal(other_project)
    tree.suspend(COMMAND, app.lineage[level])
    tree.suspend(COMMAND, app.lineage[level], suspended=False)
    assert (portal.is_over, elsewhere.is_over) == (True, False)


def test_ordering_an_erasure_ends_it_under_every_alias(app):
    alice = get_subject_digest(MemoryFactory(tenant=app))
    aliases.link_alias(COMMAND, alice, "tg:42")
    portal, bobs = Portal(app, "tg:42"), Portal(app, "bob")
    unopened = get_link(Caller(app))
    jobs.erase_people(COMMAND, app, [Person.objects.get(digest=alice)])
    assert (portal.is_over, bobs.is_over, Client().post(unopened).status_code) == (True, False, 404)
    assert Caller(app).post("/agent/v1/people/alice/link", {}, 503)["code"] == "erasing"


def test_revoking_its_key_ends_it(app):
    caller = Caller(app)
    portal = Portal(app, caller=caller)
    revoke_key(COMMAND, get_token_prefix(caller.key))
    assert portal.is_over


def test_a_restore_ends_it(history, app):  # noqa: F811
    portal = Portal(app)
    history.apply(history.keep_ledger())
    assert portal.is_over


def test_it_opens_no_staff_page_and_links_to_none(app):
    MemoryFactory(tenant=app)
    portal = Portal(app)
    assert portal.get(url("memories")).url.startswith(url("account_login"))
    pages = [portal.open(path) for path in ("", "choices/", "erase/", "memories/1.x/forget/", "nothing")]
    addresses = {attrs.get("href") or attrs.get("action") for page in pages for _, attrs in Page(page).elements}
    assert [one for one in addresses if one and not one.startswith(("/me/", "/static/"))] == []
    assert not any("<script" in page.text for page in pages)


def test_a_key_gets_no_link_to_what_it_could_not_do_itself(app, project, other_app):
    Caller(app, read_only=True).post("/agent/v1/people/alice/link", {}, 403)
    Caller(app, confined_to="alice").post("/agent/v1/people/bob/link", {}, 403)
    Caller(app, confined_to="alice").post("/agent/v1/people/alice/link", {})
    assert Caller(app).send("POST", "/agent/v1/people/alice/link", {"app_id": "kiosk"}).status_code in (400, 403)
    Caller(app).post("/agent/v1/people/alice/link", {"expires_in": 9}, 400)
    tree.suspend(COMMAND, other_app)
    Caller(project).post("/agent/v1/people/alice/link", {"app_id": "kiosk"}, 403)


def test_a_link_lists_nobody(app):
    assert Portal(app, "nobody/yet").texts() == []
    assert not Person.objects.exists()


def test_it_has_the_partners_brand_and_host_even_once_it_has_ended(app, project, other_app):
    TenantFactory(path=app.path, host=HOST, product_name="Globex Assist")
    TenantFactory(path=other_app.path, host="memory.rival.test")
    caller = Caller(project)
    assert caller.post("/agent/v1/people/alice/link", {"app_id": "web"})["url"].startswith(f"http://{HOST}")
    portal = Portal(project, caller=caller, app_id="web")
    assert "Globex Assist" in portal.open().text
    on_rivals = portal.get(portal.base, HTTP_HOST="memory.rival.test")
    assert (on_rivals.status_code, "Globex" in on_rivals.text) == (404, False)
    ended = portal.press("close/").text
    assert ("Globex Assist" in ended, "memadmin" in ended) == (True, False)


def test_only_the_listed_sites_may_frame_it_and_no_staff_page(app, sign_in):
    def framing(response):
        [rule] = [part for part in response["Content-Security-Policy"].split("; ") if "frame-ancestors" in part]
        return rule, response.get("X-Frame-Options")

    portal = Portal(app)
    assert framing(portal.open()) == ("frame-ancestors 'none'", "DENY")
    Manager().put("tenants/acme", {"frame_origins": "HTTPS://App.Example.com/"})
    for response in (portal.open(), portal.open("memories/1.x/forget/"), portal.press("close/")):
        assert framing(response) == ("frame-ancestors https://app.example.com", None)
    assert framing(sign_in().get(url("portal_settings", at=app.path))) == ("frame-ancestors 'none'", "DENY")


@pytest.mark.parametrize(
    "origin", ["*", "https://*.example.com", "https://a.example.com/page", "a.com", "https://a.com;x"]
)
def test_what_is_no_origin_is_refused(app, origin):
    with pytest.raises(Invalid, match="Write each site like"):
        tree.configure(COMMAND, app, {"frame_origins": origin})


def test_each_act_is_audited_as_the_persons_own_with_no_address(app):
    memory = MemoryFactory(tenant=app)
    portal = Portal(app)
    portal.correct(memory, "Likes coffee")
    portal.open(q="coffee")
    portal.forget(memory)
    portal.press("pause/")
    portal.press("close/")
    events = Event.objects.filter(actor="person")
    assert {event.action for event in events} == {
        *("portal.opened", "portal.closed", "person.viewed", "person.stopped"),
        *("memory.viewed", "memory.searched", "memory.corrected", "memory.deleted"),
    }
    assert {(event.chain_id, *event.people) for event in events} == {(app.chain, get_subject_digest(memory))}
    assert Event.objects.get(action="portal.link_issued").actor.startswith("key:")
    assert not EventSource.objects.exists()


def test_a_flood_of_requests_is_refused(app, monkeypatch):
    portal = Portal(app)
    monkeypatch.setattr(throttle, "PORTAL_PAGES", replace(throttle.PORTAL_PAGES, max_tries=2))
    assert [portal.open().status_code for _ in range(3)] == [200, 200, 429]
