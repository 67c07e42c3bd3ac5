import json
import math

import pytest
from django.core.management import CommandError

from memadmin.agents.keys.api_keys import issue_key
from memadmin.core.access import COMMAND
from memadmin.people import legal_holds
from tests.factories import MemoryFactory
from tests.memories.helpers import texts
from tests.site.tenant_admin.steps import call, fresh


def test_suspend_and_resume_say_what_they_did(run, app):
    token = issue_key(COMMAND, app, agent="bot")

    assert run("tenant", "suspend", app.path) == "Suspended acme/bot/web.\n"
    assert "already" in run("tenant", "suspend", app.path)
    assert (call(token).status_code, "web\tsuspended" in run("tenant", "list")) == (403, True)

    assert run("tenant", "resume", app.path) == "Resumed acme/bot/web.\n"
    assert "was not suspended" in run("tenant", "resume", app.path)
    assert call(token).status_code == 200


def test_resume_fails_while_a_tenant_above_is_suspended(run, app):
    run("tenant", "suspend", "acme")

    with pytest.raises(CommandError, match="while acme is suspended"):
        run("tenant", "resume", app.path)


def test_delete_without_yes_only_shows_what_would_go(run, app):
    MemoryFactory(tenant=app)

    assert run("tenant", "delete", "acme/bot") == "acme/bot\tbot\nacme/bot/web\tweb\nMemories and records: 1\n"
    assert ("--yes" in run.stderr, fresh(app).is_inactive) == (True, False)


def test_delete_is_refused_under_a_hold(run, app):
    MemoryFactory(tenant=app)
    legal_holds.place_on_id(COMMAND, app, "alice", reference="CASE-1")

    with pytest.raises(CommandError, match="legal hold"):
        run("tenant", "delete", app.path, "--yes")
    assert not fresh(app).is_inactive


def test_delete_prints_the_receipt_and_frees_the_id(transactional_db, run, app, other_app):
    MemoryFactory(tenant=app)
    MemoryFactory(tenant=other_app, memory="Stays")

    receipt = json.loads(run("tenant", "delete", app.path, "--yes"))

    assert (receipt["verified"], receipt["tenant"], texts()) == (True, app.path, ["Stays"])
    assert app.path not in run("tenant", "list")


def test_delete_fails_while_a_store_does_not_answer(transactional_db, run, project, platform, connect):
    connect(project, platform)
    platform.fail(401, times=math.inf)

    with pytest.raises(CommandError, match="not verified"):
        run("tenant", "delete", project.path, "--yes")
    assert not fresh(project).deleted_at

    assert not json.loads(run("tenant", "delete", project.path, "--yes", "--finish-unverified"))["verified"]
    assert ("but not verified" in run.stderr, bool(fresh(project).deleted_at)) == (True, True)
