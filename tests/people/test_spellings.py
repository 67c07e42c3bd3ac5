"""Canonically equivalent ids are one id. Letter case and compatibility forms still tell ids apart."""

import json
from itertools import permutations

import pytest
from django.core.management import CommandError

from memadmin.agents.models import Agent
from memadmin.agents.usage import activity
from memadmin.core.access import COMMAND
from memadmin.memories.traces import storage
from memadmin.memories.traces.models import Trace
from memadmin.memories.write import trash
from memadmin.people import aliases
from memadmin.people.models import Person
from memadmin.privacy.access import exports
from tests.api.caller import Caller
from tests.memories.helpers import correct, stored, texts
from tests.pages import url
from tests.privacy.requests import steps as desk

COMPOSED, DECOMPOSED, MIXED = "Vi\u1ec7t", "Vie\u0323\u0302t", "Vi\u00ea\u0323t"
PAIRS = [(COMPOSED, DECOMPOSED), (DECOMPOSED, COMPOSED)]


@pytest.fixture
def api(app):
    return Caller(app)


@pytest.fixture(params=["own", "platform", "mem0_server"])
def backend(request, project, connect):
    if request.param != "own":
        connect(project, request.getfixturevalue(request.param))


def add(api, text, **fields):
    return api.add(text, infer=False, **fields)


def mains():
    return sorted(Person.objects.filter(alias_of=None).values_list("user_id", flat=True))


@pytest.mark.parametrize(("first", "second"), list(permutations([COMPOSED, DECOMPOSED, MIXED], 2)))
def test_memories_go_under_the_first_spelling_and_any_finds_them(api, first, second):
    add(api, "Likes tea", user_id=first)
    add(api, "Has a cat", user_id=second)

    assert ({memory.user_id for memory in stored()}, mains()) == ({first}, [first])
    assert api.listed({"user_id": second}) == ["Has a cat", "Likes tea"]
    assert api.found("tea", {"user_id": second}, top_k=1) == ["Likes tea"]


@pytest.mark.parametrize("owner", ["agent_id", "run_id"])
def test_an_agent_or_run_in_a_mixed_spelling_is_found_by_any(api, backend, owner):
    add(api, "Likes tea", **{owner: MIXED})
    add(api, "Likes tea", **{owner: COMPOSED})
    for spelling in (COMPOSED, DECOMPOSED, MIXED):
        assert api.listed({owner: spelling}) == ["Likes tea"]


def test_the_persons_page_counts_an_agent_and_a_run_once(api, support):
    for spelling, text in ((COMPOSED, "Likes tea"), (DECOMPOSED, "Has a cat")):
        add(api, text, user_id="alice", agent_id=spelling, run_id=spelling)
    dossier = support.get(url("person", Person.objects.get().digest)).context["dossier"]
    assert [group.count for group in (*dossier.agents, *dossier.runs)] == [2, 2]


def test_letter_case_and_compatibility_forms_are_other_people(api):
    user_ids = ["fi\u00e9", "Fi\u00e9", "\ufb01\u00e9", "fie"]
    for user_id in user_ids:
        add(api, f"Is {user_id}", user_id=user_id)
    assert mains() == sorted(user_ids)
    assert api.listed({"user_id": "fie\u0301"}) == ["Is fi\u00e9"]


@pytest.mark.parametrize(("written", "asked"), PAIRS)
def test_filters_match_either_spelling(api, backend, written, asked):
    add(api, f"From {written}", agent_id=written, run_id=written, metadata={"town": written, "category": written})
    add(api, "Other", agent_id="bot", run_id="r1")
    anyones = {"agent_id": "*"}

    for condition in ({"agent_id": asked}, {"run_id": asked}, {"metadata": {"town": asked}}, {"categories": asked}):
        assert api.listed({"AND": [anyones, condition]}) == [f"From {written}"]
        assert api.listed({"AND": [anyones, {"NOT": [condition]}]}) == ["Other"]


@pytest.mark.parametrize(("first", "second"), PAIRS)
def test_the_same_text_in_another_spelling_is_a_repeat(api, backend, first, second):
    for name in (first, second):
        add(api, f"Comes from {name}", user_id=name, agent_id=name)
    assert texts() == [f"Comes from {first}"]


@pytest.mark.parametrize("owner", ["user_id", "agent_id", "run_id"])
def test_a_retracted_fact_is_held_under_the_other_spelling(api, owner):
    add(api, "Lives in Austin", **{owner: DECOMPOSED})
    correct(stored()[0], memory="Lives in Denver")
    api.post("/v3/memories/add/", {"messages": "Lives in Austin", "infer": False, owner: COMPOSED})
    assert texts() == ["Lives in Denver"]


def test_an_agent_is_one_entity_and_one_profile(api, app):
    for name in (DECOMPOSED, COMPOSED):
        add(api, f"Has {len(name)} letters", agent_id=name)
        Caller(app, agent=name)
    entities = api.get("/v1/entities/")["results"]
    assert [entity["name"] for entity in entities if entity["type"] == "agent"] == [DECOMPOSED]
    assert Agent.objects.filter(name__startswith="Vi").count() == 1


@pytest.mark.parametrize(("first", "second"), PAIRS)
def test_a_record_is_replaced_under_either_spelling_of_its_namespace(api, backend, first, second):
    for name, text in ((first, "Aisle"), (second, "Window")):
        api.post("/agent/v1/remember", {"id": "seat", "text": text, "user_id": name, "namespace": name})
    assert [(record.namespace, record.text) for record in stored()] == [(first, "Window")]


def test_an_import_keeps_each_spelling_as_one_person(app, run, tmp_path, support):
    rows = [{"memory": f"Fact {number}", "user_id": name} for number, name in enumerate([MIXED, DECOMPOSED, COMPOSED])]
    (path := tmp_path / "rows.json").write_text(json.dumps(rows))
    run("import", app.path, path)

    assert ([memory.user_id for memory in stored()], mains()) == ([MIXED, DECOMPOSED, COMPOSED], [MIXED])
    assert len(run("export", app.path, "--user", COMPOSED).splitlines()) == 3
    page = support.get(url("memories"), {"q": DECOMPOSED}).text
    assert all(row["memory"] in page for row in rows)


def test_spellings_are_not_shown_as_aliases_and_follow_their_id(api, support):
    add(api, "Likes tea", user_id=DECOMPOSED)
    assert api.put(f"/agent/v1/people/{COMPOSED}", {"aliases": [MIXED]})["aliases"] == []
    assert api.put("/agent/v1/people/alice", {"aliases": [COMPOSED, MIXED]})["aliases"] == [DECOMPOSED]
    assert api.listed({"user_id": "alice"}) == ["Likes tea"]
    alice, alias = Person.objects.get(user_id="alice"), Person.objects.get(user_id=DECOMPOSED)
    assert COMPOSED not in support.get(url("person", alice.digest)).text

    aliases.unlink_alias(COMMAND, alice.digest, alias.digest)

    assert mains() == [DECOMPOSED, "alice"]
    assert (api.listed({"user_id": "alice"}), api.listed({"user_id": COMPOSED})) == ([], ["Likes tea"])


def test_every_spelling_goes_with_the_last_memory(api):
    add(api, "Likes tea", user_id=DECOMPOSED)
    [memory] = stored()
    trash.delete_memory(COMMAND, memory.handle)
    trash.purge_memory(COMMAND, memory.handle)
    assert not Person.objects.exists()


@pytest.mark.parametrize("held", [COMPOSED, DECOMPOSED, MIXED])
def test_a_hold_covers_every_spelling(api, app, run, held):
    run("hold", "add", app.path, "--user", held, "--reference", "CASE-1", "--allow-unknown")
    add(api, "Likes tea", user_id=DECOMPOSED)
    with pytest.raises(CommandError, match="legal hold"):
        run("erase", app.path, "--user", COMPOSED, "--yes")


def test_an_erasure_removes_and_stops_every_spelling(transactional_db, api, app, run):
    app.trace_days = 7
    app.save()
    add(api, "Likes tea", user_id=DECOMPOSED)
    api.found("Any pets?", {"user_id": MIXED})
    storage.flush()
    activity.flush()
    assert Trace.objects.exists()

    run("erase", app.path, "--user", COMPOSED, "--stop-remembering", "--yes")

    assert (texts(), Person.objects.count(), Trace.objects.count()) == ([], 0, 0)
    for user_id in (COMPOSED, DECOMPOSED, MIXED):
        refusal = api.post("/v3/memories/add/", {"messages": "Likes jazz", "user_id": user_id}, status=409)
        assert refusal["code"] == "not_remembered"


@pytest.mark.parametrize(("written", "asked"), PAIRS)
def test_what_went_straight_to_mem0_is_found_exported_and_erased(
    transactional_db, api, app, mem0, connect, run, written, asked
):
    connect(app.project, mem0)
    mem0.seed("Likes tea", user_id=written, app_id="web")
    mem0.seed("Someone else's", user_id="Viet", app_id="web")

    assert api.listed({"user_id": asked}) == api.found("tea", {"user_id": asked}) == ["Likes tea"]
    assert "Likes tea" in run("export", app.path, "--user", asked)
    run("erase", app.path, "--user", asked)  # A preview, which lists them.
    request = desk.exported(app, asked)
    with exports.open_file(COMMAND, request.pk, "json") as file:
        assert b"Likes tea" in file.read()

    run("erase", app.path, "--user", asked, "--yes")

    assert (mem0.texts(), Person.objects.filter(user_id__in=[written, asked]).count()) == (["Someone else's"], 0)
