import pytest

from memadmin.core.access import COMMAND
from memadmin.memories.write import bulk, trash
from memadmin.people.directory import get_subject_digest
from memadmin.trail.models import Event
from tests.factories import MemoryFactory
from tests.pages import person_url, url


@pytest.fixture
def memories(app, other_app):
    homes = {"ana": app, "bob": app, "cyd": other_app, "tealeaf": app, "gone": app}
    memories = {
        name: MemoryFactory(tenant=home, user_id=name, memory="Drives a van" if name == "tealeaf" else "Likes tea")
        for name, home in homes.items()
    }
    trash.delete_memory(COMMAND, memories["gone"].handle)
    return memories


def test_a_read_names_everyone_shown_and_nobody_else(support, memories):
    ana, bob = memories["ana"], memories["bob"]
    batch = bulk.create_draft(COMMAND, support.staff, "delete", [bob.handle])
    reads = {
        url("memories"): "ana bob cyd tealeaf",
        url("memories", q="tea"): "ana bob cyd tealeaf",  # The last is offered as a person.
        url("memories", person="ana", open=bob.handle): "ana bob",
        url("memories", tag="nothing"): "",
        url("memory", ana.handle): "ana",
        url("correct", ana.handle): "ana",
        url("add_memory", person=get_subject_digest(ana)): "ana",
        url("purge", memories["gone"].handle): "gone",
        url("trash"): "gone",
        url("people"): "ana bob cyd tealeaf gone",
        url("batch", batch.pk): "bob",
        person_url(bob): "bob",
        person_url(bob, "describe_person"): "bob",
    }
    for address, names in reads.items():
        last = Event.objects.latest("pk").pk
        support.get(address)
        events = Event.objects.filter(pk__gt=last)
        assert {event.actor for event in events} == {support.staff.actor.ref}, address
        assert {each for event in events for each in event.people} == {
            get_subject_digest(memories[n]) for n in names.split()
        }


def test_a_read_across_apps_is_on_each_apps_own_chain(support, memories, other_app):
    support.get(url("memories"))
    event = Event.objects.get(chain=other_app.chain, action="memory.listed")
    assert (event.people, event.memories) == ([get_subject_digest(memories["cyd"])], [memories["cyd"].handle])


def test_the_log_names_those_whose_names_it_showed(sign_in, other_app, memories):
    sign_in("privacy", other_app).get(url("audit"))
    assert Event.objects.get(action="audit.viewed").people == [get_subject_digest(memories["cyd"])]


def test_a_refusal_is_an_event(sign_in, app, memories):
    viewer = sign_in("viewer", app)
    viewer.post(url("delete", memories["ana"].handle))
    event = Event.objects.latest("pk")
    assert (event.chain_id, event.actor, event.outcome) == (app.chain, viewer.staff.actor.ref, "refused")
    assert event.details == {"code": "needs_delete", "route": "delete"}
