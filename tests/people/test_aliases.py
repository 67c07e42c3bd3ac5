import pytest

from memadmin.core.access import COMMAND
from memadmin.people import aliases, legal_holds
from memadmin.people.directory import get_subject_digest
from memadmin.people.models import Person, person_digest
from tests.api.caller import Caller
from tests.factories import MemoryFactory
from tests.pages import url


@pytest.fixture(params=["local", "platform", "mem0_server"])
def backend(request, project, connect):
    if request.param != "local":
        connect(project, request.getfixturevalue(request.param))


@pytest.fixture
def bot(app):
    return Caller(app)


def link(bot, main="alice", *ids, status=200):
    return bot.put(f"/agent/v1/people/{main}", {"aliases": list(ids)}, status)


def test_linked_ids_share_one_memory_on_reads_writes_and_deletes(backend, bot):
    bot.add("Likes tea", user_id="alice", infer=False)
    bot.add("Has a cat", user_id="discord:1", infer=False)
    bot.add("Likes tea too", user_id="bob", infer=False)
    link(bot, "alice", "discord:1", "tg:2")
    stored = bot.add("Lives in Boston", user_id="tg:2", infer=False)

    assert bot.get(f"/v1/memories/{stored}/")["user_id"] == "alice"
    for user_id in ("alice", "discord:1", "tg:2"):
        assert bot.listed({"user_id": user_id}) == ["Has a cat", "Likes tea", "Lives in Boston"]
    assert "Has a cat" in bot.found("cat", {"user_id": "tg:2"})
    assert bot.listed({"AND": [{"user_id": "*"}, {"NOT": [{"user_id": "tg:2"}]}]}) == ["Likes tea too"]
    bot.delete("/v1/memories/?user_id=tg:2")
    assert bot.everything() == ["Likes tea too"]


def test_an_alias_counts_only_in_its_own_app(bot, other_app, project):
    MemoryFactory(tenant=other_app, user_id="discord:1", memory="Someone else's")
    bot.add("Hers", user_id="discord:1")
    link(bot, "alice", "discord:1")

    assert Caller(project).listed({"user_id": "alice"}) == ["Hers"]
    assert Caller(other_app).listed({"user_id": "alice"}) == []


def test_a_record_written_again_through_an_alias_is_the_same_persons(bot):
    link(bot, "alice", "tg:2")
    for text in ("First", "Second"):
        bot.post("/agent/v1/remember", {"id": "r1", "text": text, "user_id": "tg:2"})

    assert [r["text"] for r in bot.post("/agent/v1/recall", {"user_id": "alice"})["memory_results"]] == ["Second"]


def test_a_put_changes_only_what_it_names(bot):
    bot.put("/agent/v1/people/alice", {"name": "Alice Example", "email": "alice@example.com", "aliases": ["a", "b"]})

    assert bot.put("/agent/v1/people/b", {"name": None}) == {
        **{"user_id": "alice", "app_id": "web", "name": None},
        **{"email": "alice@example.com", "aliases": ["a", "b"]},
    }
    assert link(bot, "alice", "b", "alice")["aliases"] == ["b"]


@pytest.mark.parametrize(
    ("body", "field"),
    [({"email": "nope"}, "email"), ({"aliases": "a"}, "aliases"), ({"aliases": ["*"]}, "aliases"), ({"nam": 1}, "nam")],
)
def test_bad_details_are_named_and_store_nothing(bot, body, field):
    assert field in bot.put("/agent/v1/people/alice", {"name": "Alice"} | body, 400)["error"]
    assert not Person.objects.exists()


def test_an_agent_cannot_take_another_persons_alias(bot, app):
    link(bot, "alice", "tg:2")

    assert link(bot, "bob", "tg:2", status=409)["code"] == "alias_taken"
    assert link(bot, "bob", "alice", status=409)["code"] == "alias_taken"
    assert link(bot, "tg:2", "bob", status=409)["code"] == "alias_taken"
    link(Caller(app, read_only=True), "bob", "carol", status=403)


def test_staff_see_what_would_be_joined_before_they_link_and_can_unlink(app, bot, support):
    alice = get_subject_digest(MemoryFactory(tenant=app, memory="Likes tea"))
    other = get_subject_digest(MemoryFactory(tenant=app, user_id="discord:1", memory="Has a cat"))

    preview = support.post(url("link_alias", alice), {"alias": "discord:1"}).text
    assert "Has a cat" in preview
    assert bot.listed({"user_id": "alice"}) == ["Likes tea"]

    support.post(url("link_alias", alice), {"alias": "discord:1", "seen": "discord:1"})
    [listed] = support.get(url("people")).context["page"].rows
    assert (listed.person.user_id, listed.memories.count) == ("alice", 2)
    assert len(support.get(url("person", other)).context["dossier"].timeline.rows) == 2
    assert len(support.get(url("memories"), {"q": "discord:1"}).context["results"].rows) == 2

    support.post(url("unlink_alias", alice, other))
    assert bot.listed({"user_id": "alice"}) == ["Likes tea"]


def test_an_alias_cannot_be_unlinked_out_of_a_hold(app, bot):
    link(bot, "alice", "tg:2")
    legal_holds.place_on_id(COMMAND, app, "alice", reference="CASE-1")

    assert link(bot, "alice", status=409)["code"] == "held"


def digest(app, user_id):
    return person_digest(app.project.pk, app.app_id, user_id)


def mains():
    return {person.user_id: person.main.user_id for person in Person.objects.all()}


def test_an_unlinked_id_takes_back_the_aliases_that_it_came_with(backend, app, bot, support):
    for user_id in ("pat", "quinn", "tg:42"):
        bot.add(f"Said by {user_id}", user_id=user_id, infer=False)
    link(bot, "pat", "tg:7")
    link(bot, "quinn", "tg:42")
    aliases.link_alias(COMMAND, digest(app, "pat"), "quinn")
    assert "came with quinn" in support.get(url("link_alias", digest(app, "pat"))).text

    support.post(url("unlink_alias", digest(app, "pat"), digest(app, "quinn")))

    assert bot.listed({"user_id": "pat"}) == bot.listed({"user_id": "tg:7"}) == ["Said by pat"]
    assert bot.listed({"user_id": "quinn"}) == ["Said by quinn", "Said by tg:42"]


def test_links_upon_links_are_undone_one_by_one(app, bot):
    link(bot, "quinn", "tg:42")
    for main, alias in [("pat", "quinn"), ("sam", "pat")]:
        link(bot, main)
        aliases.link_alias(COMMAND, digest(app, main), alias)

    aliases.unlink_alias(COMMAND, digest(app, "sam"), digest(app, "pat"))
    assert mains() == {"sam": "sam", "pat": "pat", "quinn": "pat", "tg:42": "pat"}
    aliases.unlink_alias(COMMAND, digest(app, "pat"), digest(app, "quinn"))
    assert mains() == {"sam": "sam", "pat": "pat", "quinn": "quinn", "tg:42": "quinn"}


@pytest.mark.parametrize(("kept", "main"), [([], "quinn"), (["tg:42"], "pat"), (["quinn"], "tg:42")])
def test_an_agent_that_drops_an_alias_keeps_exactly_those_that_it_lists(app, bot, kept, main):
    link(bot, "quinn", "tg:42")
    link(bot, "pat")
    aliases.link_alias(COMMAND, digest(app, "pat"), "quinn")

    assert link(bot, "pat", *kept)["aliases"] == kept
    assert mains()["tg:42"] == main
