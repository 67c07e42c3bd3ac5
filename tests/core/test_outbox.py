from contextlib import suppress
from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from memadmin.core import outbox
from memadmin.core.db.locking import locked
from memadmin.core.models import OutboxMessage
from tests.barriers import elsewhere

pytestmark = [pytest.mark.sql, pytest.mark.django_db]


@pytest.fixture
def subscribe(monkeypatch):
    monkeypatch.setattr(outbox, "_CONSUMERS", [])
    return lambda handle, name="test", topic="memory.": outbox.register_consumer(
        outbox.Consumer(name, (topic,), handle)
    )


class Inbox(list):
    """Keeps each turn's tenant and references, and fails on the reference "bad"."""

    def __call__(self, tenant_id, messages):
        refs = [ref for message in messages for ref in message.refs]
        if "bad" in refs:
            raise RuntimeError
        self.append((tenant_id, refs))


def publish(tenant_id, *refs):
    with locked():
        outbox.publish("memory.added", tenant_id, refs)


def later(**delay):
    return time_machine.travel(timezone.now() + timedelta(**delay))


def test_only_a_committed_message_is_delivered_and_it_is_then_deleted(subscribe):
    inbox = Inbox()
    consumer = subscribe(inbox)
    with suppress(RuntimeError), locked():
        publish(1, "rolled back")
        raise RuntimeError
    publish(1, "kept")
    assert [outbox.deliver_due(consumer) for _ in range(2)] == [1, 0]
    assert (inbox, OutboxMessage.objects.count()) == ([(1, ["kept"])], 0)


def test_a_tenant_waits_for_one_turn_of_anothers_backlog(subscribe):
    inbox = Inbox()
    consumer = subscribe(inbox)
    publish(1, *map(str, range(1_000)))
    publish(2, "first")
    publish(2, "second")
    outbox.deliver_due(consumer)
    assert [(tenant_id, len(refs)) for tenant_id, refs in inbox] == [(1, 200), (2, 2)]


def test_each_consumer_gets_its_own_topics_whatever_the_others_do(subscribe):
    inbox = Inbox()
    failing = subscribe(lambda tenant_id, messages: 1 / 0, "failing")
    working = subscribe(inbox, "working")
    subscribe(inbox, "alerts", "alert.")
    publish(1, "ref")
    assert (outbox.deliver_due(failing), outbox.deliver_due(working)) == (0, 1)
    assert list(OutboxMessage.objects.values_list("consumer", flat=True)) == ["failing"]


def test_a_message_that_fails_is_tried_less_and_less_often_and_holds_up_no_other(subscribe):
    inbox = Inbox()
    consumer = subscribe(inbox)
    for tenant_id, ref in [(1, "bad"), (1, "beside it"), (2, "another's")]:
        publish(tenant_id, ref)
    attempts = []
    for minutes in (0, 1, 3, 6, 8):
        with later(minutes=minutes):
            for _ in range(2):
                outbox.deliver_due(consumer)
        attempts.append(OutboxMessage.objects.earliest("pk").attempts)
    assert attempts == [1, 1, 2, 2, 3]
    assert inbox == [(2, ["another's"]), (1, ["beside it"])]


def test_a_message_whose_worker_died_is_delivered_again(subscribe):
    def die(tenant_id, messages):
        raise SystemExit

    dying = subscribe(die)
    restarted = outbox.Consumer(dying.name, dying.topics, Inbox())
    publish(1, "ref")
    with pytest.raises(SystemExit):
        outbox.deliver_due(dying)
    assert outbox.deliver_due(restarted) == 0
    with later(minutes=3):
        assert outbox.deliver_due(restarted) == 1


@pytest.mark.django_db(transaction=True)
def test_a_second_worker_takes_only_what_the_first_has_not(subscribe):
    inbox = Inbox()
    second = outbox.Consumer("test", (), inbox)
    first = subscribe(lambda tenant_id, messages: elsewhere(lambda: outbox.deliver_due(second)))
    publish(1, "taken")
    publish(2, "free")
    assert (outbox.deliver_due(first), inbox) == (1, [(2, ["free"])])
