"""Acts on many memories that Mem0 stops part-way."""

import json

import pytest
from django.core.management import CommandError

from memadmin.memories.models import Batch
from tests.factories import MemoryFactory
from tests.fakes import ALWAYS
from tests.insights import test_undo
from tests.memories.views.test_bulk import confirm, draft
from tests.pages import add_many, find, url
from tests.privacy.retention.test_rules import aged, apply
from tests.remote import let_the_worker_look, lose_answer


def test_a_bulk_tag_counts_what_it_changed_and_undo_covers_what_landed_late(support, app, mem0):
    add_many(app, 5)
    lose_answer(mem0, "PUT", after=2)
    address = confirm(support, draft(support, "tag"), tag="vip").wsgi_request.get_full_path()
    page = support.get(address).text
    assert ("stopped after changing 2 of 5" in page, "1 change is pending" in page) == (True, True)
    mem0.mend()
    undo = url("undo_batch", Batch.objects.get().pk)
    assert support.post(undo).status_code == 409
    let_the_worker_look()
    assert ("stopped after changing 3 of 5" in support.get(address).text, len(find(support, tag="vip"))) == (True, 3)
    support.post(undo)
    assert find(support, tag="vip") == []


@pytest.mark.parametrize("route", ["delete-all", "batch-delete", "batch-update"])
def test_an_agent_is_told_how_many_were_changed(api, project, mem0, route):
    memories = add_many(project, 13, user_id="alice")
    method = "PUT" if route == "batch-update" else "DELETE"
    mem0.fail(402, method=method, after=12, times=ALWAYS)
    items = [{"memory_id": memory.id} | ({"text": memory.id} if method == "PUT" else {}) for memory in memories]
    if route == "delete-all":
        response = api.send(method, "/v1/memories/?user_id=alice")
    else:
        response = api.send(method, "/v1/batch/", {"memories": items})
    assert response.json()["detail"].endswith("Memories changed before it stopped: 12.")


def test_an_import_says_how_many_it_stored(run, app, mem0, tmp_path):
    (path := tmp_path / "memories.json").write_text(
        json.dumps([{"memory": f"Fact {n}", "user_id": "al"} for n in range(5)])
    )
    mem0.fail(402, method="POST", path=mem0.ADDING, after=3, times=ALWAYS)
    with pytest.raises(CommandError, match=r"Imported: 3\."):
        run("import", app.path, path)


def test_the_undo_of_a_run_says_how_many_it_changed(support, app, mem0):
    bot = test_undo.Bot(app)
    bot.delete(MemoryFactory(tenant=app))
    for n in range(4):
        bot.add(f"Nonsense {n}")
    preview = test_undo.preview(support, bot)
    mem0.fail(402, method="DELETE", after=2, times=ALWAYS)
    assert "It stopped after changing 3 of 5 memories." in test_undo.confirm(support, preview).text


def test_a_retention_run_counts_what_it_deleted(app, mem0):
    for n in range(4):
        aged(app, f"Fact {n}", 40)
    mem0.fail(402, method="DELETE", after=3, times=ALWAYS)
    run = apply(app, age_days=30)
    run.refresh_from_db()
    assert (run.state, run.deleted) == ("failed", 3)
