"""A transactional outbox: messages are stored with the change that they announce, and handled after it commits.

Each consumer has its own copy of a message, so none waits for another. A message is delivered at least once and in no
fixed order, and is deleted when it has been handled. It holds only references, which the consumer looks up afresh.
"""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta

from django.db.models import F, Min, Q, QuerySet
from django.utils import timezone

from memadmin.core.db.chunks import chunks
from memadmin.core.db.locking import locked
from memadmin.core.db.sql import insert_later
from memadmin.core.models import OutboxMessage

logger = logging.getLogger(__name__)

REFS_PER_TURN = 50
FIRST_RETRY = timedelta(minutes=2)  # It doubles with each attempt.
LONGEST_RETRY = timedelta(hours=4)


@dataclass(frozen=True)
class Consumer:
    name: str  # It is stored in the messages, so changing it takes a migration.
    topics: tuple[str, ...]  # It gets each topic that starts with one of these.
    # It is given a tenant's key and some of its messages, outside any transaction. If it raises, they come again.
    handle: Callable[[int, Sequence[OutboxMessage]], None]


_CONSUMERS: list[Consumer] = []


def register_consumer(consumer: Consumer) -> Consumer:
    """Register a consumer. Its module must be imported by its app's `AppConfig.ready`."""
    _CONSUMERS.append(consumer)
    return consumer


def build_messages(topic: str, tenant_id: int, refs: Iterable[str]) -> list[OutboxMessage]:
    """Return an unsaved message for each consumer of the topic and each chunk of references. It makes no query."""
    names = [consumer.name for consumer in _CONSUMERS if topic.startswith(consumer.topics)]
    return [
        OutboxMessage(consumer=name, tenant_id=tenant_id, topic=topic, refs=chunk)
        for chunk in chunks(refs)
        for name in names
    ]


def publish(topic: str, tenant_id: int, refs: Iterable[str]) -> None:
    """Store a message for each consumer of the topic. Call it in the transaction of the change itself."""
    insert_later(build_messages(topic, tenant_id, refs))


def deliver_due(consumer: Consumer, among: Q | None = None) -> int:
    """Give one turn to each tenant that has messages for the consumer, and return how many were handled.

    Turns follow one another. So call it from several tasks, each `among` some tenants, to keep the slow ones apart.
    """
    due = _select_due(consumer).filter(among or Q())
    oldest_by_tenant = due.values("tenant_id").annotate(oldest=Min("pk")).order_by("oldest")
    return sum(_take_turn(consumer, row["tenant_id"]) for row in oldest_by_tenant)


def _take_turn(consumer: Consumer, tenant_id: int) -> int:
    messages = _claim(consumer, tenant_id)
    if not messages:
        return 0
    try:
        consumer.handle(tenant_id, messages)
    except Exception:
        logger.exception("The outbox's consumer %s failed for tenant %s", consumer.name, tenant_id)
        return 0
    OutboxMessage.objects.filter(pk__in=[message.pk for message in messages]).delete()
    return len(messages)


@locked()
def _claim(consumer: Consumer, tenant_id: int) -> list[OutboxMessage]:
    """Postpone a tenant's next messages to their retry, which hides them from other workers, and return them."""
    due = _select_due(consumer).filter(tenant_id=tenant_id).order_by("pk")
    messages = _fill_turn(list(due.select_for_update(skip_locked=True)[:REFS_PER_TURN]))
    if messages:
        doublings = min(messages[0].attempts, 10)
        retry_at = timezone.now() + min(FIRST_RETRY * 2**doublings, LONGEST_RETRY)
        claimed = OutboxMessage.objects.filter(pk__in=[message.pk for message in messages])
        claimed.update(due_at=retry_at, attempts=F("attempts") + 1)
    return messages


def _fill_turn(waiting: list[OutboxMessage]) -> list[OutboxMessage]:
    """Return the first messages that fit in a turn. One that has failed goes alone, so that it fails no other again."""
    turn = waiting[:1]
    for message in waiting[1:]:
        ref_count = sum(len(taken.refs) for taken in [*turn, message])
        if ref_count > REFS_PER_TURN or message.attempts or turn[0].attempts:
            break
        turn.append(message)
    return turn


def _select_due(consumer: Consumer) -> QuerySet[OutboxMessage]:
    return OutboxMessage.objects.filter(consumer=consumer.name).exclude(due_at__gt=timezone.now())
