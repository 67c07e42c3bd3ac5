import pytest

from memadmin.agents import overview
from memadmin.agents.deletion import delete_agent
from memadmin.agents.extraction.models import Extraction
from memadmin.agents.keys.lookup import find_key
from memadmin.agents.models import Agent, Key
from memadmin.audit.log import get_actor_names
from memadmin.core.access import COMMAND
from memadmin.core.errors import Conflict
from memadmin.site.backup.ledger import application, document
from memadmin.trail.models import Event
from tests.api.caller import Caller, texts
from tests.barriers import barrier
from tests.pages import find, url


@pytest.fixture
def admin(sign_in, app):
    return sign_in("admin", app)


@pytest.fixture
def bot(app):
    """An agent that keeps its memories under its name, and has one."""
    caller = Caller(app, agent="helper", scope_mode="agent")
    caller.add("Opens at nine")
    caller.pk, caller.ref = find_key(caller.key).agent_id, find_key(caller.key).ref
    return caller


def recalled(caller):
    return texts(caller.post("/v2/memories/search/", {"query": "Opens at nine?"}))


def rename(admin, bot, name, **more):
    return admin.post(url("agent_settings", bot.pk), {"name": name, **more})


def delete(admin, bot, typed="helper"):
    return admin.post(url("delete_agent", bot.pk), {"typed": typed})


def test_a_renamed_agent_keeps_its_keys_and_its_memories(admin, bot):
    for name in ("guide", "案内係"):
        rename(admin, bot, name)
    assert (Agent.objects.get().name, recalled(bot)) == ("案内係", ["Opens at nine"])
    assert get_actor_names([bot.ref])[bot.ref].startswith("案内係")
    assert Event.objects.filter(action="agent.renamed").last().details == {"agent": bot.pk, "id_changed": False}


def test_the_new_name_becomes_the_agent_id_only_when_asked(admin, bot):
    rename(admin, bot, "guide", as_id="on")
    bot.add("Closes at five")
    assert bot.listed({"agent_id": "guide"}) == ["Closes at five"]


@pytest.mark.parametrize("name", ["taken", "*", " "])
def test_a_name_that_is_taken_or_unusable_is_refused(admin, app, bot, name):
    Caller(app, agent="taken")
    assert list(rename(admin, bot, name).context["form"].errors) == ["name"]
    assert Agent.objects.get(pk=bot.pk).name == "helper"


def test_no_new_agent_shares_a_renamed_ones_memories_by_taking_its_old_name(admin, app, bot):
    rename(admin, bot, "guide")
    with pytest.raises(Conflict, match="renamed to “guide”"):
        Caller(app, agent="helper")
    assert Agent.objects.count() == 1


def test_deleting_needs_the_name_and_shows_what_it_stops(admin, bot):
    Extraction.objects.create(key=find_key(bot.key), state=Extraction.State.RUNNING)
    page = delete(admin, bot, typed="Helper")
    assert all(words in page.text for words in ("exactly", "1 live key", "1 add that the extractor"))
    assert find_key(bot.key).live


def test_a_deleted_agents_keys_stop_and_its_work_stays(admin, app, bot):
    second = Caller(app, agent="helper")
    delete(admin, bot)

    assert {caller.get("/v1/ping/", 401)["code"] for caller in (bot, second)} == {"revoked_key"}
    actions = Event.objects.filter(actor=admin.staff.actor.ref, action__regex="^(key|agent)").order_by("pk")
    assert [event.action for event in actions] == ["key.revoked", "key.revoked", "agent.deleted"]
    assert (find(admin), admin.get(url("agents")).context["summaries"]) == (["Opens at nine"], [])
    assert {admin.get(url(route, bot.pk)).status_code for route in ("agent", "agent_keys", "delete_agent")} == {404}
    assert get_actor_names([bot.ref])[bot.ref].startswith("helper, deleted")
    assert admin.post(url("undo_run"), {"who": f"agent:{bot.pk}", "since": "2020-01-01T00:00:00"}).status_code == 302


def test_a_deleted_agents_name_makes_a_new_agent_and_revives_no_key(admin, app, bot):
    delete(admin, bot)
    successor = find_key(Caller(app, agent="helper").key).agent
    assert (successor.pk != bot.pk, successor.scope_mode, find_key(bot.key).live) == (True, "user", False)


def test_a_deleted_agents_keys_stay_revoked_after_a_restore(transactional_db, admin, bot):
    delete(admin, bot)
    latest = document.build_ledger(COMMAND)
    Agent.objects.update(deleted_at=None)
    Key.objects.update(revoked_at=None)
    application.apply_ledgers(COMMAND, [latest])
    assert not find_key(bot.key).live


def test_a_key_asked_for_during_a_deletion_brings_no_agent_back(transactional_db, admin, bot):
    with barrier(overview, "get_summary", lambda: delete_agent(COMMAND, bot.pk, typed="helper")):
        assert admin.post(url("agent_keys", bot.pk)).status_code == 404
    assert (Agent.objects.count(), Key.objects.count()) == (1, 1)
