from datetime import UTC, timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from memadmin.agents.usage import activity
from memadmin.backends.local.store import LocalStore
from memadmin.core.access import COMMAND
from memadmin.insights.overview import figures
from memadmin.insights.overview.models import Figure
from memadmin.insights.overview.rollups import FigureCounter
from memadmin.insights.review import scans
from memadmin.insights.surveys import schedule
from memadmin.memories.traces import storage
from memadmin.memories.write import redaction, trash
from memadmin.people import directory
from memadmin.privacy.erasure import jobs
from memadmin.tenants import tree
from tests.api.caller import Caller
from tests.api.conftest import any_backend  # noqa: F401
from tests.factories import MemoryFactory, TenantFactory
from tests.pages import url
from tests.worker import run_surveys

pytestmark = pytest.mark.sql


def look(client, **query):
    storage.flush()
    schedule.start_due()
    run_surveys()
    while FigureCounter.count_due():
        pass
    return client.get(url("overview", **query)).context


def values(bars):
    return {bar.label: bar.value for bar in bars}


@pytest.mark.usefixtures("any_backend")
@pytest.mark.parametrize(("at", "by"), [("acme/bot", None), ("acme/bot/web", "week")])
@pytest.mark.sweep
def test_every_figure_is_the_number_of_rows_that_it_links_to(app, other_app, other_project, support, at, by):
    late = timezone.now().astimezone(UTC).replace(hour=23, minute=50) - timedelta(days=3)
    MemoryFactory(tenant=app, metadata={"category": "food"}, created_at=late)
    MemoryFactory(tenant=app, namespace="notes", **{"class": "semantic"})
    MemoryFactory(tenant=other_app, metadata={"category": ["food", "home"]})
    MemoryFactory(tenant=other_project, metadata={"category": "rival's"})
    for tenant, name in [(app, "alice"), (app, "bob"), (other_app, "bob"), (other_project, "bob")]:
        Caller(tenant).found("fact", {"user_id": name})
    support.cookies["zone"] = "Asia/Tokyo"

    page, in_app = look(support, at=at, by=by), at.endswith("web")

    assert values(page["categories"]) == ({"food": 1} if in_app else {"food": 2, "home": 1})
    assert values(page["classes"]) == {"Semantic": 1, "No class": 1 if in_app else 2}
    assert (page["written"].value, page["asked"], page["empty"]) == ((2, 2, 1) if in_app else (3, 3, 2))
    for bar in [*page["categories"], *page["classes"], *page["writes"].bars[-4:]]:
        assert support.get(bar.url).context["results"].total.value == bar.value, bar
    [agent] = page["agents"]
    assert agent.value == page["empty"] / page["asked"]
    for address, count in [(page["recalls"].bars[-1].url, page["asked"]), (agent.url, page["empty"])]:
        assert support.get(address).context["total"].value == count


def test_the_page_reads_only_roll_ups_in_the_same_queries_for_few_or_many(app, support):
    def queries():
        look(support)
        with CaptureQueriesContext(connection) as made:
            support.get(url("overview"))
        assert not any("backends_row" in query["sql"] or "memories_trace" in query["sql"] for query in made)
        return len(made)

    MemoryFactory(tenant=app)
    few = queries()
    for name in "abc":
        MemoryFactory(tenant=(more := TenantFactory(path=f"acme/bot/{name}")), categories=[name])
        Caller(more, name).found("fact", {"user_id": "alice"})
    FigureCounter.count(app.project)
    assert queries() == few


def test_reviews_show_to_all_and_requests_only_to_those_who_work_on_them(app, support, sign_in):
    scans.follow_changes()
    Caller(app).post("/v1/feedback/", {"memory_id": MemoryFactory(tenant=app).id, "feedback": "NEGATIVE"})
    scans.follow_changes()
    found = look(support)["overview"]
    assert (found.reviews.value, found.requests) == (1, {})
    assert set(look(sign_in("privacy", app))["overview"].requests) == {"soon", "overdue"}


def test_masked_categories_are_left_out(app, other_app, support, sign_in):
    tree.configure(COMMAND, app, {"masking": "on"})
    MemoryFactory(tenant=app, categories=["health"])
    MemoryFactory(tenant=other_app, categories=["food"])
    assert values(look(support)["categories"]) == {"food": 1}
    assert values(look(sign_in())["categories"]) == {"food": 1, "health": 1}


def erase(app, memory):
    jobs.erase_people(COMMAND, app, [directory.get_or_create_person(app.project.pk, app.app_id, "alice")]).run()


def redact(app, memory):
    redaction.redact_memory(COMMAND, memory.handle, ["divorce"])


def purge(app, memory):
    trash.delete_memory(COMMAND, memory.handle)
    trash.purge_memory(COMMAND, memory.handle)


@pytest.mark.parametrize(
    ("act", "meanwhile"), [(erase, False), (redact, False), (purge, False), (erase, True), (redact, True)]
)
def test_a_categorys_name_goes_with_its_memory(app, monkeypatch, act, meanwhile):
    memory, shares = MemoryFactory(tenant=app, categories=["divorce"]), LocalStore.shares

    def overtaken(*args):
        yield from list(shares(*args))
        act(app, memory)

    if meanwhile:
        monkeypatch.setattr(LocalStore, "shares", overtaken)
    FigureCounter.count(app.project)
    if not meanwhile:
        assert Figure.objects.filter(value="divorce").exists()
        act(app, memory)
    assert not Figure.objects.filter(value="divorce").exists()


def test_before_the_first_count_no_figure_passes_for_zero(app, support):
    MemoryFactory(tenant=app)
    assert not support.get(url("overview")).context["memories"].exact


@pytest.mark.parametrize(("highest", "top"), [(0, 2), (7, 8), (10, 10), (11, 20), (61_000, 80_000)])
def test_a_scale_ends_at_a_round_number(highest, top):
    assert figures.ColumnChart([figures.Bar("", highest, "", "")]).top == top


def test_errors_and_figures_are_broken_down_by_partner(app, other_app, other_project, support):
    for tenant, errors in ((app, 1), (other_app, 2), (other_project, 5)):
        caller = Caller(tenant)
        caller.add("Likes tea", user_id="alice")
        caller.found("tea", {"user_id": "bob"})
        for _ in range(errors):
            caller.get("/v1/memories/missing/", 404)
    activity.flush()

    context = look(support)

    rows = [
        (row.tenant, row.memories, row.written, row.recalls, row.empty_recalls, row.errors)
        for row in context["overview"].partners.rows
    ]
    assert rows == [(other_app, 1, 1, 1, 1, 2), (app, 1, 1, 1, 1, 1)]
    assert (context["failed"], context["errors"].bars[-1].value) == (3, 3)
    assert [(bar.label, bar.text) for bar in context["failing_agents"]] == [("bot", "2 in kiosk"), ("bot", "1 in web")]
