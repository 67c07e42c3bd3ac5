"""A newer memory supersedes an older one, and that stays right whatever happens to either."""

import json

import pytest

from memadmin.core.access import COMMAND
from memadmin.core.errors import Conflict, Invalid, NotFound
from memadmin.memories.models import Supersession
from memadmin.memories.transfer import exports
from memadmin.memories.write import edits, supersessions, trash
from memadmin.memories.write.reasons import Reason
from memadmin.people import aliases, legal_holds
from memadmin.people.models import Person
from memadmin.trail.models import Event
from tests.api.caller import Caller
from tests.factories import MemoryFactory, TenantFactory
from tests.insights.review.steps import ALICE, decide, memory, say, waiting
from tests.insights.test_undo import Bot, confirm, preview
from tests.memories.helpers import as_role, correct, settle, stored
from tests.pages import toast, url

AUSTIN, DENVER, BOSTON = "Lives in Austin", "Moved to Denver", "Moved to Boston"


def links(access=COMMAND):
    """Each superseded text with its replacement's, once the worker has caught up."""
    settle()
    while supersessions.settle_due():
        settle()
    rows = list(exports.export_rows(access))
    texts = {row["id"]: row["memory"] for row in rows}
    assert all(bool(row["replaced_by"]) == (row["lifecycle_state"] == "superseded") for row in rows)
    return {row["memory"]: texts[row["replaced_by"]] for row in rows if row["replaced_by"]}


def ranked(api, query="Lives in which town?", **options):
    return [hit["memory"] for hit in api.post("/v2/memories/search/", {"query": query, "filters": ALICE, **options})]


def context(api):
    return api.post("/agent/v1/context", {"content": {"text": "Lives where?"}, **ALICE})["values"]["mem0Memories"]


def tell(api, *texts, **fields):
    for text in texts:
        say(api, text, **fields)


def person(user_id):
    return Person.objects.get(user_id=user_id)


def test_a_clear_change_retires_the_older_fact_and_deletes_nothing(any_backend, app_api):
    tell(app_api, AUSTIN, DENVER)
    assert links() == {AUSTIN: DENVER}
    listed = {row["memory"]: row for row in app_api.post("/v2/memories/", {"filters": ALICE})}
    assert listed[AUSTIN]["replaced_by"] == listed[DENVER]["id"]
    assert app_api.listed(ALICE, latest_only=True) == ranked(app_api, latest_only=True) == context(app_api) == [DENVER]
    assert ranked(app_api) == [DENVER, AUSTIN]
    assert waiting() == []


def test_a_search_with_room_for_one_gives_the_replacement_even_if_only_the_older_matches(any_backend, app_api):
    tell(app_api, AUSTIN, DENVER, "Likes tea")
    assert ranked(app_api, "Austin", top_k=1, threshold=0.3) == [DENVER]


def test_the_log_names_both_memories_and_no_text(app_api):
    tell(app_api, AUSTIN, DENVER)
    event = Event.objects.get(action="memory.superseded")
    assert (event.memories, event.details["replaced_by"]) == ([memory(AUSTIN).handle], memory(DENVER).handle)
    assert "Austin" not in json.dumps(event.body())


def test_messages_of_one_add_are_taken_in_their_order(app_api):
    say(app_api, [{"role": "user", "content": text} for text in (AUSTIN, DENVER, BOSTON)])
    assert links() == {AUSTIN: DENVER, DENVER: BOSTON}


def test_a_backdated_add_is_the_older_one(app_api):
    say(app_api, DENVER)
    say(app_api, AUSTIN, timestamp=1_600_000_000)
    assert links() == {AUSTIN: DENVER}


def test_a_backdated_move_retires_nothing_newer(app_api):
    say(app_api, AUSTIN)
    say(app_api, DENVER, timestamp=1_600_000_000)
    assert links() == {}


def test_someone_who_moves_back_has_that_home_again(any_backend, app_api):
    tell(app_api, DENVER, BOSTON, DENVER)
    settle()
    assert context(app_api) == [DENVER]


def test_an_old_fact_that_is_said_again_is_served_and_left_for_review(app_api):
    tell(app_api, AUSTIN, DENVER, AUSTIN)
    assert AUSTIN in context(app_api)
    assert [kind for kind, *_ in waiting()] == ["conflict"]


def test_force_add_only_retires_nothing(any_backend, app_api):
    say(app_api, AUSTIN)
    assert "Not applied" not in say(app_api, DENVER, force_add_only=True)["message"]
    assert links() == {}


def test_nobody_elses_memory_is_retired(app, other_app, project):
    MemoryFactory(tenant=app, memory=AUSTIN, user_id="bob")
    MemoryFactory(tenant=other_app, memory=AUSTIN)
    MemoryFactory(tenant=project, memory=AUSTIN)
    MemoryFactory(tenant=app, memory=AUSTIN, user_id=None, agent_id="bot")
    MemoryFactory(tenant=app, memory=DENVER, agent_id="bot")
    assert links() == {}


@pytest.mark.parametrize(
    "protect",
    [
        lambda older: edits.set_locked(COMMAND, older.handle, locked=True),
        lambda older: correct(older, reason=Reason("other"), metadata={"checked": True}),
    ],
    ids=["locked", "corrected"],
)
def test_what_staff_stand_by_goes_to_review_and_only_they_supersede_it(any_backend, app_api, support, protect):
    say(app_api, AUSTIN)
    protect(memory(AUSTIN))
    say(app_api, DENVER)
    assert (links(), waiting()) == ({}, [("conflict", AUSTIN, DENVER)])
    decide(support, "supersede")
    assert (links(), waiting()) == ({AUSTIN: DENVER}, [])


@pytest.mark.parametrize(
    ("older", "fields", "newer_fields"),
    [
        ("Lives in Austin and is allergic to peanuts", {}, {}),
        ("Lives in Austin. Has a dog.", {}, {}),
        (AUSTIN, {"immutable": True}, {}),
        (AUSTIN, {}, {"expiration_date": "2999-01-01"}),
    ],
)
def test_what_would_be_lost_with_it_is_left_for_review(app_api, older, fields, newer_fields):
    say(app_api, older, **fields)
    say(app_api, DENVER, **newer_fields)
    assert (links(), waiting()) == ({}, [("conflict", older, DENVER)])


def test_deleting_the_replacement_brings_the_older_back_until_it_is_restored(any_backend, app_api):
    tell(app_api, AUSTIN, DENVER)
    newer = memory(DENVER)
    app_api.delete(f"/v1/memories/{newer.id}/")
    assert (links(), context(app_api)) == ({}, [AUSTIN])
    trash.restore_memory(COMMAND, newer.handle)
    assert links() == {AUSTIN: DENVER}


def test_a_lock_that_came_meanwhile_outlasts_the_replacements_return(app_api):
    tell(app_api, AUSTIN, DENVER)
    newer = memory(DENVER)
    trash.delete_memory(COMMAND, newer.handle)
    edits.set_locked(COMMAND, memory(AUSTIN).handle, locked=True)
    trash.restore_memory(COMMAND, newer.handle)
    assert (links(), Supersession.objects.count()) == ({}, 0)


def test_a_chain_closes_over_a_deleted_link(any_backend, app_api):
    tell(app_api, AUSTIN, DENVER, BOSTON)
    middle = memory(DENVER)
    trash.delete_memory(COMMAND, middle.handle)
    assert links() == {AUSTIN: BOSTON}
    trash.purge_memory(COMMAND, middle.handle)
    assert links() == {AUSTIN: BOSTON}
    trash.delete_memory(COMMAND, memory(BOSTON).handle)
    assert links() == {}


def test_a_restored_memory_is_current_if_its_replacement_has_gone_since(any_backend, app_api):
    tell(app_api, AUSTIN, DENVER)
    older, newer = memory(AUSTIN), memory(DENVER)
    for gone in (older, newer):
        trash.delete_memory(COMMAND, gone.handle)
    trash.purge_memory(COMMAND, newer.handle)
    trash.restore_memory(COMMAND, older.handle)
    assert (links(), context(app_api)) == ({}, [AUSTIN])


def test_delete_linked_takes_the_chain(any_backend, app_api):
    tell(app_api, AUSTIN, DENVER, BOSTON, "Likes tea")
    app_api.delete(f"/v1/memories/{memory(BOSTON).id}/?delete_linked=true")
    assert (links(), app_api.everything()) == ({}, ["Likes tea"])


def test_undoing_the_replacements_run_brings_the_older_back(any_backend, app, support):
    MemoryFactory(tenant=app, memory=AUSTIN)
    bot = Bot(app)
    bot.add(DENVER)
    assert links() == {AUSTIN: DENVER}
    confirm(support, preview(support, bot))
    assert (links(), [one.text for one in stored()]) == ({}, [AUSTIN])


def test_a_superseded_memory_that_gets_new_words_is_current(any_backend, app_api):
    tell(app_api, AUSTIN, DENVER)
    correct(memory(AUSTIN), memory="Grew up in Austin")
    assert links() == {}


@pytest.mark.parametrize(("text", "is_kept"), [("Visited Denver", False), ("Moved to Boulder", True)])
def test_a_corrected_replacement_is_judged_again(app_api, text, is_kept):
    tell(app_api, AUSTIN, DENVER)
    correct(memory(DENVER), memory=text)
    assert links() == ({AUSTIN: text} if is_kept else {})


def test_an_edit_begun_before_does_not_make_it_current(any_backend, app, app_api):
    say(app_api, AUSTIN)
    shown = memory(AUSTIN)
    say(app_api, DENVER)
    edits.update_memories(COMMAND, [(shown, {"metadata": {"seen": True}})])
    assert links() == {AUSTIN: DENVER}


def test_aliases_are_one_person_until_they_are_unlinked(app, app_api):
    say(app_api, AUSTIN, user_id="al")
    say(app_api, "Likes tea")
    aliases.link_alias(COMMAND, person("alice").digest, "al")
    say(app_api, DENVER)
    assert links() == {AUSTIN: DENVER}
    aliases.unlink_alias(COMMAND, person("alice").digest, person("al").digest)
    assert links() == {}


def test_a_legal_hold_does_not_stop_it_since_nothing_is_destroyed(app, app_api):
    say(app_api, AUSTIN)
    legal_holds.place_on_id(COMMAND, app, "alice", reference="CASE-1")
    say(app_api, DENVER)
    assert links() == {AUSTIN: DENVER}


def test_an_erasure_leaves_no_decision(transactional_db, app, app_api, run):
    tell(app_api, AUSTIN, DENVER)
    run("erase", app.path, "--user", "alice", "--yes")
    assert (stored(), Supersession.objects.count()) == ([], 0)


@pytest.mark.parametrize("way", ["jsonl", "csv", "copy"])
def test_a_link_travels_and_still_follows_its_replacement(app, app_api, run, tmp_path, way):
    tell(app_api, AUSTIN, DENVER)
    target = TenantFactory(path="acme/new/web")
    if way == "copy":
        run("copy", app.path, target.path)
    else:
        (tmp_path / f"out.{way}").write_text(run("export", app.path, "--format", way))
        run("import", target.path, tmp_path / f"out.{way}")
    there = COMMAND.within(target.parts)
    assert links(there) == {AUSTIN: DENVER}
    trash.delete_memory(COMMAND, next(one.handle for one in stored(there) if one.text == DENVER))
    assert (links(there), links(COMMAND.within(app.parts))) == ({}, {AUSTIN: DENVER})


def test_staff_mark_and_unmark_by_hand(any_backend, app, support):
    older, newer = (MemoryFactory(tenant=app, memory=text) for text in ("Eats steak", "Is vegan"))
    offered = support.get(url("supersede", older.handle)).context["choices"]
    assert [row.memory.text for row in offered] == ["Is vegan"]
    done = support.post(url("supersede", older.handle), {"replacement": newer.handle}, follow=True)
    assert links() == {"Eats steak": "Is vegan"}
    assert "Eats steak" in support.get(url("memory", newer.handle)).text.partition("What it replaced")[2]
    support.post(toast(done).extra_tags)
    assert links() == {}
    assert support.post(url("reinstate", older.handle)).status_code == 409


def test_what_staff_made_current_again_stays_so(app_api):
    tell(app_api, AUSTIN, DENVER)
    supersessions.unmark_superseded(COMMAND, memory(AUSTIN).handle)
    say(app_api, BOSTON)
    assert links() == {DENVER: BOSTON}


def test_only_another_current_memory_of_the_same_person_can_replace_one(app, other_app):
    older, newer = (MemoryFactory(tenant=app, memory=text) for text in (AUSTIN, DENVER))
    others = older, newer, MemoryFactory(tenant=app, user_id="bob"), MemoryFactory(tenant=other_app)
    for other in others:
        with pytest.raises(Invalid, match="same person"):
            supersessions.mark_superseded(COMMAND, newer.handle, replacement=other.handle)
    with pytest.raises(NotFound):
        supersessions.mark_superseded(as_role("support", app), newer.handle, replacement=others[-1].handle)


def test_what_mem0_platform_replaced_itself_cannot_be_unmarked(app, connect, platform):
    connect(app.project, platform)
    newer = platform.seed(DENVER, app_id="web")
    older = platform.seed(AUSTIN, app_id="web", lifecycle_state="superseded", replaced_by=newer["id"])
    with pytest.raises(Conflict, match="replaced this memory itself"):
        supersessions.unmark_superseded(COMMAND, f"{app.project.pk}.{older['id']}")


def test_an_add_stands_if_mem0_then_refuses_to_retire_the_older(app, app_api, connect, mem0_server):
    connect(app.project, mem0_server)
    say(app_api, AUSTIN)
    mem0_server.fail(400, method="PUT")
    assert say(app_api, DENVER)["results"][0]["event"] == "ADD"
    assert (links(), waiting()) == ({}, [("conflict", AUSTIN, DENVER)])


@pytest.mark.parametrize(("state", "expected"), [("current", [DENVER]), ("superseded", [AUSTIN])])
def test_the_list_filters_by_state(app, support, state, expected):
    tell(Caller(app), AUSTIN, DENVER)
    assert [row.memory.text for row in support.get(url("memories", state=state)).context["results"].rows] == expected


@pytest.mark.parametrize("edited", [AUSTIN, DENVER])
def test_undoing_an_edit_of_either_supersedes_the_older_again(any_backend, app, support, edited):
    for text in (AUSTIN, DENVER):
        MemoryFactory(tenant=app, memory=text)
    bot = Bot(app)
    bot.update(memory(edited), "Garbage text")
    assert links() == {}
    confirm(support, preview(support, bot))
    assert (links(), waiting()) == ({AUSTIN: DENVER}, [])


def test_a_full_stop_makes_no_new_claim(app, app_api):
    tell(app_api, AUSTIN, DENVER)
    Bot(app).update(memory(AUSTIN), f"{AUSTIN}.")
    assert links() == {f"{AUSTIN}.": DENVER}


def test_at_mem0_platform_a_repeat_does_not_undo_staffs_mark(app, app_api, connect, platform):
    connect(app.project, platform)
    tell(app_api, AUSTIN, "Lives in Denver")
    supersessions.mark_superseded(COMMAND, memory(AUSTIN).handle, replacement=memory("Lives in Denver").handle)
    assert "superseded" in str(say(app_api, AUSTIN)["results"])
    assert links() == {AUSTIN: "Lives in Denver"}


def test_at_mem0_platform_undoing_a_repeat_serves_what_it_had_replaced(app, support, connect, platform):
    connect(app.project, platform)
    for text, day in ((DENVER, "2025-01-01"), (BOSTON, "2025-02-01")):
        MemoryFactory(tenant=app, memory=text, created_at=day)
    bot = Bot(app)
    bot.add(DENVER)
    assert links() == {BOSTON: DENVER}
    confirm(support, preview(support, bot))
    assert BOSTON not in links()
