from memadmin.backends.remote import server
from memadmin.people.models import person_digest
from tests.factories import MemoryFactory
from tests.fakes import ALWAYS
from tests.pages import find, listed, pages, url
from tests.remote import handle


def test_pages_hold_each_memory_once_newest_first_among_local_ones(sign_in, mem0, other_project):
    for n in range(60):
        mem0.seed(f"Fact {n:02}", created_at=f"2025-01-01T00:{n:02}:00")
    MemoryFactory(tenant=other_project, memory="Local", created_at="2025-01-01T00:04:30Z")
    shown = list(pages(sign_in(), url("memories")))
    facts = [f"Fact {n:02}" for n in reversed(range(60))]
    assert [text for page in shown for text in listed(page)] == [*facts[:55], "Local", *facts[55:]]
    assert ">61<" in shown[0].text


def test_the_search_box_finds_words_people_and_ids(support, mem0):
    tea, _ = mem0.seed("Likes tea", user_id="alice"), mem0.seed("Drives a van", user_id="bob", agent_id="bot")
    assert find(support, q="bob") == find(support, agent="bot") == ["Drives a van"]
    assert find(support, q="tea") == find(support, q=tea["id"].upper()) == ["Likes tea"]


def test_only_the_own_store_needs_our_embedding_model_to_search_by_meaning(sign_in, project, other_project, mem0):
    client = sign_in()
    for tenant, told in ((project, False), (other_project, True)):
        assert ("matches words only" in client.get(url("memories"), {"q": "tea", "at": tenant.path}).text) == told


def test_the_export_menu_warns_when_a_project_could_not_be_listed(sign_in, mem0, other_project):
    MemoryFactory(tenant=other_project)
    client = sign_in()
    assert "the download fails" not in client.get(url("memories")).text
    mem0.fail(401, times=ALWAYS)
    assert "the download fails" in client.get(url("memories")).text


def test_people_are_listed_with_their_counts_and_kept_apart_by_app(support, project, other_app, mem0):
    for text, app_id in [("Likes tea", "web"), ("Likes jam", "web"), ("Drives a van", "kiosk")]:
        mem0.seed(text, app_id=app_id)
    rows = support.get(url("people")).context["page"].rows
    assert sorted((row.person.app_id, row.memories.count) for row in rows) == [("kiosk", 1), ("web", 2)]
    dossier = support.get(url("person", person_digest(project.pk, "kiosk", "alice"))).context["dossier"]
    assert [row.memory.text for row in dossier.timeline.rows] == ["Drives a van"]


def test_an_apps_staff_reach_no_other_apps_memories_whatever_mem0_returns(sign_in, app, other_app, mem0):
    mem0.seed("Likes tea", app_id="web")
    theirs = mem0.seed("Likes quokka tea", user_id="bob", app_id="kiosk")
    mem0.leaky, client, address = True, sign_in("support", app), handle(app.project, theirs)
    assert find(client) == find(client, q="tea") == ["Likes tea"]
    assert find(client, q="bob") == find(client, q=theirs["id"]) == []
    assert [row.person.user_id for row in client.get(url("people")).context["page"].rows] == ["alice"]
    assert client.get(url("memory", address)).status_code == client.post(url("delete", address)).status_code == 404
    assert mem0.sent("DELETE") == mem0.sent(path="history") == []


def test_the_backends_history_shows_beside_ours_in_order_even_with_a_null_time(support, mem0, austin):
    [row] = mem0.rows.values()
    mem0.change(row, memory="Lives in Boston")
    mem0.history[row["id"]][1].update(created_at=None, updated_at=None)
    response = support.get(url("memory", austin))
    assert [entry.event for entry in response.context["detail"].own_history] == ["ADD", "UPDATE"]
    assert "<del>Austin</del><ins>Boston</ins>" in response.text.partition("History at Mem0")[2]


def test_a_capped_listing_says_so_and_its_counts_are_floors(support, project, mem0_server, connect, monkeypatch):
    monkeypatch.setattr(server, "LISTING_CAP", 5)
    connect(project, mem0_server)
    for n in range(7):
        mem0_server.seed(f"Fact {n}")
    for address in (
        url("memories"),
        url("people"),
        url("person", person_digest(project.pk, None, "alice"), tab="timeline"),
    ):
        text = support.get(address).text
        assert "This list is incomplete" in text
        assert "at least 5" in text
    refused = support.post(url("draft_batch"), {"kind": "delete", "all": "on"})
    assert (refused.status_code, "incomplete" in refused.text) == (502, True)
