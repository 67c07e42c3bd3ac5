from datetime import date

import pytest

from memadmin.core.access import COMMAND
from memadmin.insights.overview.rollups import FigureCounter
from memadmin.memories.write import edits, supersessions
from memadmin.memories.write.reasons import UNTRUE
from memadmin.tenants import tree
from tests.api.caller import Caller
from tests.api.conftest import any_backend  # noqa: F401
from tests.factories import MemoryFactory
from tests.pages import filled, htmx, person_url, stored, url


def believed(client, memory):
    groups = client.get(person_url(memory)).context["dossier"].beliefs
    return [
        (category, [(belief.shown.memory.text, *(fact.text for fact in belief.earlier)) for belief in beliefs])
        for category, beliefs in groups
    ]


@pytest.mark.usefixtures("any_backend")
def test_current_facts_are_grouped_by_category_with_what_each_replaced(app, support):
    go, chess, bridge = (
        MemoryFactory(tenant=app, memory=f"Plays {game}", categories=["hobbies"]) for game in ("go", "chess", "bridge")
    )
    supersessions.mark_superseded(COMMAND, go.handle, replacement=chess.handle)
    supersessions.mark_superseded(COMMAND, chess.handle, replacement=bridge.handle)
    tea = MemoryFactory(tenant=app, memory="Likes tea", categories=["Food", "hobbies"])
    edits.correct_memory(COMMAND, tea.handle, {"memory": "Likes coffee"}, reason=UNTRUE, seen=stored(tea).fingerprint)
    MemoryFactory(tenant=app, memory="Has a cat")
    MemoryFactory(tenant=app, memory="Has a cold", expiration_date=date(2020, 1, 1))

    assert believed(support, tea) == [
        ("food", [("Likes coffee", "Likes tea")]),
        ("hobbies", [("Plays bridge", "Plays chess", "Plays go")]),
        ("", [("Has a cat",)]),
    ]
    assert support.get(person_url(tea, tab="timeline")).context["dossier"].timeline.total.value == 6


def test_a_mask_hides_categories_and_what_was_replaced(app, support):
    old, new = (MemoryFactory(tenant=app, memory=f"Has {pet}", categories=["quokkas"]) for pet in ("a quokka", "none"))
    supersessions.mark_superseded(COMMAND, old.handle, replacement=new.handle)
    edits.update_memories(COMMAND, [(stored(new), {"memory": "Has two"})])
    tree.configure(COMMAND, app, {"masking": "on"})
    assert believed(support, new) == [("", [("Masked",)])]
    assert "quokka" not in support.get(person_url(new)).text.lower()


def test_a_correction_in_place_returns_to_the_page_with_its_ticket(app, support):
    memory = MemoryFactory(tenant=app, memory="Lives in Austin")
    back = person_url(memory, ticket="SUP-7")
    address = url("correct", memory.handle, ticket="SUP-7", back=back)
    form = support.get(address, headers=htmx("belief-1-1"))
    assert ("<html" in form.text, 'id="belief-1-1-memory"' in form.text) == (False, True)
    saved = support.post(address, filled(form, "seen") | {"memory": "Lives in Denver"}, headers=htmx("belief-1-1"))
    assert (saved["HX-Redirect"], stored(memory).text) == (back, "Lives in Denver")


def test_records_classes_and_namespaces_show_only_where_there_are_some(app, other_app, sign_in):
    def offered(tenant):
        FigureCounter.count(app.project)
        pages = [admin.get(url(route, at=tenant.path)).text for route in ("overview", "new_rule")]
        pages.append(admin.get(url("memories", at=tenant.path, agent="nobody")).text)
        return ["Memories by class" in pages[0], "Only records have one" in pages[1], 'name="namespace"' in pages[2]]

    admin = sign_in("admin", app.org)
    MemoryFactory(tenant=app)
    Caller(other_app).post("/agent/v1/remember", {"class": "semantic", "kind": "fact", "content": {"a": 1}})
    assert (offered(app), offered(other_app)) == ([False] * 3, [True] * 3)
    assert admin.get(url("memories", at=app.path, namespace="x")).context["form"].chips
