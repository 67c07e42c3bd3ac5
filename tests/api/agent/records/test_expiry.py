from datetime import timedelta

import time_machine
from django.utils import timezone

from memadmin.core.access import COMMAND
from memadmin.core.times import to_milliseconds
from memadmin.insights.surveys import schedule
from memadmin.memories.models import HandleRedirect, Revision, Trashed
from memadmin.memories.write import expiry
from memadmin.people import legal_holds
from memadmin.people.models import Person
from memadmin.site.periodic_tasks import PERIODIC_TASKS
from memadmin.trail.models import Event
from tests.memories.helpers import stored
from tests.worker import run_surveys


def prune():
    """Return how many records went for good."""
    purges = Event.objects.filter(action="memory.purged")
    before = purges.count()
    PERIODIC_TASKS["prune_records"].work()
    schedule.start_now(COMMAND)
    run_surveys()
    return purges.count() - before


def test_an_expired_record_goes_without_a_trace_but_its_audit_events(backend, bot):
    for text in ("first secret", "second secret"):
        bot.remember(id="old", text=text, user_id="alice", expires_at=1000)
    assert prune() == 1
    assert not any(model.objects.exists() for model in (Revision, Trashed, HandleRedirect, Person))
    done = Event.objects.filter(actor="system", outcome="done", action__startswith="memory").order_by("pk")
    assert [event.action for event in done] == ["memory.deleted", "memory.purged"]
    assert prune() == 0


def test_the_rest_stays(backend, bot):
    soon = timezone.now() + timedelta(hours=1)
    bot.remember(id="later", expires_at=to_milliseconds(soon + timedelta(days=1)))
    bot.remember(id="never")
    bot.remember(id="forgotten", expires_at=to_milliseconds(soon))
    bot.forget(id="forgotten")
    bot.add("Only hidden", user_id="alice", infer=False, expiration_date="2020-01-01")
    with time_machine.travel(soon):
        assert prune() == 0
    assert sorted(bot.ids()) == ["later", "never"]
    assert bot.everything() == ["Only hidden"]
    assert Trashed.objects.get().public_id == "forgotten"


def test_a_legal_hold_keeps_its_persons_records_and_no_others(backend, bot, app):
    for name in ("alice", "bob"):
        bot.remember(user_id=name, expires_at=1000)
    legal_holds.place_on_id(COMMAND, app, "alice", reference="CASE-1")
    assert prune() == 1
    assert [record.subject for record in stored()] == ["alice"]


def test_a_record_renewed_at_the_last_moment_is_kept(bot, monkeypatch):
    def commit(*args, real=expiry.commit):
        bot.remember(id="r", text="renewed")
        return real(*args)

    bot.remember(id="r", expires_at=1000)
    monkeypatch.setattr(expiry, "commit", commit)
    assert prune() == 0
    assert bot.ids() == ["r"]
