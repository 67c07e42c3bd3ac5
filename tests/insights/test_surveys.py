from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from itertools import pairwise

import pytest
import time_machine
from django.utils import timezone

from memadmin.agents.keys.rate_limits import OverQuota
from memadmin.backends.local.store import LocalStore
from memadmin.core.access import COMMAND
from memadmin.core.db.locking import locked
from memadmin.insights.overview.models import Figure, OverviewCount
from memadmin.insights.overview.rollups import FigureCounter
from memadmin.insights.review import scans
from memadmin.insights.review.models import ReviewItem
from memadmin.insights.surveys import schedule
from memadmin.insights.surveys.models import Survey
from memadmin.memories import hooks
from memadmin.memories.models import Redaction
from memadmin.memories.stores import Stores
from memadmin.memories.write import trash
from memadmin.people import directory, legal_holds
from memadmin.people.models import Person
from memadmin.privacy.erasure import jobs
from memadmin.privacy.retention import rules
from memadmin.privacy.retention import runs as retention_runs
from memadmin.privacy.retention.models import RetentionRun
from memadmin.site import backend_change
from memadmin.site.tenant_admin.counts import TenantCounter
from memadmin.site.tenant_admin.models import TenantCount
from memadmin.tenants import tree
from memadmin.tenants.connections import LOCAL, ConnectionSettings
from tests.api.caller import Caller
from tests.barriers import elsewhere, would_wait
from tests.factories import MemoryFactory
from tests.fakes import ALWAYS
from tests.pages import htmx, url
from tests.remote import handle
from tests.site.tenant_admin.steps import delete
from tests.worker import Worker, run_queued

CARD = "Pays with 4242 4242 4242 4242"


@pytest.fixture
def operator(sign_in):
    return sign_in()


def survey(**later):
    with time_machine.travel(timezone.now() + timedelta(**later)):
        schedule.start_due()
        run_queued()


def counts(operator):
    """Return the project's memories as the overview counts them, and as the Tenants view does."""
    memories = operator.get(url("overview", at="acme/bot")).context["memories"]
    [row] = [row for row in operator.get(url("tenants")).context["rows"] if row.tenant.slug == "bot"]
    return memories.value if memories.exact else None, row.totals and row.totals.memories


def test_own_writes_keep_the_counts_as_a_new_listing_would_find_them(app, project, mem0, connect, operator):
    connect(project, mem0)
    old = [mem0.seed(text, app_id="web", user_id=text) for text in ("ann", "bea", "cat")]
    survey()
    api = Caller(app)
    for text in ("Likes tea", "Likes jam", "Likes jam"):
        api.add(text, user_id="dan", infer=False, metadata={"category": "food"})
    trash.delete_memory(COMMAND, handle(project, old[0]))
    trash.delete_memory(COMMAND, handle(project, old[1]))
    trash.restore_memory(COMMAND, handle(project, old[1]))
    jobs.erase_people(COMMAND, app, [directory.get_or_create_person(project.pk, "web", "cat")]).run()
    mem0.requests.clear()

    assert (counts(operator), mem0.requests) == ((3, 3), [])
    adjusted = set(Figure.objects.values_list("app_id", "by", "value", "count"))
    survey(days=8)
    assert mem0.requests
    assert set(Figure.objects.values_list("app_id", "by", "value", "count")) == adjusted


def test_counting_again_is_a_job_whose_progress_is_polled_without_a_call(project, platform, connect, operator):
    connect(project, platform)
    survey()
    platform.seed("Likes tea")
    platform.requests.clear()
    assert counts(operator) == (0, 0)

    for _ in range(2):
        operator.post(url("recount_overview"))
    for page in ("overview", "tenants"):
        assert "<progress" in operator.get(url(page)).text
        assert "<progress" in operator.get(url(page), headers=htmx("surveys")).text
    assert platform.requests == []
    run_queued()

    assert operator.get(url("overview"), headers=htmx("surveys")).headers["HX-Refresh"] == "true"
    assert (counts(operator), len(platform.requests)) == ((1, 1), 1)


def test_a_change_of_backend_drops_the_counts_and_the_open_reviews(project, platform, connect, operator):
    for text in (CARD, "Likes tea"):
        MemoryFactory(tenant=project, memory=text)
    platform.seed("Likes jam")
    Worker().tick()
    assert (counts(operator), ReviewItem.objects.count()) == ((2, 2), 1)

    connect(project, platform)
    assert (counts(operator), ReviewItem.objects.count()) == ((None, None), 0)
    Worker().tick()
    assert counts(operator) == (1, 1)

    connect(project, platform, direct=True)
    assert counts(operator) == (1, 1)

    backend_change.connect_project(COMMAND, project, ConnectionSettings(LOCAL))
    assert counts(operator) == (None, None)
    Worker().tick()
    Worker().tick()
    assert (counts(operator), ReviewItem.objects.count()) == ((2, 2), 1)


@pytest.mark.parametrize(("count", "method"), [(FigureCounter.count, "shares"), (TenantCounter.count, "groups")])
def test_a_count_of_the_built_in_store_that_a_change_overtakes_is_dropped(
    project, platform, connect, operator, monkeypatch, count, method
):
    MemoryFactory(tenant=project)
    read = getattr(LocalStore, method)

    def overtaken(*args):
        found = list(read(*args))
        connect(project, platform)
        return found

    monkeypatch.setattr(LocalStore, method, overtaken)
    count(project)
    assert counts(operator) == (None, None)


def test_a_survey_that_a_change_overtakes_is_dropped(project, platform, mem0_server, connect, operator):
    connect(project, platform)
    platform.seed("Likes tea")
    schedule.start_due()
    steps = Survey.objects.get().steps()
    next(steps)
    connect(project, mem0_server)
    list(steps)
    assert not any(model.objects.exists() for model in (Figure, OverviewCount, TenantCount))
    survey()
    assert counts(operator) == (0, 0)


def test_a_failing_survey_keeps_the_counts_and_is_tried_less_and_less_often(project, platform, connect, operator):
    connect(project, platform)
    platform.seed("Likes tea")
    survey()
    platform.requests.clear()
    platform.fail(402, times=ALWAYS)
    tried = []
    for minutes in range(0, 130, 8):
        survey(days=8, minutes=minutes)
        tried += [minutes] * len(platform.requests)
        platform.requests.clear()
    assert tried == [0, 16, 48, 112]
    assert counts(operator) == (1, 1)
    assert "quota is spent" in operator.get(url("overview")).text


def test_direct_writes_are_counted_listed_and_reviewed_within_a_day(project, platform, connect, operator):
    connect(project, platform, direct=True)
    survey()
    platform.seed(CARD, user_id="bea")
    survey(hours=23)
    assert counts(operator) == (0, 0)
    survey(hours=25)
    assert (counts(operator), Person.objects.get().user_id, ReviewItem.objects.get().kind) == (
        (1, 1),
        "bea",
        "sensitive",
    )


@pytest.mark.parametrize(
    ("conditions", "flag", "held", "left"),
    [
        ({"age_days": 500}, "not_yet", 0, 4),
        ({"category": "helth"}, "no_match", 0, 4),
        ({"category": "health"}, "", 1, 4),
        ({"idle_days": 30}, "not_yet", 0, 4),
        ({"age_days": 30}, "", 1, 3),
    ],
)
def test_a_rule_makes_calls_of_its_own_only_to_delete(app, project, platform, connect, conditions, flag, held, left):
    connect(project, platform)
    old = timezone.now() - timedelta(days=100)
    platform.seed("Held", user_id="bea", app_id="web", categories=["health"], created_at=old)
    platform.seed("Another app's", app_id="kiosk", categories=["health"], created_at=old, run_id="r")
    platform.seed("Old, in a busy run", app_id="web", run_id="r", created_at=old)
    platform.seed("New", app_id="web", run_id="r")
    legal_holds.place_on_id(COMMAND, app, "bea", reference="CASE-1")
    rules.add_rule(COMMAND, app, conditions)
    platform.requests.clear()

    survey()

    run = RetentionRun.objects.get()
    assert (run.state, run.flag, run.held, len(platform.rows)) == ("done", flag, held, left)
    assert (len(platform.requests) == 1) == (left == 4)


def test_a_rule_runs_by_itself_when_no_survey_comes(app, project, platform, connect):
    connect(project, platform)
    rules.add_rule(COMMAND, app, {"age_days": 30})
    survey()
    for hours, runs in [(25, 1), (27, 2)]:
        with time_machine.travel(timezone.now() + timedelta(hours=hours)):
            retention_runs.start_due_runs()
        assert RetentionRun.objects.count() == runs


def test_a_purge_looks_only_for_its_persons_other_memories(
    project, platform, connect, django_capture_on_commit_callbacks
):
    connect(project, platform)
    doomed = handle(project, platform.seed("Likes tea"))
    platform.seed("Likes jam")
    trash.delete_memory(COMMAND, doomed)
    directory.get_or_create_person(project.pk, None, "alice")
    platform.requests.clear()
    with django_capture_on_commit_callbacks(execute=True):
        trash.purge_memory(COMMAND, doomed)
    run_queued()
    [listing] = [call for call in platform.sent("POST", platform.LISTING) if call.query["page_size"] != "1"]
    assert ("alice" in str(listing.body), Person.objects.get().user_id) == (True, "alice")


def test_a_quota_lists_the_store_only_when_it_is_nearly_full(app, project, platform, connect):
    connect(project, platform)
    tree.configure(COMMAND, app, {"memory_quota": 20})
    for number in range(17):
        platform.seed(f"Fact {number}", app_id="web")
    survey()
    api, listed = Caller(app), []
    for number in range(3):
        platform.requests.clear()
        api.add(f"New {number}", user_id="bea", infer=False)
        listed.append(any("bea" not in str(call.body) for call in platform.sent("POST", platform.LISTING)))
    assert listed == [False, True, True]
    too_many = {"messages": "Too many", "user_id": "bea", "infer": False}
    assert api.post("/v3/memories/add/", too_many, status=OverQuota.status)["code"] == "memory_quota"


@pytest.mark.parametrize("start_due", [retention_runs.start_due_runs, scans.start_due])
def test_a_failing_rule_or_review_scan_is_tried_less_and_less_often(app, project, platform, connect, start_due):
    connect(project, platform)
    rules.add_rule(COMMAND, app, {"age_days": 30})
    platform.fail(402, times=ALWAYS)
    start, tried = timezone.now(), []
    for hour in range(90):
        with time_machine.travel(start + timedelta(hours=hour), tick=False):
            start_due()
            run_queued()
        tried += [hour] if platform.requests else []
        platform.requests.clear()
    waits = [later - earlier for earlier, later in pairwise(tried)]
    assert waits == sorted(waits)
    assert (waits[0] <= 2, len(tried) <= 8, waits[-1] in (24, 25)) == (True, True, True)


def test_a_long_listing_that_only_counts_is_repeated_less_often(project, platform, connect):
    connect(project, platform)
    platform.page_cap = 1
    for number in range(60):
        platform.seed(f"Fact {number}")
    calls = []
    for days in (0, 9, 11):
        platform.requests.clear()
        survey(days=days)
        calls.append(len(platform.requests))
    assert calls == [60, 0, 60]


def test_a_pair_that_mem0_has_settled_is_not_raised_by_every_survey(project, platform, connect, operator):
    connect(project, platform, direct=True)
    turin = platform.seed("Lives in Turin")
    old = timezone.now() - timedelta(days=9)
    platform.seed("Lives in Lyon", created_at=old, lifecycle_state="superseded", replaced_by=turin["id"])
    survey()
    assert ReviewItem.objects.filter(dismissed=False).count() == 1
    assert "Lyon" not in operator.get(url("review")).text

    survey(hours=25)

    assert operator.get(url("overview")).context["overview"].reviews.value == 0


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("act", ["erase", "delete app", "delete project"])
def test_a_survey_stores_nothing_of_what_is_destroyed_while_it_runs(app, project, platform, connect, monkeypatch, act):
    connect(project, platform, direct=True)
    platform.seed(CARD, app_id="web", categories=["diabetes"], metadata={"name": "Alice"})
    read = FigureCounter.read

    def overtaken(*args):
        monkeypatch.setattr(FigureCounter, "read", read)
        read(*args)
        if act == "erase":
            jobs.erase_people(COMMAND, app, [directory.get_or_create_person(project.pk, "web", "alice")]).run()
        else:
            delete(app if act == "delete app" else project)

    monkeypatch.setattr(FigureCounter, "read", overtaken)
    schedule.start_due()
    Survey.objects.get().run()

    kept = (Person.objects.all(), ReviewItem.objects.all(), Figure.objects.filter(value="diabetes"))
    assert (platform.texts(), [rows.count() for rows in kept]) == ([], [0, 0, 0])


@pytest.mark.postgresql
@pytest.mark.django_db(transaction=True)
def test_two_apps_adjust_their_projects_counts_without_waiting_or_losing_one(
    app, other_app, platform, connect, operator
):
    memories = {tenant: MemoryFactory(tenant=tenant) for tenant in (app, other_app)}
    connect(app.project, platform)
    survey()

    def adjust(tenant):
        with locked(tenant.lock_path):
            hooks.adjust_counts(Stores(COMMAND), left=[], arrived=[memories[tenant]])

    with locked(app.lock_path):
        adjust(app)
        assert not would_wait(lambda: adjust(other_app))
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda tenant: elsewhere(lambda: [adjust(tenant) for _ in range(10)]), memories))
    assert counts(operator) == (22, 22)


def test_a_redaction_that_commits_during_a_count_takes_its_category_whatever_its_time(app, monkeypatch):
    memory = MemoryFactory(tenant=app, categories=["divorce"])
    shares = LocalStore.shares

    def overtaken(*args):
        yield from list(shares(*args))
        Redaction.objects.create(handle=memory.handle, at=timezone.now() - timedelta(seconds=30))

    with monkeypatch.context() as patch:
        patch.setattr(LocalStore, "shares", overtaken)
        FigureCounter.count(app.project)
    assert not Figure.objects.filter(value="divorce").exists()
    FigureCounter.count(app.project)
    assert Figure.objects.filter(value="divorce").exists()
