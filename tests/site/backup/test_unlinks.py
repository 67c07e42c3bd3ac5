import pytest

from memadmin.core.access import COMMAND
from memadmin.people import aliases, legal_holds
from memadmin.people.models import Person
from tests.api.caller import Caller
from tests.factories import MemoryFactory


def digest(user_id):
    return Person.objects.get(user_id=user_id).digest


def link(main, alias):
    aliases.link_alias(COMMAND, digest(main), alias)


def unlink(main, alias):
    aliases.unlink_alias(COMMAND, digest(main), digest(alias))


@pytest.fixture
def served_to(app):
    """Each id has one memory, whose text is that id. `quinn` has the alias `tg:42`."""
    for user_id in ("pat", "quinn", "tg:42"):
        MemoryFactory(tenant=app, user_id=user_id, memory=user_id)
    link("quinn", "tg:42")
    api = Caller(app)
    return lambda user_id: api.listed({"user_id": user_id})


def test_two_people_who_were_unlinked_stay_apart_with_their_own_aliases(history, served_to):
    link("pat", "quinn")
    with history.lost():
        unlink("pat", "quinn")

    assert "unlinks of ids (1)" in history.apply()
    assert (served_to("pat"), served_to("quinn")) == (["pat"], ["quinn", "tg:42"])
    assert history.apply() == "Nothing had to be applied again.\n"


def test_an_alias_that_left_under_a_later_main_id_stays_apart(history, served_to):
    with history.lost():
        link("pat", "quinn")
        unlink("pat", "tg:42")

    history.apply()

    assert [served_to(user_id) for user_id in ("pat", "quinn", "tg:42")] == [["pat"], ["quinn"], ["tg:42"]]


def test_an_unlink_that_was_taken_back_is_not_repeated(history, served_to):
    with history.lost():
        unlink("quinn", "tg:42")
        link("quinn", "tg:42")

    history.apply()

    assert served_to("quinn") == ["quinn", "tg:42"]


def test_an_old_ledger_undoes_no_later_link(history, served_to):
    unlink("quinn", "tg:42")
    history.keep_ledger()
    link("quinn", "tg:42")

    history.apply()

    assert served_to("quinn") == ["quinn", "tg:42"]


def test_a_hold_placed_after_the_unlink_covers_only_its_own_person(history, served_to):
    with history.lost():
        unlink("quinn", "tg:42")
        legal_holds.place_on_person(COMMAND, digest("quinn"), reference="CASE-1")

    history.apply()

    assert legal_holds.find_held_digests([digest("quinn"), digest("tg:42")]) == {digest("quinn")}


def test_ids_that_left_together_and_were_then_unlinked_stay_apart(history, served_to):
    link("pat", "quinn")
    with history.lost():
        unlink("pat", "quinn")
        unlink("quinn", "tg:42")

    history.apply()

    assert [served_to(user_id) for user_id in ("pat", "quinn", "tg:42")] == [["pat"], ["quinn"], ["tg:42"]]


def test_someone_who_was_once_unlinked_stays_erased_under_all_their_ids(history, served_to, run):
    link("pat", "quinn")
    unlink("pat", "quinn")
    with history.lost():
        run("erase", "acme", "--user", "quinn", "--yes")

    assert "unlinks of ids" not in history.apply()
    assert [served_to(user_id) for user_id in ("pat", "quinn", "tg:42")] == [["pat"], [], []]


def test_an_unlink_in_an_app_that_was_then_deleted_does_not_stop_the_restore(history, served_to, run):
    with history.lost():
        unlink("quinn", "tg:42")
        run("tenant", "delete", "acme/bot/web", "--yes")

    history.apply()

    assert not Person.objects.exists()
