import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from memadmin.core.access import COMMAND
from memadmin.core.web.pagination import PAGE_SIZE
from memadmin.memories.write import edits, trash
from tests.factories import MemoryFactory, TenantFactory
from tests.pages import add_many, listed, pages, person_url, url

pytestmark = pytest.mark.sql

MOST_QUERIES = 42  # With those for the counts in the menu.


@pytest.mark.parametrize("query", [{}, {"sort": "oldest"}, {"q": "tea"}], ids=str)
def test_pages_show_each_memory_once_even_when_times_and_scores_tie(sign_in, app, other_project, query):
    memories = [each for tenant in (app, other_project) for each in add_many(tenant, 55, created_at="2025-01-01")]
    found = [page.context["results"].rows for page in pages(sign_in(), url("memories", **query))]
    assert [len(rows) for rows in found] == [50, 50, 10]
    assert {row.memory.handle for rows in found for row in rows} == {memory.handle for memory in memories}


def test_a_full_last_page_leads_nowhere(support, app):
    add_many(app, PAGE_SIZE)
    assert len(list(pages(support, url("memories")))) == 1


def test_changes_to_the_first_page_do_not_shift_the_second(support, app):
    memories = add_many(app, PAGE_SIZE + 2)
    onward = support.get(url("memories")).context["pager"].next
    for memory in memories[2:5]:
        trash.delete_memory(COMMAND, memory.handle)
    MemoryFactory(tenant=app)
    second = support.get(onward)
    assert listed(second) == [memories[1].text, memories[0].text]
    assert second.context["pager"].previous == url("memories")


def test_people_the_trash_and_a_timeline_are_paged_too(support, app):
    add_many(app, PAGE_SIZE + 1)
    people = [row.person.user_id for page in pages(support, url("people")) for row in page.context["page"].rows]
    assert people == [f"user{n:03}" for n in range(PAGE_SIZE + 1)]

    theirs = add_many(app, PAGE_SIZE + 1, user_id="alice")
    timeline = (page.context["dossier"].timeline.rows for page in pages(support, person_url(theirs[0])))
    assert [row.memory for rows in timeline for row in rows] == theirs[::-1]

    for memory in theirs:
        trash.delete_memory(COMMAND, memory.handle)
    binned = [row.memory.id for page in pages(support, url("trash")) for row, _ in page.context["page"].rows]
    assert binned == [memory.id for memory in theirs[::-1]]


@pytest.mark.parametrize("page", ["list", "search", "detail", "people", "person", "trash", "audit"])
@pytest.mark.sweep
def test_a_pages_queries_do_not_grow_with_its_rows(sign_in, app, page):
    client, memory = sign_in("admin", app.org), MemoryFactory(tenant=app, memory="Likes tea")
    trash.delete_memory(COMMAND, MemoryFactory(tenant=app).handle)
    address = {
        "list": url("memories"),
        "search": url("memories", q="tea"),
        "detail": url("memory", memory.handle),
        "person": person_url(memory),
    }.get(page) or url(page)

    def queries():
        with CaptureQueriesContext(connection) as captured:
            assert client.get(address).status_code == 200
        return len(captured)

    queries()  # Once the log holds a staff member's visit, its page also looks up staff.
    few = queries()
    for n, each in enumerate(add_many(app, 8)):
        TenantFactory(path=f"acme/project{n}/app")
        MemoryFactory(tenant=app, agent_id=f"agent{n}", run_id=f"run{n}")
        edits.update_memories(COMMAND, [(memory, {"memory": f"Likes tea {n}"})])
        if n % 2:
            trash.delete_memory(COMMAND, each.handle)
    assert queries() <= few <= MOST_QUERIES
