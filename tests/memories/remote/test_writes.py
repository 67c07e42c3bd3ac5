from memadmin.core import limits
from memadmin.core.access import COMMAND
from memadmin.memories.models import Batch
from memadmin.memories.write import trash
from tests.fakes import ALWAYS
from tests.memories.views.test_bulk import confirm, draft
from tests.pages import filled, find, htmx, toast, url
from tests.remote import handle, let_the_worker_look, outcomes
from tests.trail.database import tables_with


def edit(client, address):
    form = filled(client.get(url("correct", address)), "seen")
    return lambda **typed: client.post(url("correct", address), form | typed)


def detail(client, address):
    return client.get(url("memory", address)).context["detail"]


def trashed(client):
    return [shown.memory.text for shown, _ in client.get(url("trash")).context["page"].rows]


def test_a_correction_keeps_the_other_fields_and_can_be_gone_back_on(support, mem0, austin):
    [row] = mem0.rows.values()
    was = detail(support, austin).shown.memory
    edit(support, austin)(memory="Lives in Boston")
    now = detail(support, austin).shown.memory
    assert (row["memory"], now.metadata, now.app_id) == ("Lives in Boston", {"tier": "gold"}, "web")
    assert (now.created_at, now.user_id, find(support, q="Austin")) == (was.created_at, "alice", [])
    assert outcomes("memory.corrected") == ["intended", "done"]
    support.post(url("revert", austin), {"number": 1, "seen": now.fingerprint})
    assert (row["memory"], len(detail(support, austin).versions)) == ("Lives in Austin", 3)


def test_a_change_made_directly_at_mem0_is_a_conflict(support, mem0, austin):
    save = edit(support, austin)
    mem0.change(*mem0.rows.values(), memory="Lives in Denver")
    response = save(memory="Lives in Boston")
    assert "Someone changed this memory while you were editing" in response.text
    assert (filled(response, "seen")["memory"], mem0.texts()) == ("Lives in Boston", ["Lives in Denver"])


def test_a_correction_that_mem0_fails_keeps_what_was_typed(support, mem0, austin):
    mem0.fail(500, method="PUT", times=ALWAYS)
    response = edit(support, austin)(memory="Lives in Boston")
    assert "is having an outage" in response.text
    assert (filled(response, "seen")["memory"], mem0.texts()) == ("Lives in Boston", ["Lives in Austin"])
    let_the_worker_look(minutes=20)
    assert outcomes("memory.corrected") == ["intended", "failed unconfirmed"]


def test_an_add_is_stored_word_for_word_and_keeps_what_was_typed_if_it_fails(support, app, mem0):
    typed = {"tenant": app.path, "memory": "Likes tea. And jam.", "user_id": "alice"}
    mem0.fail(401)
    failed = support.post(url("add_memory"), typed)
    assert ("refused the stored key" in failed.text, filled(failed, "memory")["memory"]) == (True, typed["memory"])
    added = support.post(url("add_memory"), typed, follow=True).context["detail"]
    assert (mem0.texts(), added.shown.memory.app_id, added.author) == ([typed["memory"]], "web", support.staff.email)


def test_undo_adds_it_again_and_every_old_id_leads_to_the_new(support, mem0, austin):
    edit(support, austin)(memory="Lives in Boston")
    was = detail(support, austin).shown.memory
    for _ in range(2):
        deleted = support.post(url("delete", austin), follow=True)
        assert (mem0.texts(), trashed(support)) == ([], ["Lives in Boston"])
        assert detail(support, austin).trashed
        support.post(toast(deleted).extra_tags, follow=True)
    now = detail(support, austin)
    assert [now.shown.memory.id] == list(mem0.rows) != [was.id]
    assert (now.shown.memory.metadata, now.shown.memory.created_at) == (was.metadata, was.created_at)
    assert (len(now.versions), find(support, q=was.id), trashed(support)) == (6, ["Lives in Boston"], [])


def test_a_delete_that_gets_429_every_time_shows_an_error_and_the_memory_stays(support, mem0, austin):
    mem0.fail(429, method="DELETE", times=ALWAYS)
    response = support.post(url("delete", austin), headers=htmx())
    assert (response.status_code, "quota" in response.text) == (503, True)
    assert (find(support), trashed(support)) == (["Lives in Austin"], [])
    assert "pending" not in support.get(url("memories")).text
    assert outcomes("memory.deleted") == ["intended", "failed backend_quota"]


def test_a_delete_whose_answer_was_lost_still_reaches_the_trash(support, mem0, austin):
    mem0.fail(500, method="DELETE", done=True)
    assert support.post(url("delete", austin)).status_code == 302
    assert (trashed(support), outcomes("memory.deleted")[-1]) == (["Lives in Austin"], "done")


def test_a_restore_that_fails_leaves_the_memory_in_the_trash(support, mem0, austin):
    support.post(url("delete", austin))
    mem0.fail(500, times=ALWAYS)
    assert support.post(url("restore", austin)).status_code == 502
    assert trashed(support) == [detail(support, austin).shown.memory.text] == ["Lives in Austin"]


def test_a_delete_shows_as_pending_until_mem0_confirms_it(support, project, platform, connect):
    connect(project, platform)
    address = handle(project, platform.seed("Likes tea"))
    platform.hold()
    listing = support.post(url("delete", address), follow=True)
    assert ("Delete pending" in listing.text, toast(listing).extra_tags or "") == (True, "")
    assert "1 change is pending" in support.get(url("trash")).text
    assert "Its delete is pending" in support.get(url("memory", address)).text
    assert (trashed(support), outcomes("memory.deleted")) == ([], ["intended"])
    platform.release()
    let_the_worker_look()
    assert (trashed(support), outcomes("memory.deleted")) == (["Likes tea"], ["intended", "done"])


def test_bulk_acts_reach_what_was_counted_and_are_undone_as_one(support, mem0):
    for text, user_id in [("Likes tea", "alice"), ("Likes jam", "alice"), ("Drives a van", "bob")]:
        mem0.seed(text, user_id=user_id)
    tagged = confirm(support, draft(support, "tag", person="alice"), tag="vip")
    deleted = confirm(support, draft(support, "delete", tag="vip"))
    assert (str(toast(deleted)), mem0.texts()) == ("Deleted 2 memories.", ["Drives a van"])
    support.post(toast(deleted).extra_tags)
    assert sorted(find(support, tag="vip")) == ["Likes jam", "Likes tea"]
    support.post(toast(tagged).extra_tags)
    assert (find(support, tag="vip"), len(mem0.rows)) == ([], 3)


def test_a_bulk_delete_that_fails_part_way_says_why_and_goes_on(support, mem0):
    for n in range(limits.REMOTE_CHUNK + 2):
        mem0.seed(f"Fact {n}")
    mem0.fail(402, method="DELETE", after=3, times=ALWAYS)
    address = confirm(support, draft(support, "delete")).wsgi_request.get_full_path()
    Batch.objects.get().run()
    text = support.get(address, headers=htmx("progress")).text
    assert ("Deleted 3 memories" in text, "quota" in text, len(trashed(support))) == (True, True, 3)
    mem0.mend()
    support.post(address)
    Batch.objects.get().run()
    assert (mem0.texts(), Batch.objects.get().changed) == ([], limits.REMOTE_CHUNK + 2)


def test_a_pending_bulk_delete_is_undone_only_once_it_is_confirmed(support, project, platform, connect):
    connect(project, platform)
    platform.seed("Likes tea"), platform.seed("Likes jam")
    platform.hold()
    page = confirm(support, draft(support, "delete"))
    assert ("2 deletes are pending" in page.text, "left alone" in page.text) == (True, False)
    undo = url("undo_batch", page.context["batch"].pk)
    assert support.post(undo).status_code == 409
    platform.release()
    let_the_worker_look()
    support.post(undo)
    assert platform.texts() == ["Likes jam", "Likes tea"]


def test_a_delete_that_mem0_never_carries_out_ends_as_failed(support, project, platform, connect):
    connect(project, platform)
    platform.seed("Likes tea")
    platform.hold()
    address = confirm(support, draft(support, "delete")).wsgi_request.get_full_path()
    let_the_worker_look(minutes=10)
    let_the_worker_look(minutes=60)
    assert "Mem0 never confirmed 1 delete." in support.get(address).text
    assert (outcomes("memory.deleted"), trashed(support)) == (["intended", "failed unconfirmed"], [])


def test_a_delete_that_was_asked_for_twice_does_not_outlive_a_delete_for_good(support, mem0, austin):
    mem0.fail(500, method="DELETE")
    assert [support.post(url("delete", austin)).status_code for _ in range(2)] == [502, 302]
    trash.purge_memory(COMMAND, austin)
    let_the_worker_look()
    assert (trashed(support), tables_with("Austin")) == ([], set())
