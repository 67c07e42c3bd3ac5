import json

import pytest

from tests.fakes import ALWAYS
from tests.pages import url
from tests.remote import handle


def changes(client, **query):
    entries = client.get(url("audit", kind="changes", **query)).context["entries"]
    return [(entry.event.action, entry.event.outcome) for entry in reversed(entries)]


@pytest.mark.parametrize("direct", [True, False])
def test_the_log_says_when_it_cannot_cover_direct_calls(sign_in, run, app, other_project, platform, connect, direct):
    connect(app.project, platform, direct=direct)
    assert ("cannot cover" in sign_in("auditor", app).get(url("audit")).text) is direct
    assert "cannot cover" not in sign_in("auditor", other_project).get(url("audit")).text
    assert "is whole" in run("audit", "verify", "acme")
    assert ("acme/bot also call Mem0 directly" in run.stderr) is direct
    assert all(json.loads(line)["hash"] for line in run("audit", "export", app.path).splitlines())
    assert ("cannot cover" in run.stderr) is direct


def test_a_memorys_events_are_found_by_any_id_that_it_has_had_with_mem0_down(sign_in, support, project, mem0, connect):
    connect(project, mem0)
    row, auditor = mem0.seed("Likes tea"), sign_in("auditor", project)
    for route in ("delete", "restore"):
        support.post(url(route, handle(project, row)))
    [restored] = mem0.rows.values()
    mem0.fail(500, times=ALWAYS)
    expected = [(f"memory.{verb}", outcome) for verb in ("deleted", "restored") for outcome in ("intended", "done")]
    for text in (row["id"], restored["id"], handle(project, row), handle(project, restored)):
        assert changes(auditor, memory=text) == expected
    assert "events may be missing" in auditor.get(url("audit", memory="a-records-id")).text


def test_a_failed_change_is_marked_and_can_be_filtered_for(sign_in, support, project, platform, connect):
    connect(project, platform)
    platform.fail(429, method="DELETE", times=ALWAYS)
    support.post(url("delete", handle(project, platform.seed("Likes tea"))))
    auditor = sign_in("auditor", project)
    assert changes(auditor, outcome="failed") == [("memory.deleted", "failed")]
    assert "Failed: backend_quota" in auditor.get(url("audit")).text
