from datetime import timedelta

import pytest
from django.core.management import CommandError
from django.db.models import F
from django.utils import timezone

from memadmin.backends.filters import EVERYTHING
from memadmin.core import limits
from memadmin.core.access import COMMAND
from memadmin.core.errors import Unavailable
from memadmin.memories.models import Trashed
from memadmin.memories.read import search
from memadmin.memories.stores import Stores
from memadmin.memories.write import edits, trash
from memadmin.people import legal_holds
from memadmin.privacy.retention import rules, runs
from memadmin.privacy.retention.models import RetentionRule, RetentionRun
from memadmin.trail.models import Event
from tests.factories import MemoryFactory
from tests.pages import url


def aged(tenant, text, days, **fields):
    at = (timezone.now() - timedelta(days)).isoformat()
    return MemoryFactory(tenant=tenant, memory=text, **{"created_at": at, "updated_at": at} | fields)


def left():
    return sorted(memory.text for part in search.walk_chunks(Stores(COMMAND), EVERYTHING) for memory in part)


def apply(tenant, **conditions):
    run = runs.start_run(COMMAND, rules.add_rule(COMMAND, tenant, conditions).pk)
    run.run()
    return run


@pytest.fixture(params=["local", "platform", "mem0_server"])
def anywhere(request, app, connect):
    if request.param != "local":
        connect(app.project, request.getfixturevalue(request.param))


def test_a_memory_goes_only_if_it_meets_every_condition_in_the_rules_tenant(anywhere, app, other_app):
    aged(app, "goes", 40, categories=["support"])
    aged(app, "goes too", 40, metadata={"category": "support"})
    aged(app, "young", 20, categories=["support"])
    aged(app, "other category", 40, categories=["plans"])
    aged(other_app, "other app", 40, categories=["support"])

    run = apply(app, category="support", age_days=30)

    assert (run.state, run.deleted, Trashed.objects.count()) == ("done", 2, 2)
    assert left() == ["other app", "other category", "young"]
    assert Event.objects.get(action="retention.ran").details == {
        "rule": run.rule_id,
        "run": run.pk,
        "deleted": 2,
        "held": 0,
    }
    assert Event.objects.filter(action="memory.deleted", details__ticket=run.rule.reference).exists()


def test_any_write_keeps_its_run_but_only_in_its_own_app(anywhere, app, other_app):
    working = {"categories": ["drafts"]}
    aged(app, "busy", 40, run_id="r1", **working)
    other = aged(app, "unedited", 40, run_id="r1")
    aged(other_app, "idle", 40, run_id="r1", **working)
    aged(other_app, "idle, of another category", 40, run_id="r1")
    aged(app, "no run", 40, **working)
    run = runs.start_run(COMMAND, rules.add_rule(COMMAND, app.project, {"category": "drafts", "idle_days": 30}).pk)
    # A Mem0 server dates its own writes, so the run is put 30 days ahead: only what follows is recent.
    RetentionRun.objects.update(created_at=timezone.now() + timedelta(30))
    edits.update_memories(COMMAND, [(other, {"memory": "edited"})])

    run.run()

    assert left() == ["busy", "edited", "idle, of another category", "no run"]


def test_a_class_takes_only_its_records(anywhere, app):
    for name in ("working", "semantic"):
        aged(app, name, 40, namespace="notes", **{"class": name})
    aged(app, "plain", 40)

    apply(app, memory_class="working")

    assert left() == ["plain", "semantic"]


def test_a_hold_stops_a_rule_until_it_is_released(anywhere, app):
    aged(app, "held", 40)
    aged(app, "free", 40, user_id="bob")
    hold = legal_holds.place_on_id(COMMAND, app.org, "alice", reference="CASE-1")
    seen = rules.preview_rule(COMMAND, rules.draft_rule(COMMAND, app, {"age_days": 30}))
    assert (seen.going.value, seen.held, left()) == (1, 1, ["free", "held"])

    run = apply(app, age_days=30)
    assert (run.deleted, run.held, left()) == (1, 1, ["held"])

    legal_holds.release_hold(COMMAND, hold.pk)
    runs.start_run(COMMAND, run.rule_id).run()
    assert left() == []


def test_a_rule_that_matches_nothing_is_flagged(app, sign_in):
    aged(app, "young", 1, categories=["support"])

    assert apply(app, category="support", age_days=30).flag == "not_yet"
    assert "Matches nothing" not in sign_in().get(url("retention")).text
    assert apply(app, category="suport", age_days=30).flag == "no_match"
    assert "Matches nothing" in sign_in().get(url("retention")).text


@pytest.mark.parametrize(("removed", "deleted"), [(False, 5), (True, 2)])
def test_a_killed_run_goes_on_unless_its_rule_was_removed(app, monkeypatch, removed, deleted):
    monkeypatch.setattr(limits, "CHUNK", 2)
    for number in range(5):
        aged(app, f"old {number}", 40)
    run = runs.start_run(COMMAND, rules.add_rule(COMMAND, app, {"age_days": 30}).pk)
    next(run.steps())
    if removed:
        rules.remove_rule(COMMAND, run.rule_id)

    (resumed := RetentionRun.objects.get()).run()

    assert (resumed.state, resumed.deleted, len(left())) == ("done", deleted, 5 - deleted)


def test_a_rule_runs_once_a_day_and_an_hour_after_a_failure(app, monkeypatch):
    def runs_after(**time):
        RetentionRun.objects.update(created_at=F("created_at") - timedelta(**time))
        runs.start_due_runs()
        RetentionRun.objects.latest("pk").run()
        return RetentionRun.objects.count()

    def fail(*args):
        raise Unavailable("Mem0 is down.", code="backend_down")

    rules.add_rule(COMMAND, app, {"age_days": 30})
    assert [runs_after(hours=0), runs_after(hours=23)] == [1, 1]
    monkeypatch.setattr(trash, "walk_until_empty", fail)
    assert [runs_after(hours=2), runs_after(minutes=30), runs_after(minutes=31)] == [2, 2, 3]
    assert Event.objects.filter(action="retention.ran", outcome="failed").count() == 2


def test_a_capped_preview_never_passes_for_the_whole(app, monkeypatch):
    monkeypatch.setattr(limits, "CHUNK", 2)
    monkeypatch.setattr(rules, "MAX_PREVIEW_READ", 2)
    for number in range(5):
        aged(app, f"old {number}", 40, run_id="r1")

    counts = [
        rules.preview_rule(COMMAND, rules.draft_rule(COMMAND, app, {n: 30})).going for n in ("age_days", "idle_days")
    ]

    assert [(count.value, count.exact) for count in counts] == [(5, True), (2, False)]


def test_the_page_previews_before_it_adds(app, sign_in):
    aged(app, "<b>old</b>", 40)
    officer, form = sign_in("privacy", app), {"tenant": app.path, "age_days": "30"}

    page = officer.post(url("new_rule"), form).text
    assert "1 memory would go" in page
    assert "&lt;b&gt;old" in page
    assert not RetentionRule.objects.exists()

    assert officer.post(url("new_rule"), form | {"add": ""}).status_code == 302
    assert RetentionRun.objects.get().state == "running"
    assert "already has this rule" in officer.post(url("new_rule"), form | {"add": ""}).text


def test_an_apps_officer_is_told_of_the_projects_rule_and_cannot_touch_it(app, sign_in):
    rule, officer = rules.add_rule(COMMAND, app.project, {"age_days": 30}), sign_in("privacy", app)

    assert "older than 30 days" in officer.get(url("retention")).text
    assert officer.post(url("remove_rule", rule.pk)).status_code == 404
    assert officer.post(url("new_rule"), {"tenant": app.project.path, "age_days": 1, "add": ""}).status_code == 200
    assert list(rules.get_active_rules()) == [rule]


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["acme/bot"], "would delete every memory"),
        (["acme/bot", "--category", " "], "would delete every memory"),
        (["acme", "--older-than", "30"], "is an org"),
        (["acme/bot", "--older-than", "0"], "greater than or equal to 1"),
        (["acme/bot", "--run-idle", "9" * 30], "less than or equal to 36500"),
        (["acme/bot", "--class", "nice"], "not a valid choice"),
    ],
)
def test_a_bad_rule_is_refused(app, run, args, cause):
    with pytest.raises(CommandError, match=cause):
        run("retention", "add", *args, "--yes")
    assert not RetentionRule.objects.exists()


def test_the_command_previews_adds_runs_and_removes(app, run):
    aged(app, "old", 40)

    assert "Would go to the trash: 1." in run("retention", "add", app.path, "--older-than", 30)
    assert run("retention", "list") == ""
    number = run("retention", "add", app.path, "--older-than", 30, "--yes").split()[0]
    assert "Moved 1 to the trash." in run("retention", "run", "acme")
    assert "Moved 1 to the trash." in run("retention", "list", "acme")
    run("retention", "remove", number)
    assert (run("retention", "list"), left()) == ("", [])
