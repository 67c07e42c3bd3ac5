import io
import json
from datetime import UTC, datetime
from zipfile import ZipFile

import openpyxl
import pytest
from django.core.management import CommandError

from memadmin.backends.rows import from_row, to_row
from memadmin.core.errors import Invalid, TooLarge
from memadmin.memories.transfer import langgraph, records, workbooks
from memadmin.memories.transfer.sources import Source
from tests.memories.helpers import stored
from tests.memories.transfer.test_jsonl import PROJECT
from tests.memories.transfer.test_sheets import memories

ROWS = [{"memory": "Likes tea", "user_id": "alice"}, {"memory": "Likes jam", "user_id": "bob"}]


def source(data):
    return Source("", lambda: io.BytesIO(data))


def workbook(*sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("beside", [{"version": 2}, {"namespace": "all"}, {"id": "x", "metadata": {"a": 1}}])
def test_fields_beside_the_list_do_not_make_it_one_memory(beside, indent):
    for document in (beside | {"memories": ROWS}, {"memories": ROWS} | beside, [beside | {"memories": ROWS}]):
        found = memories(json.dumps(document, indent=indent))
        assert [{"memory": memory.text, "user_id": memory.subject} for memory in found] == ROWS


@pytest.mark.parametrize("row", [{"namespace": "n", "note": "Likes tea"}, {"namespace": "n", "content": {}}])
def test_a_record_with_no_text_and_no_content_is_refused(row):
    with pytest.raises(Invalid, match="needs one of them"):
        records.parse(PROJECT, row)


def test_our_own_export_of_an_empty_record_comes_back():
    row = to_row(from_row(1, {"namespace": "n"}))
    assert records.parse(PROJECT, row).memory.id == row["id"]


@pytest.mark.parametrize("mark", [{"state": "deleted"}, {"State": "Archived"}, {"is_deleted": True}])
def test_a_withdrawn_row_does_not_come_in_live(mark):
    with pytest.raises(Invalid, match="marked as"):
        records.parse(PROJECT, ROWS[0] | mark)
    assert records.parse(PROJECT, ROWS[0] | {"state": "Texas"}).memory.metadata == {"state": "Texas"}


def test_openmemorys_backup_gives_the_live_memories_under_their_user(run, app, tmp_path):
    tea = {"id": "m1", "user_id": "u1", "app_id": "a1", "content": "Likes tea", "metadata": {}, "state": "active"}
    tea |= {"deleted_at": None, "category_ids": ["c1"]}
    backup = {
        "user": {"id": "u1", "user_id": "alice"},
        "apps": [{"id": "a1", "name": "cursor"}],
        "categories": [{"id": "c1", "name": "food"}],
        "memories": [tea, tea | {"id": "m2", "state": "deleted"}],
        "status_history": [{"memory_id": "m2"}],
    }
    with ZipFile(path := tmp_path / "backup.zip", "w") as archive:
        archive.writestr("memories.json", json.dumps(backup, indent=2))
    assert run("import", app.path, path, "--skip-bad") == "Imported: 1. Bad: 1.\n"
    [memory] = stored()
    assert (memory.text, memory.subject, memory.categories) == ("Likes tea", "alice", ("food",))
    assert memory.metadata == {"app": "cursor"}


@pytest.mark.parametrize(
    "text",
    [
        json.dumps([{"namespace": ["facts", "a"], "key": "k", "value": {"text": "Tea", "user_id": "a"}, "score": 1}]),
        "namespace,key,value\n\"('facts', 'a')\",k,\"{'text': 'Tea', 'user_id': 'a'}\"",
        "Namespace,Key,Value,User ID\nfacts.a,k,Tea,a",
    ],
)
def test_a_langgraph_item_is_a_record_with_its_text_and_person(text):
    [memory] = memories(text)
    assert (memory.namespace, memory.id, memory.text, memory.subject) == ("facts.a", "k", "Tea", "a")
    assert (memory.metadata, memory.has_content) == ({}, True)


@pytest.mark.parametrize("patterns", [[], ["facts"], ["facts.{user_id}.*"], ["docs.*"]])
@pytest.mark.parametrize("user_id", ["", " "])
def test_a_langgraph_item_of_an_unknown_owner_is_refused(patterns, user_id):
    file = source(f"namespace,key,value,user_id\nfacts.alice,k,Tea,{user_id}".encode())
    file.namespaces = patterns
    [(_, problem)] = file.rows()
    assert (str(problem), file.notes) == (langgraph.UNOWNED, [langgraph.ADVICE])


@pytest.mark.parametrize("pattern", ["a..b", "a.{user}", "u_{user_id}", "{user_id}.{user_id}", "a*"])
def test_a_garbled_namespace_pattern_is_refused(pattern):
    with pytest.raises(Invalid, match="between full stops"):
        langgraph.clean_patterns([pattern])


def test_erasure_reaches_the_langgraph_items_of_a_persons_namespace(transactional_db, app, run, tmp_path):
    namespaces = [["facts", "a@example.com"], ["a@example.com", "likes", "food"], ["facts", "bob"], ["docs", "faq"]]
    items = [{"namespace": namespace, "key": "k", "value": {"text": "Tea"}} for namespace in namespaces]
    (path := tmp_path / "store.json").write_text(json.dumps(items))
    with pytest.raises(CommandError, match="Bad rows: 4 of 4"):
        run("import", app.path, path)
    assert "--namespace" in run.stderr

    patterns = ["*.*", "facts.{user_id}", "{user_id}.likes.*"]
    assert run("import", app.path, path, *(f"--namespace={pattern}" for pattern in patterns)) == "Imported: 4.\n"
    run("erase", app.path, "--user", "a@example.com", "--yes")

    assert [(record.namespace, record.subject) for record in stored()] == [("facts.bob", "bob"), ("docs.faq", None)]


def test_a_workbook_gives_its_rows_and_names_the_cells_that_excel_spoilt():
    header = ["Memory", "User ID", "Created at", "Immutable"]
    rows = [["Title"], header, ["Tea", 42, datetime(2025, 2, 1), True], [], ["#N/A", "a"], ["Jam", 1.2e18]]  # noqa: DTZ001
    found = dict(source(workbook(rows)).rows())
    memory = records.parse(PROJECT, found.pop(3)).memory
    assert (memory.text, memory.user_id, memory.immutable) == ("Tea", "42", True)
    assert memory.created_at == datetime(2025, 2, 1, tzinfo=UTC)
    assert {number: type(problem) for number, problem in found.items()} == {5: Invalid, 6: Invalid}


def test_a_workbook_that_cannot_be_read_whole_is_refused(monkeypatch):
    table = [["memory", "user_id"], ["Tea", "a"]]
    for data, cause in ((workbook(table, table), "2 sheets"), (workbook(table)[:-99], "damaged")):
        with pytest.raises(Invalid, match=cause):
            list(source(data).rows())
    monkeypatch.setattr(workbooks, "SHEET_BYTES", 10)
    with pytest.raises(TooLarge):
        list(source(workbook(table)).rows())
