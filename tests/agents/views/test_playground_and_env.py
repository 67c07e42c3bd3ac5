import json

import pytest

from memadmin.agents.models import Agent
from memadmin.core.access import COMMAND
from memadmin.insights.review import rules
from memadmin.insights.review.models import ReviewItem
from memadmin.memories.write import trash
from tests.agents.views.test_pages import paste
from tests.api.caller import Caller
from tests.factories import MemoryFactory
from tests.memories.helpers import WRONG, correct, stored, texts
from tests.pages import url


@pytest.fixture
def admin(sign_in, project):
    return sign_in("admin", project.org)


@pytest.mark.parametrize(
    "line",
    [
        "MEM0_SCOPE_MODE: quokka",
        'MEM0_USER_ID="quokka',
        "MEM0_USER_ID:quokka",
        '$env:MEM0_USER_ID="quokka"',
        "mem0_user_id=quokka",
        "DEBUG=1 MEM0_USER_ID=quokka",
        'KEY="quokka\nMEM0_USER_ID=al\nOTHER=b"',
    ],
)
def test_a_setting_that_cannot_be_read_is_refused_by_its_line(admin, project, line):
    page = paste(admin, project, f"MEM0_AUTO_SAVE=true\n\n{line}\n").text
    assert ("Line 3 cannot be read" in page, "quokka" in page, Agent.objects.count()) == (True, False, 0)


def test_other_lines_that_cannot_be_read_are_named_and_not_shown(admin, project):
    page = paste(admin, project, "\n# Fine\nmy quokka key\nMEM0_AUTO_SAVE=true\n").text
    assert (": line 3." in page, "quokka" in page, Agent.objects.get().auto_save) == (True, False, True)


def test_the_playground_keeps_to_the_pasted_app(admin, project, app, other_app):
    MemoryFactory(tenant=app, memory="Likes tea")
    MemoryFactory(tenant=other_app, memory="Likes tea elsewhere")
    paste(admin, project, "MEM0_APP_ID=web")
    page = url("agent_playground", Agent.objects.get().pk)
    typed = {"text": "Tea?", "user_id": "alice", "app_id": admin.get(page).context["form"]["app_id"].value()}
    assert admin.post(page, typed).context["trial"].block == "Mem0 memories:\n- Likes tea"


@pytest.mark.parametrize(("rule", "says"), [("refuse", "would be refused"), ("redact", "Write to")])
def test_the_playground_applies_the_projects_rules(admin, app, rule, says):
    Caller(app, auto_save=True)
    rules.set_rules(COMMAND, app.project, {"email": rule})
    typed = {"text": "Write to al@quokka.org", "user_id": "alice"}
    trial = admin.post(url("agent_playground", Agent.objects.get().pk), typed).context["trial"]
    shown = trial.row["memory"] if trial.row else trial.why_not
    assert (says in shown, "quokka" in shown) == (True, False)


def test_a_byte_order_mark_and_other_programs_variables_change_nothing(admin, project):
    paste(admin, project, "\ufeffMEM0_AUTO_SAVE=true\nOLD_MEM0_USER_ID=al\n# MEM0_USER_ID=al\nA=${MEM0_USER_ID}")
    assert (Agent.objects.get().auto_save, bool(Agent.objects.get().user_id)) == (True, False)


def try_out(admin, **typed):
    query = "?send=signal" if "signal" in typed else ""
    return admin.post(url("agent_playground", Agent.objects.get().pk) + query, typed).context["trial"]


def test_the_playground_and_the_agent_both_withhold_what_staff_retracted(admin, app):
    caller = Caller(app, auto_save=True)
    correct(MemoryFactory(tenant=app, memory="Lives in Austin"), reason=WRONG, memory="Lives in Boston")

    trial = try_out(admin, text="Lives in Austin", user_id="alice")
    assert (trial.row, "withheld for review" in trial.why_not) == (None, True)
    assert not ReviewItem.objects.filter(kind=ReviewItem.Kind.RELEARNED).exists()
    assert try_out(admin, text="Lives in Austin", user_id="bob").row["memory"] == "Lives in Austin"

    answer = caller.post("/agent/v1/messages", {"user_id": "alice", "content": {"text": "Lives in Austin"}})
    assert (answer, texts()) == ({"saved": False}, ["Lives in Boston"])


def test_the_playground_knows_a_signal_that_was_captured_before(admin, app):
    caller = Caller(app, auto_capture=True)
    signal = {"id": "1", "type": "ai.react.query", "data": {"query": "Trains?"}}
    assert try_out(admin, signal=json.dumps(signal)).row["memory"] == "Trains?"
    caller.post("/agent/v1/signals", signal)
    assert "captured before" in try_out(admin, signal=json.dumps(signal)).why_not
    trash.delete_memory(COMMAND, stored()[0].handle)
    assert "captured before" in try_out(admin, signal=json.dumps(signal)).why_not


@pytest.mark.parametrize("mem0", ["mem0_server"], indirect=True)
def test_the_playground_refuses_what_mem0_cannot_hold(admin, app, connect, mem0):
    connect(app.project, mem0)
    Caller(app, auto_save=True)
    trial = try_out(admin, text="Likes tea", user_id="Al Smith")
    assert (trial.row, "with a space" in trial.why_not) == (None, True)
