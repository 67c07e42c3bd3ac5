import json

import pytest

from memadmin.core.access import COMMAND
from memadmin.memories.write import trash
from tests.memories.helpers import correct, stored
from tests.memories.transfer.test_commands import FULL, RECORD, TEA

JAM = {"memory": " Likes jam ", "user_id": "bob", "id": "7b0e3c1a-52c4-4f0e-9d55-0a3f5e1c2b77"}


@pytest.fixture
def bring(run, app, tmp_path):
    def bring(*rows):
        (path := tmp_path / "memories.json").write_text(json.dumps(rows))
        return run("import", app.path, path, "--skip-bad").strip()

    return bring


def test_importing_twice_adds_nothing_although_mem0_makes_its_own_ids(bring, connect, project, mem0):
    connect(project, mem0)
    assert bring(TEA, TEA, JAM, FULL, RECORD) == "Imported: 4. Already there: 1."
    assert bring(TEA, JAM, FULL, RECORD) == "Imported: 0. Already there: 4."
    assert len(stored()) == 4


def test_a_projects_own_export_is_already_there(bring, run, connect, project, mem0):
    connect(project, mem0)
    bring(TEA, JAM, RECORD)
    assert bring(*map(json.loads, run("export", project.path).splitlines())) == "Imported: 0. Already there: 3."


def test_importing_again_undoes_no_correction_and_no_delete(bring, connect, project, mem0):
    connect(project, mem0)
    bring(TEA, JAM)
    first, second = stored()
    correct(first, memory="Likes coffee")
    trash.delete_memory(COMMAND, second.handle)
    assert bring(TEA, JAM) == "Imported: 0. Id taken by a different memory: 1. Left in the trash: 1."


def test_text_that_platform_keeps_only_once_is_not_counted_as_imported(bring, connect, project, platform):
    connect(project, platform)
    assert bring(TEA, TEA | {"tags": ["again"]}) == "Imported: 1. Same text already at Mem0: 1."


def test_what_mem0_cannot_hold_is_a_bad_row(bring, run, connect, project, mem0):
    connect(project, mem0)
    assert bring(RECORD | {"run_id": "r1"}, TEA) == "Imported: 1. Bad: 1."
    assert "Item 1: At Mem0, a record cannot" in run.stderr
