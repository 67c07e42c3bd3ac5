"""A backup may hold adds that wait for the extractor. A restore finishes them, unless that would undo a delete."""

import pytest

from memadmin.core.access import COMMAND
from memadmin.memories import agent_memories
from tests.agents.extraction.conftest import chat, endpoint  # noqa: F401
from tests.agents.extraction.test_jobs import add, event, work
from tests.api.conftest import api  # noqa: F401
from tests.site.backup.steps import delete_for_good, served

pytestmark = pytest.mark.usefixtures("chat")


@pytest.fixture
def alices(api, chat):  # noqa: F811
    add(api, "Hi", user_id="bob")
    return add(api, "I have asthma")


@pytest.mark.parametrize("finished", [False, True])
def test_a_delete_all_stops_the_persons_add_again(history, api, alices, finished):  # noqa: F811
    with history.lost():
        if finished:
            work()
        api.delete("/v1/memories/?user_id=alice")

    assert "waited for the extractor, now stopped (1)" in history.apply()
    work()
    assert (served(), event(api, alices)["status"]) == (["Said: Hi"], "FAILED")
    assert history.apply() == "Nothing had to be applied again.\n"


def test_a_fact_that_was_deleted_for_good_is_not_drawn_again(history, api, alices):  # noqa: F811
    with history.lost():
        work()
        delete_for_good(agent_memories.get(COMMAND, event(api, alices)["results"][0]["id"]))

    history.apply()
    work()
    assert served() == ["Said: Hi"]


def test_an_old_ledger_leaves_a_later_add(history, api):  # noqa: F811
    history.keep_ledger()
    add(api, "Hi")

    history.apply()
    work()
    assert served() == ["Said: Hi"]
