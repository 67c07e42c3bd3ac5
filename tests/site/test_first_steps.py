import html
import re
import shlex
from urllib.parse import urlsplit

import pytest
from django.test import Client
from django.utils.html import strip_tags

from memadmin.core.access import SYSTEM
from memadmin.tenants.models import Staff, Tenant
from memadmin.tenants.signin.links import issue_link
from tests.factories import TenantFactory
from tests.pages import filled, url
from tests.trail.database import tables_with

OPERATOR = {"email": "Olu@Example.com", "password": "a long walk by the river"}


@pytest.fixture
def link(db):
    """What `serve` prints while there are no staff."""
    return urlsplit(issue_link(SYSTEM, None)).path


def submit(client, page, field, **typed):
    return client.post(page.wsgi_request.get_full_path(), filled(page, field) | typed, follow=True)


def curl(page):
    """Send what the page's curl snippet would."""
    command = re.search(r"curl http.*?-d '.*?'", html.unescape(strip_tags(page.text)), re.DOTALL)[0]
    _, address, *options = shlex.split(command.replace("\\\n", ""))
    pairs = list(zip(options[::2], options[1::2], strict=True))
    headers = dict(value.split(": ") for option, value in pairs if option == "-H")
    assert address.startswith("http://testserver/")
    return Client().post(address, dict(pairs)["-d"], content_type=headers.pop("Content-Type"), headers=headers)


def create(client, org, project):
    return client.post(url("new_project"), {"org": org, "project": project})


def names():
    return dict(Tenant.objects.values_list("path", "name"))


def test_the_printed_link_alone_leads_to_a_first_memory(link):
    client = Client(enforce_csrf_checks=True)
    page = submit(client, client.get(link), "email", **OPERATOR)
    page = submit(client, page, "org", org="Acme Inc", project="Help Bot")
    assert names() == {"acme-inc": "Acme Inc", "acme-inc/help-bot": "Help Bot"}
    page = submit(client, page, "agent")
    assert tables_with(page.context["token"]) == set()
    waiting = url("first_memory", page.context["key"].pk)
    assert waiting in page.text
    assert client.get(waiting).status_code == 204

    assert curl(page).status_code == 200
    [row] = client.get(url("memories", q="peanuts")).context["results"].rows
    assert row.memory.text == "I am allergic to peanuts."
    assert url("memories", open=row.memory.handle) in client.get(waiting).text
    assert "Nothing needs you now" in client.get(url("home")).text
    assert page.context["token"] not in client.get(url("connect_agent")).text


def test_the_operator_can_come_back_with_their_password(client, link):
    client.post(link, OPERATOR)
    data = {"login": OPERATOR["email"], "password": OPERATOR["password"]}
    assert Client().post(url("account_login"), data, follow=True).resolver_match.url_name == "new_project"


@pytest.mark.parametrize("typed", [{"password": "short"}, {"password": "1qaz2wsx3edc"}, {"email": "olu"}], ids=str)
def test_a_mistake_does_not_spend_the_link(client, link, typed):
    assert client.post(link, OPERATOR | typed).context["form"].errors.keys() == typed.keys()
    assert client.post(link, OPERATOR).status_code == 302


def test_only_one_operator_is_ever_made_by_link(client, link):
    spare = urlsplit(issue_link(SYSTEM, None)).path
    client.post(link, OPERATOR)
    assert Client().post(spare, OPERATOR | {"email": "eve@example.com"}).status_code == 404
    assert [staff.email for staff in Staff.objects.all()] == ["olu@example.com"]


@pytest.mark.parametrize("role", ["operator", "admin"])
@pytest.mark.parametrize(
    ("slug", "name", "typed"),
    [("Acme", "Acme", "acme"), ("Acme", "Acme", "Acme"), ("acme", "acme", "ACME"), ("acme.io", "Äcme Inc", "äCME inc")],
)
def test_an_existing_org_is_found_in_any_letter_case_and_keeps_its_name(sign_in, role, slug, name, typed):
    org = TenantFactory(path=slug, name=name)
    response = create(sign_in(role, org if role == "admin" else None), typed, "Bot")
    assert response.url == url("connect_agent", at=f"{slug}/bot")
    assert names() == {slug: name, f"{slug}/bot": "Bot"}


def test_an_existing_project_is_not_made_twice(sign_in):
    TenantFactory(path="acme/Bot")
    assert create(sign_in(), "acme", "BOT").url == url("connect_agent", at="acme/Bot")
    assert names() == {"acme": "acme", "acme/Bot": "Bot"}


def test_two_orgs_with_one_short_form_are_not_merged(sign_in):
    operator = sign_in()
    create(operator, "東京 Foods", "Bot")
    assert list(create(operator, "大阪 Foods", "Shop").context["form"].errors) == ["org"]
    assert list(names()) == ["foods", "foods/bot"]


def test_names_in_any_script_lead_to_a_first_memory(sign_in):
    operator = sign_in()
    create(operator, "株式会社", "倉庫")
    page = operator.get(create(operator, "株式会社", "窓口").url)
    assert curl(submit(operator, page, "agent", agent="案内係")).status_code == 200
    assert sorted(names().values()) == sorted(["株式会社", "倉庫", "窓口"])


def test_an_admin_cannot_make_an_org_or_tell_whether_one_exists(sign_in, project, other_project):
    admin, before = sign_in("admin", project.org), names()
    answers = [create(admin, org, "Shop") for org in ("Rival", "Nobody")]
    assert [answer.status_code for answer in answers] == [403, 403]
    assert answers[0].context["message"] == answers[1].context["message"]
    assert names() == before


def test_an_admin_below_an_org_is_not_shown_a_form_for_a_project(sign_in, project, app):
    assert [sign_in("admin", tenant).get(url("new_project")).status_code for tenant in (project, app)] == [403, 403]


def test_the_snippet_uses_the_configured_address(sign_in, project, settings):
    settings.BASE_URL = "https://memory.example.com"
    page = sign_in().post(url("connect_agent"), {"tenant": project.path, "agent": "bot"})
    assert "https://memory.example.com/v3/memories/add/" in page.text


@pytest.mark.parametrize(("role", "route"), [("viewer", "memories"), ("auditor", "alerts")])
def test_the_menu_starts_with_a_section_that_the_role_may_see(sign_in, project, role, route):
    _, sections = sign_in(role, project).get(url("home")).context["section_groups"]()[0]
    assert url(sections[0][0].route) == url(route)
