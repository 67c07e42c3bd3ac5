import json

import pytest
from django.core.management import CommandError

from memadmin.core.access import COMMAND
from memadmin.core.errors import Forbidden
from memadmin.memories.transfer import exports, imports
from memadmin.memories.write import trash
from memadmin.trail.models import Event
from tests.factories import MemoryFactory
from tests.memories.helpers import add_many, as_role, correct, stored, texts

TEA = {"memory": "Zoë likes tea", "user_id": "alice"}
FULL = TEA | {
    **{"id": "m1", "agent_id": "bot", "run_id": "r1", "app_id": "web", "categories": ["food"], "immutable": True},
    **{"created_at": "2024-01-31T10:00:00.123456Z", "updated_at": "2024-02-29T11:00:00Z"},
    **{"metadata": {"a": [1, None, {"b": 2.5}]}, "expiration_date": "2024-03-31"},
}
RECORD = {
    **{"id": "m1", "namespace": "agent:bot", "class": "working", "kind": "Note", "content": [0], "tags": ["b", "a"]},
    **{"source": "/bot", "observed_at": 1700000000123, "expires_at": 1700000001000, "embedding": [0.1], "version": 2},
    "subject": "bob",
}


@pytest.fixture
def file(tmp_path):
    def file(*rows, encoding="utf-8"):
        lines = (row if isinstance(row, str) else json.dumps(row, ensure_ascii=False) for row in rows)
        (path := tmp_path / "memories.jsonl").write_text("\n".join(lines), encoding=encoding)
        return path

    return file


def test_every_field_id_and_time_survives_import_and_export(run, file, project, other_project):
    run("import", project.path, file(FULL, RECORD))
    exported = run("export", project.path)
    for given, line in zip([FULL, RECORD], exported.splitlines(), strict=True):
        assert {name: json.loads(line)[name] for name in given} == given
    run("import", other_project.path, file(exported))
    assert run("export", other_project.path) == exported


def test_importing_twice_adds_nothing(run, file, app):
    path = file(TEA, TEA | {"created_at": "2024-01-31"}, FULL, RECORD)
    assert run("import", app.path, path) == "Imported: 4.\n"
    assert run("import", app.path, path) == "Imported: 0. Already there: 4.\n"


def test_importing_again_undoes_no_correction_and_no_delete(run, file, app):
    path = file(TEA, TEA | {"user_id": "bob"})
    run("import", app.path, path)
    first, second = stored()
    correct(first, memory="Likes coffee")
    trash.delete_memory(COMMAND, second.handle)
    assert run("import", app.path, path) == "Imported: 0. Id taken by a different memory: 1. Left in the trash: 1.\n"
    assert (texts(), "Line 1: a different memory" in run.stderr) == (["Likes coffee"], True)


def test_bad_rows_are_named_by_line_and_nothing_is_stored_unless_they_are_skipped(run, file, project):
    path = file(TEA, "", "{oops", {"memory": "No owner"}, TEA | {"created_at": "01/02/2024"})
    with pytest.raises(CommandError, match="Bad rows: 3 of 4"):
        run("import", project.path, path)
    for start in ("Line 3: The line is not valid JSON", "Line 4: A memory needs an owner", "Line 5: `created_at` is"):
        assert start in run.stderr
    assert "Ready to import: 1." in run("import", project.path, path, "--dry-run", "--skip-bad")
    assert stored() == []
    assert run("import", project.path, path, "--skip-bad") == "Imported: 1. Bad: 3.\n"


def test_other_spellings_are_understood_and_unknown_fields_are_kept(run, file, app):
    run("import", app.path, file({"Text": "Likes tea", "userId": 42, "mood": "calm", "score": 1}, encoding="utf-8-sig"))
    [memory] = stored()
    assert (memory.text, memory.user_id, memory.metadata) == ("Likes tea", "42", {"mood": "calm"})
    assert "kept in metadata: mood" in run.stderr


@pytest.mark.parametrize(
    ("text", "encoding", "named"),
    [(TEA, "utf-16", "not UTF-8"), (TEA, "cp1252", "not UTF-8"), ("PK\x03\x04", "utf-8", "workbook")],
)
def test_a_file_of_another_kind_is_refused_with_the_fix(run, file, app, text, encoding, named):
    with pytest.raises(CommandError, match=named):
        run("import", app.path, file(text, encoding=encoding))


def test_an_empty_file_is_pointed_out(run, file, app):
    assert (run("import", app.path, file("")), run.stderr.splitlines()[0]) == (
        "Imported: 0.\n",
        "The file has no rows.",
    )


def test_an_org_or_a_missing_file_is_refused(run, file, app, tmp_path):
    with pytest.raises(CommandError, match="is an org"):
        run("import", "acme", file(TEA))
    with pytest.raises(CommandError, match="no file"):
        run("import", app.path, tmp_path / "missing.jsonl")


def test_an_export_follows_the_subject_and_leaves_out_the_trash(run, app):
    wanted = [MemoryFactory(tenant=app), MemoryFactory(tenant=app, user_id=None, run_id="r1", subject="alice")]
    MemoryFactory(tenant=app, user_id="bob")
    trash.delete_memory(COMMAND, MemoryFactory(tenant=app).handle)
    lines = run("export", "acme", "--user", "alice").splitlines()
    assert [json.loads(line)["id"] for line in lines] == [memory.id for memory in wanted]
    for nobody in ("", "*"):
        with pytest.raises(CommandError, match="--user"):
            run("export", "acme", "--user", nobody)


def test_an_export_that_is_cut_short_is_on_record(app):
    add_many(app, 2)
    next(exports.export_rows(COMMAND))
    assert len(Event.objects.get(action="memory.exported").memories) == 2


def test_support_may_neither_import_nor_export(app):
    access = as_role("support", app)
    with pytest.raises(Forbidden):
        next(exports.export_rows(access))
    with pytest.raises(Forbidden):
        imports.store_rows(access, app, [])
