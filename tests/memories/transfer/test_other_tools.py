import io
import json
from datetime import UTC, datetime
from zipfile import ZipFile

import openpyxl
import pytest
from django.core.management import CommandError

from memadmin.backends.serialization import from_row, to_row
from memadmin.core.errors import Invalid, TooLarge
from memadmin.memories.transfer import langgraph, row_fields, xlsx
from memadmin.memories.transfer.formats import ImportFile
from tests.memories.helpers import stored
from tests.memories.transfer.test_csv_files import memories
from tests.memories.transfer.test_jsonl import PROJECT

ROWS = [{"memory": "Likes tea", "user_id": "alice"}, {"memory": "Likes jam", "user_id": "bob"}]


def source(data):
    return ImportFile("", lambda: io.BytesIO(data))


def workbook(*sheets, edit=None):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    if edit:
        edit(book.worksheets[-1])
    book.save(file)
    return file.getvalue()


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("beside", [{"version": 2}, {"namespace": "all"}, {"id": "x", "metadata": {"a": 1}}])
def test_fields_beside_the_list_do_not_make_it_one_memory(beside, indent):
    for document in (beside | {"memories": ROWS}, {"memories": ROWS} | beside, [beside | {"memories": ROWS}]):
        found = memories(json.dumps(document, indent=indent))
        assert [{"memory": memory.text, "user_id": memory.subject} for memory in found] == ROWS


@pytest.mark.parametrize(
    "row",
    [{"namespace": "n", "note": "Likes tea"}, {"namespace": "n", "content": {}}, {"namespace": "n", "content": " "}],
)
def test_a_record_with_no_text_and_no_content_is_refused(row):
    with pytest.raises(Invalid, match="needs one of them"):
        row_fields.parse_row(PROJECT, row)


def test_our_own_export_of_an_empty_record_comes_back():
    row = to_row(from_row(1, {"namespace": "n"}))
    assert row_fields.parse_row(PROJECT, row).memory.id == row["id"]


@pytest.mark.parametrize(
    "mark",
    [
        {"state": "deleted"},
        {"State": "Archived"},
        {"is_deleted": True},
        {"deleted": "t"},
        {"archived": 1},
        {"deletedAt": "2025-03-31"},
        {"event": "DELETE"},
    ],
)
def test_a_withdrawn_row_does_not_come_in_live(mark):
    with pytest.raises(Invalid, match="marked as"):
        row_fields.parse_row(PROJECT, ROWS[0] | mark)
    assert row_fields.parse_row(PROJECT, ROWS[0] | {"state": "Texas"}).memory.metadata == {"state": "Texas"}
    assert row_fields.parse_row(PROJECT, ROWS[0] | {"deleted_at": "NULL", "archived": False}).memory.text == "Likes tea"


@pytest.mark.parametrize("folder", ["", "backup/"])
def test_openmemorys_backup_gives_the_live_memories_under_their_user(run, app, tmp_path, folder):
    tea = {"id": "m1", "user_id": "u1", "app_id": "a1", "content": "Likes tea", "metadata": {}, "state": "active"}
    tea |= {"deleted_at": "2025-01-01T00:00:00+00:00", "category_ids": ["c1"]}
    backup = {
        "user": {"id": "u1", "user_id": "alice"},
        "apps": [{"id": "a1", "name": "cursor"}],
        "categories": [{"id": "c1", "name": "food"}],
        "memories": [tea, tea | {"id": "m2", "state": "deleted"}],
        "status_history": [{"memory_id": "m2"}],
    }
    with ZipFile(path := tmp_path / "backup.zip", "w") as archive:
        archive.writestr(f"{folder}memories.json", json.dumps(backup, indent=2))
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
    [(_, problem)] = file.read_rows()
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
    found = dict(source(workbook(rows)).read_rows())
    memory = row_fields.parse_row(PROJECT, found.pop(3)).memory
    assert (memory.text, memory.user_id, memory.immutable) == ("Tea", "42", True)
    assert memory.created_at == datetime(2025, 2, 1, tzinfo=UTC)
    assert {number: type(problem) for number, problem in found.items()} == {5: Invalid, 6: Invalid}


def test_a_workbook_that_cannot_be_read_whole_is_refused(monkeypatch):
    table = [["memory", "user_id"], ["Tea", "a"]]
    for data, cause in ((workbook(table, table), "2 sheets"), (workbook(table)[:-99], "damaged")):
        with pytest.raises(Invalid, match=cause):
            list(source(data).read_rows())
    monkeypatch.setattr(xlsx, "SHEET_BYTES", 10)
    with pytest.raises(TooLarge):
        list(source(workbook(table)).read_rows())


@pytest.mark.parametrize("indent", [None, 2])
def test_a_person_beside_the_list_owns_the_memories_that_name_none(indent):
    page = {"userId": "carol", "memories": [{"memory": "Likes figs", "agent_id": "bot"}, ROWS[1]]}
    for document in (page, [page]):
        assert [memory.subject for memory in memories(json.dumps(document, indent=indent))] == ["carol", "bob"]
    with pytest.raises(Invalid, match="`user_id` comes after the list"):
        memories(json.dumps(dict(reversed(page.items())), indent=indent))
    assert len(memories(json.dumps({"memories": ROWS, "user_id": "carol"}, indent=indent))) == 2


@pytest.mark.parametrize("inside", [ROWS, {"tea": ROWS[0]}])
def test_a_row_that_holds_other_peoples_memories_is_refused(inside):
    with pytest.raises(Invalid, match="contains other memories"):
        memories(json.dumps({"namespace": "all", "text": "March backup", "memories": inside}))
    assert memories(json.dumps(ROWS[0] | {"raw": ROWS[0]}))[0].metadata == {"raw": ROWS[0]}


def test_what_langgraphs_client_finds_is_read():
    item = {"namespace": ["facts"], "key": "k", "value": {"text": "Tea", "user_id": "a"}, "score": None}
    assert [(memory.text, memory.subject) for memory in memories(json.dumps({"items": [item]}))] == [("Tea", "a")]


def test_a_year_of_two_digits_is_not_put_far_in_the_future():
    found = memories("memory,user_id,created_at\nTea,a,01/02/99\nJam,a,01/02/25", "dmy")
    assert [memory.created_at.year for memory in found] == [1999, 2025]


def test_a_workbook_gives_the_ids_that_it_shows():
    def edit(sheet):
        sheet.merge_cells("B2:B4")
        sheet["B2"].number_format = "00000"

    rows = [["memory", "user_id"], ["Tea", 42], ["Jam"], [], ["Figs", 7], ["Nuts", '=LOWER("Al")']]
    found = dict(source(workbook(rows, edit=edit)).read_rows())
    assert "no saved value" in str(found.pop(6))
    assert {number: row["user_id"] for number, row in found.items()} == {2: "00042", 3: "00042", 5: "7"}


def rewrite(data, name, old, new):
    file = io.BytesIO()
    with ZipFile(io.BytesIO(data)) as archive, ZipFile(file, "w") as copy:
        for member in archive.namelist():
            text = archive.read(member).decode()
            assert member != name or old in text
            copy.writestr(member, text.replace(old, new, 1) if member == name else text)
    return file.getvalue()


@pytest.mark.parametrize(("saved", "user_id"), [('t="str"><f>A1</f><v>al</v>', "al"), ('t="str"><f>A1</f><v/>', None)])
def test_a_formula_gives_its_saved_value(saved, user_id):
    data = workbook([["memory", "user_id"], ["Tea", 7]])
    data = rewrite(data, "xl/worksheets/sheet2.xml", 't="n"><v>7</v>', saved)
    assert list(source(data).read_rows()) == [(2, {"memory": "Tea", "user_id": user_id})]


@pytest.mark.parametrize(
    ("name", "tag", "filler"),
    [
        ("xl/worksheets/sheet2.xml", "</row>", "<c/>"),
        ("xl/worksheets/sheet2.xml", "</sheetData>", "<x/>"),
        ("xl/worksheets/sheet2.xml", "</sheetData>", '<row ht="12"/>'),
        ("xl/styles.xml", "</cellXfs>", "<xf/>"),
    ],
)
def test_markup_that_would_fill_memory_is_refused(monkeypatch, name, tag, filler):
    monkeypatch.setattr(xlsx, "LOADED_ELEMENTS", 1000)
    data = workbook([["memory", "user_id"], *[["Tea", "a"]] * 600])
    assert len(list(source(data).read_rows())) == 600
    with pytest.raises(TooLarge, match="markup"):
        list(source(rewrite(data, name, tag, filler * 1001 + tag)).read_rows())


def test_a_workbooks_row_has_the_limit_of_any_other():
    with pytest.raises(TooLarge, match="5 MiB"):
        list(source(workbook([["memory"], ["x" * 32_000] * 200])).read_rows())
