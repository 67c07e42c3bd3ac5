"""Items that were raised while two ids were one person."""

import pytest

from memadmin.core.access import COMMAND
from memadmin.insights.review import queue, scans
from memadmin.insights.review.models import ReviewItem
from memadmin.memories.stores import Stores
from memadmin.memories.write import edits
from memadmin.people import aliases
from memadmin.people.models import Person
from tests.barriers import barrier
from tests.insights.review.steps import decide, memory, say, waiting
from tests.memories.helpers import correct, texts
from tests.pages import url

AUSTIN, BOSTON = "Lives in Austin", "Lives in Boston"


def digest(user_id):
    return Person.objects.get(user_id=user_id).digest


def link():
    aliases.link_alias(COMMAND, digest("pat"), "quinn")


def unlink():
    aliases.unlink_alias(COMMAND, digest("pat"), digest("quinn"))


@pytest.fixture
def linked(api):
    say(api, [AUSTIN, "Likes tea", "Loves tea"], user_id="pat")
    say(api, BOSTON, user_id="quinn")
    link()


def test_an_unlink_drops_the_pairs_that_cross_it_and_no_other(any_backend, linked, support):
    assert len(waiting()) == 2
    crossing = ReviewItem.objects.get(kind="conflict")
    unlink()
    assert list(ReviewItem.objects.values_list("kind", flat=True)) == ["duplicate"]
    assert support.post(url("decide", crossing.pk), {"decision": "newer"}).status_code == 404
    assert len(texts()) == 4


def test_a_pair_that_outlived_an_earlier_unlink_is_neither_shown_nor_decided(linked, support):
    waiting()
    crossing = ReviewItem.objects.get(kind="conflict")
    Person.objects.update(alias_of=None)
    assert support.post(url("decide", crossing.pk), {"decision": "newer"}).status_code == 409
    assert ([kind for kind, *_ in waiting()], len(texts())) == (["duplicate"], 4)


@pytest.mark.django_db(transaction=True)
def test_an_unlink_while_the_detectors_run_leaves_no_pair_of_two_people(linked):
    with barrier(Stores, "read_vectors", unlink):
        scans.follow_changes()
    assert not ReviewItem.objects.filter(kind="conflict").exists()


def test_a_withheld_write_neither_shows_nor_ends_the_other_persons_retraction(api, linked, support):
    correct(memory(BOSTON), memory="Likes jazz")
    waiting()
    say(api, BOSTON, user_id="pat")
    unlink()
    assert queue.get_page(COMMAND, kind="relearned").entries[0].retraction is None
    decide(support, "accept")
    assert say(api, BOSTON, user_id="quinn")["results"][0]["event"] == "NOOP"


def test_undoing_a_correction_does_not_reach_into_the_other_persons_trash(api, support):
    say(api, AUSTIN, user_id="pat")
    say(api, "I live in Austin", user_id="quinn")
    link()
    corrected = correct(memory(AUSTIN), memory=BOSTON)
    unlink()
    assert "other copy" not in support.get(url("memory", corrected.handle)).text
    edits.revert_memory(COMMAND, corrected.handle, number=1, seen=corrected.fingerprint)
    assert texts() == [AUSTIN]
