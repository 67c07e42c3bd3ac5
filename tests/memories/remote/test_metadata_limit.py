"""Mem0 Platform refuses long metadata, and memadmin says that this is why."""

import io
import json

import pytest
from django.core.management import CommandError, call_command

from memadmin.core.errors import Invalid
from tests.api.caller import Caller
from tests.factories import MemoryFactory, TenantFactory
from tests.memories.helpers import correct

LONG = {"note": "x" * 2_000}
CAUSE = "about 2,000 characters"


@pytest.fixture
def platform(platform, project, connect):
    connect(project, platform)
    return platform


@pytest.mark.parametrize("infer", [True, False])
def test_an_agents_add_names_the_limit(platform, app, infer):
    body = {"messages": "Likes tea", "user_id": "alice", "metadata": LONG, "infer": infer}
    assert CAUSE in Caller(app).post("/v3/memories/add/", body, 400)["detail"]


def test_a_records_content_counts(platform, app):
    with pytest.raises(Invalid, match=CAUSE):
        MemoryFactory(tenant=app, namespace="notes", content=LONG)
    assert platform.texts() == []


def test_an_edit_names_the_limit(platform, app):
    with pytest.raises(Invalid, match=CAUSE):
        correct(MemoryFactory(tenant=app), metadata=LONG)


def test_a_copy_names_the_limit_and_goes_on(platform, project):
    source = TenantFactory(path="acme/old")
    MemoryFactory(tenant=source, memory="Is long", metadata=LONG)
    MemoryFactory(tenant=source, memory="Is short")
    with pytest.raises(CommandError, match="not whole"):
        call_command("copy", source.path, project.path, stdout=(report := io.StringIO()))
    assert CAUSE in report.getvalue()
    assert platform.texts() == ["Is short"]


def test_an_import_names_the_limit_and_goes_on(platform, app, run, tmp_path):
    rows = [{"memory": "Is long", "user_id": "alice", "metadata": LONG}, {"memory": "Is short", "user_id": "alice"}]
    (path := tmp_path / "memories.json").write_text(json.dumps(rows))
    said = run("import", app.path, path, "--skip-bad")
    assert CAUSE in said + run.stderr
    assert platform.texts() == ["Is short"]


def test_mem0_decides_what_is_too_long(platform, app):
    platform.metadata_cap = 10_000
    assert MemoryFactory(tenant=app, metadata=LONG).metadata == LONG


def test_another_refusal_is_not_blamed_on_the_metadata(platform, app):
    platform.fail(400, path=platform.ADDING)
    with pytest.raises(Invalid, match=r"refused this \(400\)"):
        MemoryFactory(tenant=app, metadata={"note": "short"})
