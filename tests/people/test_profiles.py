import pytest

from memadmin.core.access import COMMAND
from memadmin.people import directory, legal_holds
from memadmin.people.models import Person
from memadmin.tenants import tree
from tests.api.caller import Caller
from tests.factories import MemoryFactory
from tests.pages import url

LENA = "/agent/v1/people/lena"
DETAILS = {"name": "Lena Example", "email": "lena@example.com", "aliases": ["tg:1"]}


@pytest.fixture
def bot(app):
    return Caller(app)


def hold(app):
    return legal_holds.place_on_id(COMMAND, app, "lena", reference="CASE-1")


@pytest.mark.parametrize("path", [LENA, "/agent/v1/people/tg:1"])
@pytest.mark.parametrize("change", [{"name": None}, {"name": "Someone"}, {"email": ""}, {"email": "x@example.com"}])
def test_an_agent_cannot_wipe_or_replace_a_held_persons_details(app, bot, path, change):
    stored = bot.put(LENA, DETAILS)
    standing = hold(app)

    assert bot.put(path, change, 409)["code"] == "held"
    assert bot.put(LENA, {}) == stored
    legal_holds.release_hold(COMMAND, standing.pk)
    assert bot.put(path, change) != stored


def test_under_a_hold_an_agent_may_repeat_and_add_details_but_drop_no_alias(app, bot):
    bot.put(LENA, {"name": DETAILS["name"]})
    hold(app)

    assert bot.put(LENA, DETAILS).items() >= DETAILS.items()
    assert bot.put(LENA, {"aliases": None}, 409)["code"] == "held"
    assert bot.put(LENA, {})["aliases"] == ["tg:1"]


def test_a_held_persons_name_from_metadata_is_replaced_neither_by_a_put_nor_by_a_new_memory(app, bot):
    tree.configure(COMMAND, app, {"name_key": "name"})
    MemoryFactory(tenant=app, user_id="lena", metadata={"name": "Lena Example"})
    hold(app)

    bot.put(LENA, {"name": "Someone"}, 409)
    bot.add("Likes tea", user_id="lena", metadata={"name": "Someone"})
    assert Person.objects.get().name == "Lena Example"


def test_staff_cannot_wipe_a_held_persons_details_either(app, bot, support):
    bot.put(LENA, DETAILS)
    hold(app)
    lena = Person.objects.get(user_id="lena")

    form = {"name": "", "email": lena.email, "seen": directory.hash_details(lena)}
    assert "legal hold" in support.post(url("describe_person", lena.digest), form).text
    assert Person.objects.get(user_id="lena").name == "Lena Example"
