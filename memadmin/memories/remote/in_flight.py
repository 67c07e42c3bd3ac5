"""Tracks the adds that are on their way to Mem0, so that a tenant's deletion is not verified before they land."""

import time
from collections.abc import Iterable, Sequence
from datetime import timedelta

from django.db.models import Q
from django.utils import timezone

from memadmin.backends.memory import Memory
from memadmin.backends.querysets import in_scopes
from memadmin.backends.remote import writes
from memadmin.core.errors import Problem, Unavailable
from memadmin.memories.stores import Stores
from memadmin.tenants.models import RemoteAdd

UNANSWERED_TIMEOUT = timedelta(minutes=15)  # By then, an add that Mem0 never answered has landed or failed.
QUEUED_TIMEOUT = timedelta(hours=24)  # The same limit for an add that Mem0 says it is still working on.
_POLLS = 10


def begin_adds(memories: Iterable[Memory]) -> list[RemoteAdd]:
    """Record that these are about to be sent. Call it in the transaction that checks that their tenant is active."""
    apps = {(memory.project_id, memory.app_id or "") for memory in memories}
    until = timezone.now() + UNANSWERED_TIMEOUT
    return RemoteAdd.objects.bulk_create(RemoteAdd(project_id=pk, app_id=app_id, until=until) for pk, app_id in apps)


def end_adds(adds: Sequence[RemoteAdd], problem: Problem | None = None, *, event: str = "") -> None:
    """Record how Mem0 answered. The adds stay in flight if it gave an `event` to poll, or left them in doubt."""
    if not adds or (isinstance(problem, Unavailable) and problem.in_doubt):
        return
    these_adds = Q(pk__in=[add.pk for add in adds])
    if event:
        RemoteAdd.objects.filter(these_adds).update(event=event, until=timezone.now() + QUEUED_TIMEOUT)
    else:
        RemoteAdd.objects.filter(these_adds | Q(until__lt=timezone.now())).delete()


def end_event(project_id: int, event: str) -> None:
    """Note that Mem0 has finished the add that it gave this event for."""
    if event:
        RemoteAdd.objects.filter(project=project_id, event=event).delete()


def wait_for_adds(stores: Stores) -> Unavailable | None:
    """Wait a moment for the adds to one project, and return the fault to report if some may still land."""
    if not stores.uses_mem0:
        return None
    [backend] = stores.remotes
    adds = RemoteAdd.objects.filter(in_scopes(backend.scopes), until__gt=timezone.now())
    for _ in range(_POLLS):
        for add in adds.exclude(event=""):
            if backend.client.poll_event(add.event).event:
                break  # The others are checked in the next poll.
            add.delete()
        if not adds.exists():
            return None
        time.sleep(writes.POLL_SECONDS)
    return Unavailable(f"{backend.capabilities.title} has yet to finish an add that it was sent.", code="in_flight")
