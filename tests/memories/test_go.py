"""A help desk's link opens exactly one person, and its ticket fills the forms."""

import html
import re

import pytest
from django.test import Client

from memadmin.core.access import COMMAND
from memadmin.people import aliases, profiles
from memadmin.people.directory import get_subject_digest
from memadmin.trail.models import Event
from tests.factories import MemoryFactory, StaffFactory, TenantFactory
from tests.fakes import ALWAYS
from tests.pages import person_url, url


@pytest.fixture
def memory(app):
    memory = MemoryFactory(tenant=app, user_id="cus_1", memory="Lives in Austin")
    profiles.update_details(COMMAND, get_subject_digest(memory), name="Maya", email="maya@example.com")
    aliases.link_alias(COMMAND, get_subject_digest(memory), "web-7")
    return memory


@pytest.fixture
def agent(app, client):
    client.force_login(StaffFactory(role="support", tenant=app.org))
    return client


def follow(page, pattern):
    return html.unescape(re.search(f'href="([^"]*{pattern}[^"]*)"', page.text)[1])


@pytest.mark.parametrize("text", ["cus_1", " cus_1 ", "web-7", "Maya@Example.com"])
def test_an_id_an_alias_or_an_address_opens_the_person(agent, memory, text):
    assert agent.get("/go", {"person": text}).url == person_url(memory)


@pytest.mark.parametrize("text", ["cus_", "cus_2", "Maya", "theirs"])
def test_a_near_miss_or_another_tenants_person_is_nobody(agent, memory, text):
    MemoryFactory(tenant=TenantFactory(path="rival/bot"), user_id="theirs")
    page = agent.get("/go", {"person": text})
    assert page.status_code == 404
    assert "Nobody has that id" in page.text


def test_namesakes_are_offered_and_audited_unless_the_link_names_a_tenant(agent, app, memory):
    namesake = MemoryFactory(tenant=TenantFactory(path=f"{app.project.path}/other"), user_id="cus_1")
    page = agent.get("/go", {"person": "cus_1", "ticket": "SUP-1"})
    assert all(person_url(one, ticket="SUP-1") in page.text for one in (memory, namesake))
    assert Event.objects.filter(action="person.listed").exists()
    assert agent.get("/go", {"person": "cus_1", "at": app.path}).url == person_url(memory, at=app.path)


def test_the_ticket_reaches_the_correction_and_no_list(agent, memory):
    page = agent.get("/go", {"person": "cus_1", "ticket": "SUP-7"}, follow=True)
    opened = agent.get(follow(page, "open="))
    carrying = re.findall(r'href="([^"?]*)\?(?:[^"]*&amp;)?ticket=', opened.text)
    assert set(carrying) == {person_url(memory), url("correct", memory.handle), url("new_request")}
    assert agent.get(follow(opened, "/requests/new/")).context["form"]["reference"].value() == "SUP-7"
    assert agent.get(follow(opened, "/correct/")).context["form"]["ticket"].value() == "SUP-7"


def test_what_is_no_ticket_is_left_out_with_a_message(agent, memory):
    page = agent.get("/go", {"person": "cus_1", "ticket": "Maya called"}, follow=True)
    assert page.redirect_chain == [(person_url(memory), 302)]
    assert "ticket is left out" in page.text


def test_the_link_survives_signing_in(memory):
    assert "next=/go%3Fperson%3Dcus_1%26ticket%3DSUP-7" in Client().get("/go?person=cus_1&ticket=SUP-7").url


def test_no_match_is_taken_for_sure_while_a_backend_is_down(agent, app, memory, connect, platform):
    connect(TenantFactory(path=f"{app.org.path}/remote"), platform)
    platform.fail(500, times=ALWAYS)
    page = agent.get("/go", {"person": "cus_1"})
    assert person_url(memory) in page.text
    assert "Could not read" in page.text
    assert agent.get("/go", {"person": "cus_2"}).status_code == 502
