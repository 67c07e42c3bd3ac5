"""A memory that another has superseded or merged stays so, wherever it goes."""

import json
import re

import pytest

from memadmin.backends.filters import EVERYTHING, Field, equals
from memadmin.backends.serialization import load_row, to_row
from memadmin.core.access import COMMAND
from memadmin.memories import agent_memories
from memadmin.memories.read import explanations
from memadmin.memories.stores import Stores
from memadmin.memories.traces.queries import Question
from memadmin.memories.transfer import exports
from memadmin.memories.write import trash
from tests.api.caller import Caller
from tests.factories import MemoryFactory, TenantFactory
from tests.memories.helpers import correct
from tests.pages import url
from tests.privacy.requests.steps import exported

ALICE = equals(Field.USER_ID, "alice")
LYON, TURIN, ROME, ITALY = "Lives in Lyon", "Lives in Turin", "Lives in Rome, Italy", "Lives in Italy"
LINKS = {ROME: (None, None), TURIN: ("superseded", ROME), LYON: ("superseded", TURIN), ITALY: ("merged", ROME)}
BACKENDS = [None, "platform", "mem0_server"]


def seed(platform):
    """Store the memories as Mem0 Platform leaves them once it has replaced some."""
    ids = {}
    for text, (state, replacement) in LINKS.items():
        ids[text] = platform.seed(text, app_id="web", lifecycle_state=state, replaced_by=ids.get(replacement))["id"]


def read(project):
    return {m.text: m for part in Stores(access_to(project)).backends[0].walk(EVERYTHING) for m in part}


def access_to(project):
    return COMMAND.within(project.parts)


def exported_links(project):
    rows = list(exports.export_rows(access_to(project)))
    texts = {row["id"]: row["memory"] for row in rows} | {None: None}
    return {row["memory"]: (row["lifecycle_state"], texts[row["replaced_by"]]) for row in rows}


@pytest.fixture
def bring(run, tmp_path):
    def bring(tenant, text, name="memories.jsonl"):
        (tmp_path / name).write_text(text)
        return run("import", tenant.path, tmp_path / name, "--skip-bad").strip()

    return bring


@pytest.fixture(params=["replaced by platform", *BACKENDS])
def memories(request, app, project, connect, bring):
    """The memories by text: replaced by Mem0 Platform itself, or imported into each backend."""
    if request.param == "replaced by platform":
        connect(project, platform := request.getfixturevalue("platform"))
        seed(platform)
        return read(project)
    if request.param:
        connect(project, request.getfixturevalue(request.param))
    rows = [
        {"id": text, "memory": text, "user_id": "alice", "lifecycle_state": state or "active", "replaced_by": link}
        for text, (state, link) in LINKS.items()
    ]
    assert bring(app, "\n".join(map(json.dumps, rows))) == "Imported: 4."
    return read(project)


def test_agents_get_what_mem0s_two_flags_ask_for(memories, project):
    for flags, expected in [
        ({}, {ROME, TURIN, LYON}),
        ({"latest_only": True}, {ROME}),
        ({"include_merged": True}, set(LINKS)),
        ({"latest_only": True, "include_merged": True}, {ROME}),
    ]:
        listing = agent_memories.list_memories(access_to(project), ALICE, limit=9, **flags)
        hits = agent_memories.rank_memories(access_to(project), Question("Lives", ALICE, 9, **flags)).hits
        assert {memory.text for memory in listing.memories} == {hit.memory.text for hit in hits} == expected
        assert listing.total.value == len(expected)


def test_a_prompt_gets_only_the_current_memory(memories, app):
    answer = Caller(app).post("/agent/v1/context", {"content": {"text": "Where do I live?"}, "user_id": "alice"})
    assert [text for text in LINKS if text in json.dumps(answer)] == [ROME]


def test_counts_and_exports_have_them_all_with_their_links(memories, project):
    assert Stores(access_to(project)).count(EVERYTHING).value == 4
    assert exported_links(project) == LINKS


@pytest.mark.parametrize("query", [{}, {"q": "lives"}])
def test_the_list_marks_them(memories, support, query):
    page = support.get(url("memories", **query)).text
    assert sorted(re.findall(r'badge warning">(\w+)<', page)) == ["Merged", "Superseded", "Superseded"]


@pytest.mark.parametrize("memories", ["replaced by platform"], indirect=True)
def test_the_pane_leads_to_the_replacement_wherever_it_is(memories, support):
    def pane():
        return support.get(url("memories", open=memories[LYON].handle)).text

    assert f'open={memories[TURIN].handle}">Open its replacement' in pane()
    trash.delete_memory(COMMAND, memories[TURIN].handle)
    assert "Its replacement is in the trash" in pane()
    restored = trash.restore_memory(COMMAND, memories[TURIN].handle)
    assert f'open={restored.handle}">Open its replacement' in pane()
    trash.delete_memory(COMMAND, restored.handle)
    trash.purge_memory(COMMAND, restored.handle)
    assert "Its replacement is no longer here" in pane()


def test_neither_undo_nor_an_edit_makes_one_current(memories, project):
    for text in (TURIN, ITALY):
        trash.delete_memory(COMMAND, memories[text].handle)
        trash.restore_memory(COMMAND, memories[text].handle)
    correct(memories[LYON], metadata={"checked": True})
    assert exported_links(project) == LINKS


def test_the_chain_that_a_memory_replaced_keeps_to_its_person(memories, app, project):
    MemoryFactory(tenant=app, user_id="bob", memory="Is not hers", replaced_by=memories[ROME].id)
    assert {memory.text for memory in agent_memories.find_replaced(access_to(project), memories[ROME])} == {
        TURIN,
        LYON,
        ITALY,
    }
    assert [memory.text for memory in agent_memories.find_replaced(access_to(project), memories[TURIN])] == [LYON]


def test_a_search_that_leaves_one_out_is_explained(memories, project):
    asked = Question("Lives in Italy", ALICE, 9)
    found = explanations.explain_search(access_to(project), asked, memories[ITALY], trashed=False)
    assert (found.cause, found.suggestion.include_merged) == ("outdated", True)


def test_an_access_export_says_which_are_outdated(memories, app, sign_in):
    sign_in().get(url("memories"))  # This is how memadmin comes to know a person who was written straight to Mem0.
    request = exported(app)
    document, page = (sign_in().get(url("access_export", request.pk, kind)).getvalue() for kind in ("json", "html"))
    rows = {row["memory"]: row for row in json.loads(document)["memories"]}
    assert {text: row["lifecycle_state"] for text, row in rows.items()} == {text: LINKS[text][0] for text in LINKS}
    assert rows[LYON]["replaced_by"] == rows[TURIN]["id"]
    assert page.count(b"Superseded by a newer memory") == 2


@pytest.mark.django_db(transaction=True)
def test_an_erasure_reaches_them(memories, project, run):
    run("erase", "acme/bot/web", "--user", "alice", "--yes")
    assert read(project) == {}


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_copy_and_a_copy_of_it_keep_the_links(request, run, project, connect, backend):
    source, middle, last = project, TenantFactory(path="acme/middle"), TenantFactory(path="acme/last")
    with type(request.getfixturevalue("platform"))() as first:
        connect(source, first)
        seed(first)
        if backend:
            connect(middle, request.getfixturevalue(backend))
        assert "The same on both sides: 4" in run("copy", source.path, middle.path)
    run("copy", middle.path, last.path)
    assert exported_links(middle) == exported_links(last) == LINKS


@pytest.mark.parametrize("kind", ["jsonl", "csv"])
def test_an_export_comes_back_as_it_was(run, bring, project, platform, connect, kind):
    connect(project, platform)
    seed(platform)
    target = TenantFactory(path="acme/new")
    bring(target, run("export", project.path, "--format", kind), f"memories.{kind}")
    assert exported_links(target) == LINKS


def test_a_link_alone_marks_an_imported_row_and_a_deleted_row_or_outdated_record_is_bad(bring, project):
    rows = [
        {"memory": LYON, "user_id": "alice", "replaced_by": "m2"},
        {"memory": TURIN, "user_id": "alice", "lifecycle_state": "deleted"},
        {"memory": ROME, "namespace": "notes", "lifecycle_state": "merged"},
    ]
    assert bring(project, "\n".join(map(json.dumps, rows))) == "Imported: 1. Bad: 2."
    assert read(project)[LYON].lifecycle_state == "superseded"


def test_a_snapshot_from_before_these_fields_is_current_and_has_the_same_fingerprint(app):
    memory = MemoryFactory(tenant=app)
    row = {name: value for name, value in to_row(memory).items() if name not in ("lifecycle_state", "replaced_by")}
    loaded = load_row(memory.project_id, row)
    assert (loaded.is_current, loaded.fingerprint) == (True, memory.fingerprint)


def test_a_superseded_fact_that_is_said_again_is_current_or_the_answer_says_not(memories, app, project):
    body = {"messages": LYON, "user_id": "alice", "infer": False}
    answer = Caller(app).send("POST", "/v3/memories/add/", body)
    current = agent_memories.list_memories(access_to(project), ALICE, limit=9, latest_only=True).memories
    assert LYON in [memory.text for memory in current] or "superseded" in answer.text
