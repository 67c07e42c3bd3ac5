import pytest
from django.core.management import CommandError

from memadmin.tenants.models import Connection, Tenant
from memadmin.trail.models import Event
from tests.factories import MemoryFactory
from tests.fakes import ALWAYS
from tests.pages import find, htmx, url

PAGE = url("backend", at="acme/bot")


@pytest.fixture
def admin(sign_in, project):
    return sign_in("admin", project.org)


@pytest.fixture
def allowed(settings):
    settings.PRIVATE_HOSTS = ["127.0.0.1"]


def typed(fake, **changes):
    return {"kind": fake.kind, "url": fake.url, "key": fake.key} | changes


def environment(settings, fake, **more):
    settings.MEM0 = settings.MEM0 | {"API_KEY": fake.key, "BASE_URL": fake.url} | more


def test_connecting_shows_the_memories_that_are_at_mem0_and_never_the_key(admin, mem0, allowed):
    mem0.seed("Likes tea", user_id="alice")
    page = admin.post(PAGE, typed(mem0), follow=True)
    assert find(admin) == ["Likes tea"]
    stored = [*Connection.objects.values(), *Event.objects.values()]
    assert mem0.key not in page.text + repr(stored)
    assert "Healthy" in admin.get(url("backend_health", at="acme/bot")).text


def test_testing_a_connection_stores_nothing(admin, mem0, allowed):
    answer = admin.post(PAGE, typed(mem0, test=""), headers=htmx())
    assert "The connection works" in answer.text
    assert mem0.key not in answer.text
    assert not Connection.objects.exists()


def test_a_bad_key_is_named_and_not_stored(admin, mem0, allowed):
    assert "refused the stored key" in admin.post(PAGE, typed(mem0, key="wrong")).text
    assert not Connection.objects.exists()


def test_a_typed_url_may_not_reach_loopback(admin, platform):
    assert "private or loopback" in admin.post(PAGE, typed(platform)).text
    assert platform.requests == []


def test_the_stored_key_is_kept_but_never_sent_elsewhere(admin, project, platform, mem0_server, connect, allowed):
    connect(project, platform)
    assert "never sent to a new address" in admin.post(PAGE, typed(platform, key="", url=mem0_server.url)).text
    assert mem0_server.requests == []
    admin.post(PAGE, typed(platform, key="", direct="on"))
    assert Connection.objects.get().direct


def test_health_names_an_outage(admin, project, platform, connect):
    connect(project, platform)
    platform.fail(500, times=ALWAYS)
    assert admin.get(PAGE).status_code == 200
    assert "outage" in admin.get(url("backend_health", at="acme/bot")).text


def test_a_shared_account_is_pointed_out_without_naming_a_stranger(admin, other_project, platform, connect, allowed):
    connect(other_project, platform)
    page = admin.post(PAGE, typed(platform), follow=True).text
    assert "also connected to another project" in page
    assert "rival" not in page


def test_an_apps_admin_cannot_change_the_projects_backend(sign_in, app, platform, allowed):
    sign_in("admin", app).post(url("backend"), typed(platform))
    assert not Connection.objects.exists()


def test_the_command_connects_and_going_back_shows_the_own_store_again(run, admin, project, mem0, settings):
    MemoryFactory(tenant=project, memory="Kept here")
    environment(settings, mem0)
    assert mem0.url in run("connect", "acme/bot", "--backend", mem0.kind, "--direct")
    assert "built-in store: 1" in run.stderr
    assert find(admin) == []
    run("connect", "acme/bot", "--backend", "local")
    assert find(admin) == ["Kept here"]


@pytest.mark.parametrize(
    ("tenant", "key", "message"),
    [
        ("acme/bot", "", "MEM0_API_KEY"),
        ("acme/bot", "wrong", "key"),
        ("acme", "x", "org"),
        ("acme/bot/web", "x", "app"),
    ],
)
def test_the_command_names_what_is_wrong(run, app, platform, settings, tenant, key, message):
    environment(settings, platform, API_KEY=key)
    with pytest.raises(CommandError, match=message):
        run("connect", tenant, "--backend", platform.kind)
    assert not Connection.objects.exists()


def test_the_first_run_offers_the_connection_in_the_environment(sign_in, platform, settings):
    environment(settings, platform, ORG_ID="org_1", PROJECT_ID="proj_1", APP_ID="web")
    platform.seed("Likes tea", user_id="alice", app_id="web")
    operator = sign_in()
    offer = operator.get("/", follow=True).text
    assert platform.url in offer
    assert platform.key not in offer
    page = operator.post(url("new_project"), {"org": "acme", "project": "bot", "kind": platform.kind}, follow=True)
    assert "Likes tea" in page.text
    assert dict(Tenant.objects.values_list("path", "mem0_id")) == {
        "acme": "org_1",
        "acme/bot": "proj_1",
        "acme/bot/web": "",
    }


def test_only_an_operator_is_offered_the_key_in_the_environment(admin, platform, settings):
    environment(settings, platform)
    assert platform.url not in admin.get(url("new_project")).text
    admin.post(url("new_project"), {"org": "acme", "project": "second", "kind": platform.kind})
    assert not Connection.objects.exists()
