import pytest

from memadmin.core import limits
from memadmin.core.access import COMMAND
from memadmin.memories.models import Batch
from memadmin.memories.write import trash
from tests.factories import MemoryFactory, StaffFactory
from tests.pages import add_many, find, htmx, stored, toast, url


def draft(client, kind, selection=None, **query):
    chosen = {"all": "on"} if selection is None else {"memory": [memory.handle for memory in selection]}
    return client.post(url("draft_batch", **query), {"kind": kind, **chosen}, follow=True)


def confirm(client, preview, **typed):
    return client.post(preview.wsgi_request.get_full_path(), {"reason": "duplicate"} | typed, follow=True)


def count(client, **query):
    return client.get(url("memories", **query)).context["results"].total.value


def test_a_selection_is_counted_first_then_deleted_then_undone_as_one(support, app):
    memories = add_many(app, 3)
    preview = draft(support, "delete", memories[:2])
    assert (preview.context["batch"].total, count(support)) == (2, 3)
    done = confirm(support, preview)
    assert (str(toast(done)), find(support)) == ("Deleted 2 memories.", [memories[2].text])
    undone = support.post(toast(done).extra_tags, follow=True)
    assert str(toast(undone)) == "Restored 2 memories."
    assert [stored(memory) for memory in memories] == memories


@pytest.mark.parametrize("query", [{"person": "alice"}, {"q": "ALICE"}, {"q": "tea"}], ids=str)
def test_all_that_match_reaches_past_the_page_and_no_further(support, app, query):
    add_many(app, 60, user_id="alice")
    MemoryFactory(tenant=app, user_id="bob", memory="Drives a van")
    preview = draft(support, "delete", **query)
    assert preview.context["batch"].total == 60
    late = MemoryFactory(tenant=app, memory="Spilt tea after the count")
    done = confirm(support, preview)
    assert done.wsgi_request.get_full_path() == url("memories", **query)
    assert find(support) == [late.text, "Drives a van"]


def test_all_that_match_keeps_to_the_chosen_tenant(sign_in, app, other_app, other_project):
    kept = [MemoryFactory(tenant=tenant) for tenant in (app, other_app, other_project)]
    operator = sign_in()
    confirm(operator, draft(operator, "delete", at=app.path))
    assert [stored(memory) for memory in kept] == [None, *kept[1:]]


def test_all_that_match_is_never_more_than_the_list_showed(sign_in, app, other_app):
    """In the app that they may change, "rose" is nobody's id, but it is a word."""
    client = sign_in("support", app)
    StaffFactory(email=client.staff.email, role="viewer", tenant=other_app)
    MemoryFactory(tenant=other_app, user_id="rose", memory="Likes tea")
    MemoryFactory(tenant=other_app, memory="Grows leeks")
    mine = MemoryFactory(tenant=app, memory="Grows a rose")
    assert find(client, q="rose") == ["Likes tea"]
    assert draft(client, "delete", q="rose").status_code == 400
    assert draft(client, "delete", q="grows").context["batch"].handles == [mine.handle]


def test_undoing_a_tag_leaves_it_where_it_already_was(support, app):
    memories = [MemoryFactory(tenant=app, **fields) for fields in ({}, {"tags": ["vip"]}, {"immutable": True})]
    batch = confirm(support, draft(support, "tag"), tag=" vip ").context["batch"]
    assert (batch.total, batch.changed, count(support, tag="vip")) == (3, 1, 2)
    support.post(url("undo_batch", batch.pk))
    assert find(support, tag="vip") == [memories[1].text]


def test_undoing_a_delete_leaves_what_was_deleted_otherwise(support, app):
    first, second = add_many(app, 2)
    preview = draft(support, "delete")
    trash.delete_memory(COMMAND, first.handle)
    batch = confirm(support, preview).context["batch"]
    for _ in range(2):
        support.post(url("undo_batch", batch.pk))
    assert find(support) == [second.text]


def test_long_work_shows_progress_until_the_worker_is_done(support, app, monkeypatch):
    monkeypatch.setattr(limits, "CHUNK", 2)
    add_many(app, 5)
    batch = confirm(support, draft(support, "delete")).context["batch"]
    assert "hx-trigger" in support.get(url("batch", batch.pk), headers=htmx("progress")).text
    assert support.post(url("undo_batch", batch.pk)).status_code == 409
    Batch.objects.get().run()
    progress = support.get(url("batch", batch.pk), headers=htmx("progress"))
    assert "hx-trigger" not in progress.text
    assert url("undo_batch", batch.pk) in progress.text
    assert count(support) == 0


@pytest.mark.parametrize(("kind", "typed"), [("tag", {"tag": "x" * 256}), ("delete", {"ticket": "for Ann"})])
def test_a_bad_choice_is_named_and_starts_nothing(support, app, kind, typed):
    memory = MemoryFactory(tenant=app)
    assert confirm(support, draft(support, kind), **typed).context["form"].errors.keys() == typed.keys()
    assert stored(memory) == memory


def test_an_empty_selection_never_means_everything(support, app):
    MemoryFactory(tenant=app)
    assert draft(support, "delete", []).status_code == 400
    assert not Batch.objects.exists()


def test_a_batch_is_its_makers_alone(support, sign_in, app):
    MemoryFactory(tenant=app)
    assert confirm(sign_in(), draft(support, "delete")).status_code == 404
