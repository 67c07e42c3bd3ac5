import pytest

from memadmin.agents.models import Agent
from memadmin.core.access import COMMAND
from memadmin.insights.review import rules
from tests.agents.calling import Caller
from tests.agents.views.test_section import paste
from tests.factories import MemoryFactory
from tests.pages import url


@pytest.fixture
def admin(sign_in, project):
    return sign_in("admin", project.org)


@pytest.mark.parametrize("line", ["MEM0_SCOPE_MODE: quokka", 'MEM0_USER_ID="quokka', "MEM0_USER_ID:quokka"])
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
