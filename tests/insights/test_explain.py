from datetime import timedelta
from html import unescape

import pytest
import time_machine
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from memadmin.backends.contract import Count
from memadmin.core.access import COMMAND
from memadmin.memories.traces import staff_reads, storage
from memadmin.memories.traces.models import Trace
from memadmin.memories.write import trash
from memadmin.people.directory import get_subject_digest
from memadmin.tenants import tree
from memadmin.trail.models import Event
from tests.api.caller import Caller
from tests.api.conftest import any_backend  # noqa: F401
from tests.factories import MemoryFactory
from tests.memories.helpers import correct
from tests.pages import person_url, url

pytestmark = pytest.mark.sql

QUERY = "Which town is <b>home</b>?"


def ask(tenant, query=QUERY, filters=None, **options):
    Caller(tenant).found(query, filters or {"user_id": "alice"}, **options)
    storage.flush()
    return Trace.objects.latest("pk")


def shows(response, text=QUERY):
    assert "<b>" not in response.text
    return text in unescape(response.text)


@pytest.mark.usefixtures("any_backend")
def test_a_trace_shows_on_the_timeline_and_the_memory_with_the_text_that_was_served(app, support):
    memory = MemoryFactory(tenant=app, memory="Her home town is Austin")
    trace = [ask(app) for _ in range(2)][-1]
    correct(memory, memory="Her home town is Denver")

    assert shows(support.get(person_url(memory, tab="timeline")))
    assert shows(support.get(url("memory", memory.handle)), "Served 2 times")
    assert support.get(url("traces", memory=memory.handle)).context["total"].value == 2
    opened = support.get(url("traces", open=trace.pk))
    assert all(shows(opened, text) for text in ("town is Austin", "Revision 1", "Changed since", "user_id = alice"))
    assert Event.objects.get(action="trace.viewed").people == [get_subject_digest(memory)]


def test_another_apps_traces_answer_as_missing(app, other_app, sign_in):
    memory, client = MemoryFactory(tenant=app), sign_in("support", other_app)
    trace = ask(app)
    assert not shows(client.get(url("traces", open=trace.pk)))
    for address in (url("explain", trace=trace.pk), url("traces", person=get_subject_digest(memory))):
        assert client.get(address).status_code == 404
    assert not shows(client.get(url("explain", memory=memory.handle)), memory.text)


def test_a_question_is_masked_until_its_person_is_opened(app, support):
    tree.configure(COMMAND, app, {"masking": "on"})
    memory = MemoryFactory(tenant=app, memory="Her home town is Austin")
    trace = ask(app)
    addresses = [person_url(memory, tab="timeline"), url("traces", open=trace.pk), url("explain", trace=trace.pk)]
    for address in [*addresses, url("explain", memory=memory.handle, query="town")]:
        response = support.get(address)
        assert not shows(response)
        assert not shows(response, "Austin")
    support.post(person_url(memory, "open_person"), {"reason": "complaint", "ticket": "SUP-1"})
    assert all(shows(support.get(address)) for address in addresses)


def test_the_list_takes_the_same_queries_for_few_or_many(app, support):
    def queries(people):
        for name in people:
            MemoryFactory(tenant=app, user_id=name)
            ask(app, filters={"user_id": name})
        with CaptureQueriesContext(connection) as made:
            support.get(url("traces"))
        return len(made)

    assert queries("a") == queries("bcdef")


def test_an_admin_sets_the_days_and_is_told_of_a_bad_number(app, sign_in):
    admin = sign_in("admin", app)
    for days, status in [("0", 302), ("366", 400), ("soon", 400)]:
        assert admin.post(url("trace_policy"), {"tenant": app.path, "trace_days": days}).status_code == status
    app.refresh_from_db()
    assert app.days_of_traces == 0


@pytest.mark.usefixtures("any_backend")
def test_from_a_trace_the_page_offers_what_was_left_out_names_the_cause_and_runs_the_suggestion(app, support):
    MemoryFactory(tenant=app, memory="Home town is Austin")
    memory = MemoryFactory(tenant=app, memory="Has a job outside that town, in Denver")
    trace = ask(app, limit=1)

    [candidate] = support.get(url("explain", trace=trace.pk)).context["run"].candidates
    assert candidate.memory.handle == memory.handle
    runs = [
        support.get(url("explain", trace=trace.pk, memory=memory.handle, suggested=s)).context["run"] for s in (None, 1)
    ]
    assert [(run.explanation.cause, run.asked.limit, run.lines[-1].missed) for run in runs] == [
        ("rank", 1, True),
        (None, 2, False),
    ]


def test_from_a_memory_the_page_shows_each_score_by_part_and_takes_other_filters(app, support):
    memory = MemoryFactory(tenant=app, memory="Likes tea")
    [line] = support.get(url("explain", memory=memory.id, query="tea")).context["run"].lines
    assert line.parts.words > 0
    other = support.get(url("explain", memory=memory.handle, query="tea", filters='{"user_id": "bob"}'))
    assert other.context["run"].explanation.cause == "scope"


@pytest.mark.parametrize(
    "bad",
    [
        {"filters": "{"},
        {"filters": "[]"},
        {"filters": "{}"},
        {"filters": '{"x": 1}'},
        {"limit": 0},
        {"threshold": "nan"},
    ],
)
def test_a_bad_search_is_an_error_on_the_form(app, support, bad):
    response = support.get(url("explain", memory=MemoryFactory(tenant=app).handle, query="tea", **bad))
    assert response.context["form"].errors
    assert "run" not in response.context


def test_a_busy_persons_pages_read_only_their_newest_traces_and_say_so(app, support, monkeypatch):
    monkeypatch.setattr(staff_reads, "NEWEST", 2)
    memory = MemoryFactory(tenant=app, memory="Her home town is Austin")
    for _ in range(3):
        ask(app)
    assert shows(support.get(url("memory", memory.handle)), "Served at least 2 times")
    assert support.get(person_url(memory)).context["dossier"].asked == Count(2, exact=False)


@pytest.mark.sqlite
@pytest.mark.parametrize(
    ("filters", "index"),
    [
        ({"agent": "bot"}, "trace_by_agent"),
        ({"kind": "recall"}, "trace_by_kind"),
        ({"result": "empty"}, "trace_if_empty"),
        ({"person": True}, "INTEGER PRIMARY KEY"),
    ],
)
def test_each_filter_of_the_list_has_its_index(app, support, filters, index):
    digest = get_subject_digest(MemoryFactory(tenant=app))
    with CaptureQueriesContext(connection) as made:
        support.get(url("traces", **{name: digest if value is True else value for name, value in filters.items()}))
    listing = next(query["sql"] for query in made if 'FROM "memories_trace"' in query["sql"])
    assert index in str(connection.cursor().execute(f"EXPLAIN QUERY PLAN {listing}").fetchall())


def verdict(client, trace, memory, **more):
    found = client.get(url("explain", trace=trace.pk, memory=memory.handle, **more)).context["run"].explanation
    return found.cause, found.detail


@pytest.mark.usefixtures("any_backend")
def test_a_memory_that_was_written_after_a_search_is_not_said_to_have_been_returned(app, support):
    trace = ask(app)
    memory = MemoryFactory(tenant=app, memory="Home town is Austin")

    expected = ("later", "It was written after this search. The same search returns it now, as hit 1 of 1.")
    assert verdict(support, trace, memory) == verdict(support, trace, memory, query=QUERY, limit=10) == expected
    assert verdict(support, trace, memory, query="Austin") == (None, "This search returns it now, as hit 1 of 1.")


@pytest.mark.usefixtures("any_backend")
def test_a_memory_that_was_in_the_trash_at_a_search_is_not_said_to_have_been_returned(app, support):
    memory = MemoryFactory(tenant=app, memory="Home town is Austin")
    before = ask(app)
    trash.delete_memory(COMMAND, memory.handle)
    during = ask(app)
    assert verdict(support, before, memory)[1].startswith("It was returned, as hit 1 of 1. The same search does not")
    memory = trash.restore_memory(COMMAND, memory.handle)

    cause, detail = verdict(support, during, memory)
    assert (cause, detail.startswith("It was in the trash at the time")) == ("deleted", True)
    assert verdict(support, before, memory) == (None, "It was returned, as hit 1 of 1.")


def test_a_memory_that_only_now_is_among_the_hits_is_not_said_to_have_been_returned(app, support):
    best = MemoryFactory(tenant=app, memory="Home town is Austin")
    memory = MemoryFactory(tenant=app, memory="Has a job outside that town, in Denver")
    trace = ask(app, limit=1)
    trash.delete_memory(COMMAND, best.handle)
    assert verdict(support, trace, memory)[1] == "It was not returned. The same search returns it now, as hit 1 of 1."

    correct(memory, memory="Home town is Denver")
    assert verdict(support, trace, memory)[0] == "changed"
    trash.delete_memory(COMMAND, memory.handle)
    assert verdict(support, trace, memory)[1].startswith("It was not returned. It has been deleted since")


def test_a_suspended_apps_memory_is_not_said_to_be_returned(app, sign_in):
    memory = MemoryFactory(tenant=app, memory="Likes tea")
    tree.suspend(COMMAND, app)
    found = sign_in().get(url("explain", memory=memory.handle, query="tea")).context["run"].explanation
    assert (found.cause, "suspended" in found.detail) == ("scope", True)


def test_yesterday_is_counted_from_the_time_of_the_trace(app, support):
    memory = MemoryFactory(tenant=app, memory="Baked a cake", created_at=timezone.now() - timedelta(days=4))
    with time_machine.travel(timezone.now() - timedelta(days=3)):
        trace = ask(app, "What did I do yesterday?", threshold=0.3)
    assert verdict(support, trace, memory) == (None, "It was returned, as hit 1 of 1.")
