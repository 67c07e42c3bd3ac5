"""The choice "this was untrue, so keep agents from storing it again", on each form that has it."""

import pytest

from memadmin.insights.corrections.models import Retraction
from memadmin.memories.write.reasons import ReasonCode
from memadmin.trail.models import Event
from tests.factories import MemoryFactory
from tests.memories.helpers import settle
from tests.memories.views.test_bulk import confirm, draft
from tests.pages import Page, filled, url


@pytest.fixture
def austin(app):
    return MemoryFactory(tenant=app, memory="Lives in Austin")


def is_ticked(response):
    [box] = [attrs for _, attrs in Page(response).elements if attrs.get("name") == "retract"]
    return "checked" in box


def test_it_is_ticked_for_a_correction_and_not_for_a_bulk_delete(support, austin):
    assert is_ticked(support.get(url("correct", austin.handle)))
    assert not is_ticked(draft(support, "delete"))


@pytest.mark.parametrize(("reason", "ticked"), [*((code, True) for code in ReasonCode.values), ("wrong", False)])
def test_a_correction_retracts_by_the_choice_and_not_by_its_reason(support, austin, reason, ticked):
    address = url("correct", austin.handle)
    typed = {"memory": "Lives in Boston", "reason": reason, "retract": "on" if ticked else ""}
    support.post(address, filled(support.get(address), "seen") | typed)
    assert Retraction.objects.exists() is ticked
    assert Event.objects.get(action="memory.corrected").details.get("retract", False) is ticked


def test_a_memory_that_is_no_persons_has_the_choice_too(support, app):
    policy = MemoryFactory(tenant=app, memory="Refunds take 5 days", user_id=None, agent_id="desk")
    assert is_ticked(support.get(url("correct", policy.handle)))
    assert "Retract as wrong" in support.get(url("memory", policy.handle)).text


def test_a_correction_that_leaves_the_words_alone_retracts_nothing(support, austin):
    address = url("correct", austin.handle)
    support.post(address, filled(support.get(address), "seen") | {"tags": "vip", "retract": "on"})
    assert not Retraction.objects.exists()
    assert "retract" not in Event.objects.get(action="memory.corrected").details


@pytest.mark.parametrize(("route", "retracts"), [("delete", False), ("retract", True)])
def test_a_delete_retracts_only_by_its_own_button(support, austin, route, retracts):
    support.post(url(route, austin.handle))
    assert Retraction.objects.exists() is retracts


@pytest.mark.parametrize("ticked", [False, True])
def test_a_bulk_delete_keeps_the_choice_until_mem0_confirms(support, project, platform, connect, ticked):
    connect(project, platform)
    platform.seed("Lives in Austin", user_id="alice")
    platform.hold()
    confirm(support, draft(support, "delete"), reason="wrong", retract="on" if ticked else "")
    platform.release()
    settle()
    assert (platform.texts(), Retraction.objects.exists()) == ([], ticked)
