import pytest

from memadmin.core.access import COMMAND
from memadmin.memories.write import edits, trash
from tests.factories import MemoryFactory
from tests.pages import filled, find, htmx, stored, url


@pytest.fixture
def memory(app):
    fields = {"metadata": {"b": 1.0, "a": ["é"]}, "tags": ["Austin, TX", 'a "b"'], "expiration_date": "2999-01-01"}
    return MemoryFactory(tenant=app, memory="Lives in Austin", created_at="2025-01-01", **fields)


def edit(client, memory):
    """Open the form now, and return a function that saves it."""
    address = url("correct", memory.handle)
    form = filled(client.get(address), "seen")
    return lambda **typed: client.post(address, form | typed)


def versions(client, memory):
    return client.get(url("memory", memory.handle)).context["detail"].versions


def test_a_correction_changes_the_text_and_keeps_the_rest(support, memory):
    response = edit(support, memory)(memory="Lives in Boston", reason="outdated", ticket="SUP-1", note="By phone")
    assert response.url == url("memories", open=memory.handle)
    revision = versions(support, memory)[-1].revision
    assert (revision.before, revision.after) == ({"memory": "Lives in Austin"}, {"memory": "Lives in Boston"})
    assert (revision.reason, revision.ticket, revision.note) == ("outdated", "SUP-1", "By phone")
    assert revision.actor_label == support.staff.email
    assert "<del>Austin</del><ins>Boston</ins>" in support.get(response.url).text


def test_search_stops_serving_the_old_text(support, app):
    edit(support, MemoryFactory(tenant=app, memory="Lives in Austin"))(memory="Lives in Boston")
    assert (find(support, q="Austin"), find(support, q="Boston")) == ([], ["Lives in Boston"])


@pytest.mark.parametrize("text", ["  Two\nlines \n", "\nStarts low", "Windows\r\nlines"])
def test_text_that_was_not_touched_stays_to_the_letter(support, app, text):
    memory = MemoryFactory(tenant=app, memory=text)
    edit(support, memory)(tags="vip")
    assert (stored(memory).text, stored(memory).tags) == (text, ("vip",))


def test_adding_a_tag_keeps_those_with_commas_and_quotes_whole(support, memory):
    shown = filled(support.get(url("correct", memory.handle)), "seen")["tags"]
    edit(support, memory)(tags=f"{shown}, vip")
    assert stored(memory).tags == (*memory.tags, "vip")


def test_fields_can_be_emptied(support, memory):
    edit(support, memory)(tags="", metadata="", expiration_date="")
    assert (stored(memory).tags, stored(memory).metadata, stored(memory).expiration_date) == ((), {}, None)


def test_a_records_content_can_be_corrected(support, app):
    record = MemoryFactory(tenant=app, memory=None, namespace="n", content={"city": "Austin"})
    edit(support, record)(content='{"city": "Boston"}')
    assert (stored(record).content, stored(record).text) == ({"city": "Boston"}, None)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("memory", " \n"), ("memory", "x" * 70_000), ("reason", ""), ("ticket", "call Ann"), ("tags", "x" * 200_000)],
        *[("metadata", value) for value in ("{", "[1]", '{"a": NaN}', '{"a": "\\ud800"}', "[" * 900 + "]" * 900)],
    ],
    ids=lambda value: value[:12],
)
def test_a_refused_correction_names_the_field_and_keeps_what_was_typed(support, memory, name, value):
    response = edit(support, memory)(**{"memory": "Lives in Boston", "note": "By phone", name: value})
    assert list(response.context["form"].errors) == [name]
    assert filled(response, "seen")["note"] == "By phone"
    assert stored(memory) == memory


def test_saving_no_change_says_so(support, memory):
    assert edit(support, memory)().context["form"].non_field_errors() == ["That changes nothing."]


def test_a_conflict_keeps_what_was_typed_and_then_the_others_fields(support, sign_in, memory):
    mine, theirs = edit(support, memory), edit(sign_in(), memory)
    theirs(memory="Lives in Dallas", tags="moved", metadata='{"c": 2}')
    conflict = mine(memory="Lives in Boston", note="By phone")
    assert conflict.context["conflict"]
    assert "Lives in Dallas" in conflict.text
    assert stored(memory).text == "Lives in Dallas"

    form = filled(conflict, "seen")
    assert (form["memory"], form["note"]) == ("Lives in Boston", "By phone")
    support.post(url("correct", memory.handle), form)
    now = stored(memory)
    assert (now.text, now.tags, now.metadata) == ("Lives in Boston", ("moved",), {"c": 2})


def test_a_delete_meanwhile_keeps_what_was_typed_until_it_is_restored(support, memory):
    save = edit(support, memory)
    trash.delete_memory(COMMAND, memory.handle)
    response = save(memory="Lives in Boston")
    assert "trash" in response.context["form"].non_field_errors()[0]
    trash.restore_memory(COMMAND, memory.handle)
    support.post(url("correct", memory.handle), filled(response, "seen"))
    assert stored(memory).text == "Lives in Boston"


def test_an_immutable_memory_is_not_corrected(support, app):
    memory = MemoryFactory(tenant=app, immutable=True)
    assert "immutable" in edit(support, memory)(memory="Other").context["form"].non_field_errors()[0]


def test_going_back_is_a_new_revision(support, memory):
    edit(support, memory)(memory="Lives in Boston", tags="")
    support.post(url("revert", memory.handle), {"number": 1, "seen": stored(memory).fingerprint})
    assert (stored(memory).text, stored(memory).tags) == (memory.text, memory.tags)
    actions = [version.revision.action for version in versions(support, memory)]
    assert actions == ["memory.added", "memory.corrected", "memory.reverted"]


@pytest.mark.parametrize(("number", "fresh", "status"), [(1, False, 409), (9, True, 404), ("x", True, 400)])
def test_going_back_from_a_stale_page_or_to_no_revision_is_refused(support, memory, number, fresh, status):
    [now] = edits.update_memories(COMMAND, [(memory, {"memory": "Lives in Boston"})])
    data = {"number": number, "seen": (now if fresh else memory).fingerprint}
    response = support.post(url("revert", memory.handle), data, headers=htmx())
    assert (response.status_code, response["Content-Type"]) == (status, "text/plain; charset=utf-8")
    assert stored(memory) == now
