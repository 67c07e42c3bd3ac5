"""A withheld write ends when it would have ended had it been stored."""

from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from memadmin.core.access import COMMAND
from memadmin.insights.review.models import ReviewItem
from memadmin.memories.write import trash
from memadmin.people import aliases, directory, legal_holds
from memadmin.privacy.retention import rules, runs
from memadmin.trail.models import Event
from tests.insights.review.steps import memory, say, waiting
from tests.memories.helpers import WRONG, correct

AUSTIN, HELD = "Lives in Austin", "I live in Austin"


def withhold_a_write(api, user_id="alice"):
    say(api, AUSTIN, user_id=user_id)
    handle = trash.delete_memory(COMMAND, memory(AUSTIN).handle, reason=WRONG).memory.handle
    say(api, HELD, user_id=user_id)
    return handle


def whose_are_kept():
    return [item.snapshot["user_id"] for item in ReviewItem.objects.order_by("pk") if item.snapshot]


def days_later(days):
    return time_machine.travel(timezone.now() + timedelta(days=days))


def run_retention(project, **conditions):
    runs.start_run(COMMAND, rules.add_rule(COMMAND, project, conditions).pk).run()


def test_a_delete_all_takes_its_persons_withheld_writes_under_any_of_their_ids(any_backend, api):
    withhold_a_write(api)
    withhold_a_write(api, "bob")
    aliases.link_alias(COMMAND, ReviewItem.objects.earliest("pk").person, "tg:2")
    api.delete("/v1/memories/?user_id=alice&run_id=another")
    assert whose_are_kept() == ["alice", "bob"]
    api.delete("/v1/memories/?user_id=tg:2")
    assert whose_are_kept() == ["bob"]
    assert Event.objects.get(action="memory.reviewed").details["decision"] == "forgotten"


def test_retention_takes_a_withheld_write_that_it_matches(any_backend, api, project):
    withhold_a_write(api)
    with days_later(3):
        run_retention(project, age_days=5)
        assert whose_are_kept() == ["alice"]
        run_retention(project, age_days=2)
    assert whose_are_kept() == []


def test_a_withheld_write_has_the_trash_window_to_be_decided_in(api, project):
    window = project.undo_window.days
    say(api, AUSTIN)
    trash.delete_memory(COMMAND, memory(AUSTIN).handle, reason=WRONG)
    with days_later(window - 1):
        say(api, HELD)
    with days_later(window + 1):
        assert (trash.purge_due(), whose_are_kept()) == (1, ["alice"])
    with days_later(2 * window):
        trash.purge_due()
        assert whose_are_kept() == []
        say(api, HELD)
        assert waiting() == [("relearned", HELD)]


def test_deleting_the_retracted_memory_for_good_takes_the_writes_that_repeat_it(api):
    trash.purge_memory(COMMAND, withhold_a_write(api))
    assert whose_are_kept() == []


def test_a_held_update_goes_with_the_memory_whose_metadata_it_carries(api):
    withhold_a_write(api)
    say(api, "Likes tea", metadata={"note": "private"})
    api.put(f"/v1/memories/{memory('Likes tea').id}/", {"text": "I moved back to Austin"})
    assert "private" in str(list(ReviewItem.objects.values()))
    trash.purge_memory(COMMAND, trash.delete_memory(COMMAND, memory("Likes tea").handle).memory.handle)
    assert ("private" in str(list(ReviewItem.objects.values())), whose_are_kept()) == (False, ["alice"])


def test_under_a_legal_hold_a_forgotten_write_leaves_the_queue_and_goes_after_the_release(api, project):
    say(api, AUSTIN)
    digest = directory.get_subject_digest(correct(memory(AUSTIN), memory="Lives in Boston"))
    say(api, HELD)
    hold = legal_holds.place_on_person(COMMAND, digest, reference="CASE-1")
    api.delete("/v1/memories/?user_id=alice")
    trash.purge_due()
    assert (waiting(), whose_are_kept()) == ([], ["alice"])
    legal_holds.release_hold(COMMAND, hold.pk)
    trash.purge_due()
    assert whose_are_kept() == []


@pytest.mark.parametrize("path", ["retention", "trash"])
def test_a_legal_hold_keeps_a_withheld_write_from_retention_and_the_trash_window(api, project, path):
    withhold_a_write(api)
    legal_holds.place_on_id(COMMAND, project, "alice", reference="CASE-1")
    with days_later(400):
        run_retention(project, age_days=1) if path == "retention" else trash.purge_due()
    assert waiting() == [("relearned", HELD)]
