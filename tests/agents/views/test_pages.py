import json
import shlex
from io import StringIO

import pytest
from dotenv import dotenv_values

from memadmin.agents.models import Agent, Key
from memadmin.agents.profiles.profile_edits import PRESETS
from memadmin.memories.models import Revision
from memadmin.tenants.models import Tenant
from memadmin.trail.models import Event
from tests.api.caller import Caller
from tests.factories import MemoryFactory, TenantFactory
from tests.pages import url
from tests.trail.database import tables_with

ENV = """
OPENAI_API_KEY=sk-quokka
export MEM0_API_KEY="m0-quokka"
MEM0_ORG_ID=org_1
MEM0_PROJECT_ID='proj_1'  # From the console.
MEM0_SCOPE_MODE=Both
MEM0_USE_ROOM_ID_AS_RUN_ID=true
""".replace("\n", "\r\n")


@pytest.fixture
def admin(sign_in, project):
    return sign_in("admin", project.org)


@pytest.fixture
def agent(app_api):
    return Agent.objects.get()


def ping(client, token):
    return client.get("/v1/ping/", headers={"Authorization": f"Token {token}"}).status_code


def save_profile(client, agent, preset=None, **typed):
    address = url("agent_profile", agent.pk, preset=preset)
    shown = {field.name: field.value() for field in client.get(address).context["form"]}
    return client.post(address, shown | typed)


def paste(client, tenant, env, **typed):
    return client.post(url("agent_from_env"), {"tenant": tenant.path, "agent": "eliza", "env": env, **typed})


def test_the_list_shows_only_ones_own_agents_and_marks_the_refused(admin, app, app_api, other_project):
    Caller(other_project, "theirs"), Caller(app, "idle")
    app_api.post("/agent/v1/context", {"content": {"text": "Hello"}}, 400)
    rows = admin.get(url("agents")).context["summaries"]
    assert [(row.agent.name, bool(row.used_at), row.refused_lately) for row in rows] == [
        ("bot", True, True),
        ("idle", False, False),
    ]


def test_an_agents_page_shows_what_its_keys_wrote_and_audits_the_read(admin, app, app_api, agent):
    app_api.add("Likes <b>tea</b>", user_id="alice", agent_id="another-name")
    Caller(app, "other").add("Likes coffee", user_id="bob")
    app_api.post("/agent/v1/context", {"content": {"text": "Hello"}}, 400)
    page = admin.get(url("agent", agent.pk))
    assert ("Likes &lt;b&gt;tea" in page.text, "coffee" in page.text) == (True, False)
    assert "Say whose memories you mean" in page.text
    read = Event.objects.latest("pk")
    assert (read.action, read.actor, len(read.people)) == ("memory.listed", admin.staff.actor.ref, 1)


def test_a_key_is_issued_rotated_and_revoked(admin, client, agent):
    first = admin.post(url("agent_keys", agent.pk), {"days": 7, "rate_limit": 50}).context["token"]
    key = Key.objects.latest("pk")
    assert ((key.expires_at - key.created_at).days, key.rate_limit) == (7, 50)
    second = admin.post(url("rotate_key", key.prefix), {"overlap_hours": 1}).context["token"]
    assert [ping(client, first), ping(client, second)] == [200, 200]
    page = admin.post(url("revoke_key", key.prefix), follow=True)
    assert [ping(client, first), ping(client, second)] == [401, 200]
    assert second not in page.text


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_fills_the_form_and_holds_once_saved(admin, agent, name):
    before = list(Agent.objects.values())
    admin.get(url("agent_profile", agent.pk, preset=name))
    assert list(Agent.objects.values()) == before
    assert save_profile(admin, agent, name).status_code == 302
    assert PRESETS[name].settings(agent).items() <= Agent.objects.values().get().items()


def test_the_form_has_every_setting_and_a_bad_rule_saves_none(admin, agent):
    form = save_profile(admin, agent, auto_save=True, capture_rules='{"a": {"class": "odd"}}').context["form"]
    assert sorted(field.name for _, _, fields in form.groups for field in fields) == sorted(Agent.SETTINGS)
    assert (list(form.errors), Agent.objects.get().auto_save) == (["capture_rules"], False)


def test_the_playground_shows_what_the_routes_do_and_stores_nothing(admin, app, other_app):
    bot = Caller(app, auto_save=True)
    MemoryFactory(tenant=app, memory="Likes tea")
    MemoryFactory(tenant=app, memory="Likes tea too", user_id="bob")
    MemoryFactory(tenant=other_app, memory="Likes tea elsewhere")
    page = admin.post(url("agent_playground", Agent.objects.get().pk), {"text": "Tea?", "user_id": "alice"})
    trial, read = page.context["trial"], Event.objects.latest("pk")

    real = bot.post("/agent/v1/context", {"user_id": "alice", "content": {"text": "Tea?"}})
    assert trial.block == real["text"] == "Mem0 memories:\n- Likes tea"
    assert (trial.scope, trial.row["memory"]) == ({"user_id": "alice", "app_id": "web"}, "Tea?")
    assert Revision.objects.count() == 3
    assert (read.action, read.actor, len(read.memories)) == ("memory.searched", admin.staff.actor.ref, 1)


def test_the_playground_shows_an_alias_as_its_person(admin, app):
    bot = Caller(app, auto_save=True)
    bot.put("/agent/v1/people/alice", {"aliases": ["discord-7"]})
    page = admin.post(url("agent_playground", Agent.objects.get().pk), {"text": "Tea?", "user_id": "discord-7"})
    assert page.context["trial"].scope["user_id"] == page.context["trial"].row["user_id"] == "alice"


@pytest.mark.parametrize(
    ("signal", "says"),
    [
        ('{"type": "ai.tool.result", "data": {"name": "maps"}}', "maps result"),
        ('{"type": "bt.tick"}', "matches none"),
        ('{"type": "ai.tool.result", "app_id": "kiosk"}', "names another app"),
        ("{", "not valid JSON"),
        ("[]", "must be a JSON object"),
    ],
)
def test_the_playground_says_what_becomes_of_a_signal(admin, agent, signal, says):
    page = admin.post(url("agent_playground", agent.pk, send="signal"), {"signal": signal})
    assert (page.status_code, says in page.text, Revision.objects.count()) == (200, True, 0)


def test_a_pasted_env_sets_the_profile_and_ids_and_recalls(admin, project):
    MemoryFactory(tenant=project, memory="Likes tea", agent_id="uuid-1", run_id="kitchen")
    page = paste(admin, project, ENV)
    agent = Agent.objects.get()
    assert (agent.scope_mode, agent.room_as_run, agent.auto_save) == ("both", True, False)
    assert page.context["trial"].block == "Mem0 memories:\n- Likes tea"
    assert ("quokka" in page.text, tables_with("quokka")) == (False, set())
    ids = [{"user_id": "alice"}, {"org_id": "org_1"}, {"project_id": "proj_1"}]
    assert Caller(project, "eliza").listed({"AND": ids}) == ["Likes tea"]


@pytest.mark.parametrize("mode", Agent.ScopeMode.values)
def test_a_recall_from_an_empty_store_says_so(admin, project, mode):
    assert "found nothing" in paste(admin, project, f"MEM0_SCOPE_MODE={mode}").text


@pytest.mark.parametrize(
    ("env", "says"),
    [
        ("KEY=quokka", "No line"),
        ("MEM0_SCOPE_MODE=quokka", "MEM0_SCOPE_MODE must"),
        ("MEM0_AUTO_SAVE=quokka", "MEM0_AUTO_SAVE must"),
        ('MEM0_USER_ID="al\nKEY=quokka"', "several lines"),
        ("KEY=quokka\nMEM0_USER_ID=${KEY}", "another variable"),
        ("KEY=quokka\nMEM0_USER_ID=*", "wildcard"),
    ],
)
def test_a_bad_env_names_its_fault_and_is_not_echoed(admin, project, env, says):
    page = paste(admin, project, env)
    assert (says in page.text, "quokka" in page.text, Agent.objects.count()) == (True, False, 0)


def test_an_env_changes_no_id_that_is_set_or_out_of_reach(sign_in, app):
    TenantFactory(path="acme/bot", mem0_id="proj_0")
    page = paste(sign_in("admin", app.project), app, f"{ENV}MEM0_APP_ID=kiosk")
    assert len(page.context["setup"].obstacles) == 3
    assert set(Tenant.objects.values_list("mem0_id", flat=True)) == {"", "proj_0"}


def test_the_snippets_follow_the_profile_and_quote_its_ids(admin, client, app):
    persona = """Zoë's "bot" #1"""
    Caller(app, scope_mode="agent", agent_id=persona, room_as_run=True)
    context = admin.post(url("agent_keys", Agent.objects.get().pk)).context
    snippets = context["snippets"]

    env = dotenv_values(stream=StringIO(snippets["ElizaOS .env"]))
    assert [env[f"MEM0_{name}"] for name in ("API_KEY", "AGENT_ID", "APP_ID")] == [context["token"], persona, "web"]
    compile(snippets["Python"], "snippet", "exec")
    assert f'agentId: {json.dumps(persona, ensure_ascii=False)}, runId: "room-1"' in snippets["JavaScript"]
    _, address, _, key, _, _, _, body = shlex.split(snippets["curl"].replace("\\\n", ""))
    answer = client.post(address, body, content_type="application/json", headers=dict([key.split(": ")]))
    assert answer.json()["text"] == ""
