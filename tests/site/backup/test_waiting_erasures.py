"""A restore beside an erasure, or a mention of its person, that waits for a legal hold."""

import pytest
import time_machine
from django.utils import timezone

from memadmin.core.access import COMMAND
from memadmin.memories.models import Revision
from memadmin.memories.traces import storage
from memadmin.memories.traces.models import Trace
from memadmin.people import legal_holds
from memadmin.people.models import Hold, Person
from memadmin.privacy.erasure import jobs
from memadmin.privacy.erasure.models import Erasure
from tests.api.conftest import api  # noqa: F401
from tests.factories import MemoryFactory
from tests.site.backup.steps import served


@pytest.fixture
def mention(project):
    MemoryFactory(tenant=project, user_id="pat", memory="Pat's own")
    return MemoryFactory(tenant=project, user_id="lena", memory="Sister of Zyxpat")


def erase_pat(project, **choices):
    pat = list(Person.objects.filter(user_id="pat"))
    return jobs.erase_people(COMMAND, project, pat, mentions=jobs.MentionChoices(["Zyxpat"], **choices))


def hold(project, user_id):
    legal_holds.place_on_id(COMMAND, project, user_id, reference=f"{user_id}-1")


def release(user_id):
    """Return the erasure's receipt, once it has gone on."""
    legal_holds.release_hold(COMMAND, Hold.objects.get(reference=f"{user_id}-1").pk)
    with time_machine.travel(Erasure.objects.get().again_at or timezone.now()):
        jobs.start_due_rounds()
        return jobs.run_to_receipt(Erasure.objects.get())


def ask_as_lena(api):  # noqa: F811
    api.post("/v3/memories/search/", {"query": "Tea with Zyxpat", "filters": {"user_id": "lena"}})
    storage.flush()


def test_what_was_stored_during_the_wait_outlives_the_erasure_after_a_restore_too(history, project, mention):
    erasure = erase_pat(project)
    hold(project, "pat")
    erasure.run()
    new = MemoryFactory(tenant=project, user_id="pat", memory="Said meanwhile")
    with history.lost():
        assert release("pat").verified
        assert served() == ["Said meanwhile", "Sister of Zyxpat"]

    history.apply()

    assert served() == ["Said meanwhile", "Sister of Zyxpat"]
    assert set(Revision.objects.values_list("handle", flat=True)) == {mention.handle, new.handle}
    assert Person.objects.filter(user_id="pat").exists()


@pytest.mark.parametrize(("choice", "left"), [("redact", ["Sister of [redacted]"]), ("delete", [])])
def test_a_mention_that_a_hold_keeps_is_still_removed_after_the_release(history, project, mention, api, choice, left):  # noqa: F811
    ask_as_lena(api)
    hold(project, "lena")
    with history.lost():
        assert jobs.run_to_receipt(erase_pat(project, **{choice: [mention.handle]})).only_held

    history.apply()

    assert served() == ["Sister of Zyxpat"]
    assert "zyxpat" not in history.ledger.read_text().lower()
    MemoryFactory(tenant=project, user_id="pat", memory="Pat is back")
    assert release("lena").verified
    assert served() == ["Pat is back", *left]
    assert Person.objects.filter(user_id="pat").exists()
    assert "Zyxpat" not in str(list(Trace.objects.values()))
    assert Erasure.objects.get().sealed == ""


def test_a_mention_is_kept_for_a_hold_that_came_while_its_erasure_waited(history, project, mention):
    with history.lost():
        erasure = erase_pat(project, delete=[mention.handle])
        hold(project, "pat")
        erasure.run()
        hold(project, "lena")

    history.apply()
    Erasure.objects.get().run()

    assert served() == ["Pat's own", "Sister of Zyxpat"]
    assert release("pat").only_held
    assert release("lena").verified
    assert served() == []


def test_an_erasure_that_waited_leaves_the_question_of_someone_who_was_held_meanwhile(history, project, mention, api):  # noqa: F811
    both = {"OR": [{"user_id": "lena"}, {"user_id": "pat"}]}
    api.post("/v3/memories/search/", {"query": "Who has a sister?", "filters": both})
    storage.flush()
    with history.lost():
        erasure = erase_pat(project)
        hold(project, "pat")
        erasure.run()
        hold(project, "lena")
        release("pat")
        traces = list(Trace.objects.values())

    history.apply()

    assert "Who has a sister?" in str(traces)
    assert list(Trace.objects.values()) == traces


def test_at_mem0_a_mention_that_a_hold_keeps_is_still_redacted_after_the_release(history, project, connect, mem0):
    connect(project, mem0)
    MemoryFactory(tenant=project, user_id="pat", memory="Pat's own")
    sister = MemoryFactory(tenant=project, user_id="lena", memory="Sister of Zyxpat")
    hold(project, "lena")
    with history.lost():
        jobs.run_to_receipt(erase_pat(project, redact=[sister.handle]))

    history.apply()

    assert release("lena").verified
    assert mem0.texts() == ["Sister of [redacted]"]
