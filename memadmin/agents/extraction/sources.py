"""Keeps the messages that facts came from, for as long as one of those facts is kept."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import Exists, F, Min, OuterRef, QuerySet
from django.utils import timezone

from memadmin.agents import events
from memadmin.agents.extraction.instructions import Guidance
from memadmin.agents.extraction.models import Extraction, SourceMessage
from memadmin.agents.messages.capture import Turn
from memadmin.backends.memory import Memory
from memadmin.backends.querysets import in_scopes
from memadmin.core import limits
from memadmin.core.access import Access, Permission
from memadmin.core.db.chunks import chunks
from memadmin.memories import people_index
from memadmin.memories.masking.policy import Veil
from memadmin.memories.models import Revision
from memadmin.people import data_registry, directory, legal_holds
from memadmin.people.models import Person
from memadmin.tenants.permissions import Reach

UNUSED_LIFETIME = timedelta(days=1)  # Of a message that no fact came of.
SHOWN = 20

Link = SourceMessage.facts.through


def keep(job: Extraction, like: Memory, turns: Sequence[Turn], fields: Mapping[str, Any], guidance: Guidance) -> None:
    """`like` is a memory in the scope that the facts will have."""
    about = {"project_id": like.project_id, "app_id": like.app_id or "", "person": directory.digest_of(like) or ""}
    drop_at = timezone.now() + UNUSED_LIFETIME
    messages = [
        SourceMessage(**about, extraction=job, place=place, role=turn.role, text=turn.text or "", drop_at=drop_at)
        for place, turn in enumerate(turns)
    ]
    messages[-1].fields = dict(fields)
    messages[-1].guidance = list(guidance.items()) or None
    SourceMessage.objects.bulk_create(messages)


def fields_of(job: Extraction) -> dict[str, Any] | None:
    """What goes on each of a job's facts, or None if its messages are gone or it was stopped."""
    last = job.messages.filter(place=job.total - 1, extraction__state=Extraction.State.RUNNING)
    return last.values_list("fields", flat=True).first()


def guidance_of(job: Extraction) -> Guidance | None:
    """Return what the add asked of the extractor, or None if its messages are gone."""
    last = job.messages.filter(place=job.total - 1).only("extraction", "guidance").first()
    return dict(last.guidance or ()) if last else None


def link(job: Extraction, cited: Sequence[tuple[Memory, list[SourceMessage]]]) -> None:
    """Call it inside a transaction. A fact or a message that has gone meanwhile is left out."""
    revisions = Revision.objects.filter(handle__in=[memory.handle for memory, _ in cited])
    first = dict(revisions.values_list("handle").annotate(Min("pk")))
    left = set(job.messages.select_for_update().values_list("pk", flat=True))
    links = {
        (message.pk, first[memory.handle])
        for memory, messages in cited
        for message in messages
        if message.pk in left and memory.handle in first
    }
    Link.objects.bulk_create(
        (Link(sourcemessage_id=message, revision_id=revision) for message, revision in links), ignore_conflicts=True
    )
    job.messages.filter(pk__in={message for message, _ in links}).update(drop_at=None)


def behind(access: Access, memory: Memory) -> tuple[list[SourceMessage], int]:
    """The latest messages that a memory was drawn from, in the order said, and how many there are in all."""
    reach = Reach(access, Permission.READ)
    if Veil(reach).hides(memory):
        return [], 0
    messages = SourceMessage.objects.filter(in_scopes(reach.scopes), facts__handle=memory.handle).defer("fields")
    latest = list(messages.order_by("-pk")[:SHOWN])
    return latest[::-1], messages.count() if len(latest) == SHOWN else len(latest)


def release(handles: Sequence[str]) -> None:
    """These memories are being deleted for good, and with them goes each message that has no other fact."""
    links = Link.objects.filter(revision__handle__in=handles)
    cited = set(links.values_list("sourcemessage_id", flat=True))
    links.delete()
    for some in chunks(sorted(cited)):
        unused = SourceMessage.objects.filter(pk__in=some, facts=None)
        unused.update(drop_at=timezone.now())
        _read(unused).delete()


def awaiting_retry() -> QuerySet[SourceMessage]:
    """Return the unread messages of failed adds that staff can retry. They stay for as long as their event."""
    return SourceMessage.objects.filter(
        extraction__state=Extraction.State.FAILED,
        extraction__retryable=True,
        extraction__key__revoked_at=None,
        place__gte=F("extraction__position"),
    )


def prune() -> int:
    """Drop the messages that no fact came of, and the jobs whose events have gone. Says how many messages."""
    now, dropped = timezone.now(), 0
    old = Extraction.objects.filter(created_at__lt=now - events.LIFETIME).exclude(state=Extraction.State.RUNNING)
    while some := list(old.values_list("pk", flat=True)[: limits.CHUNK]):
        Extraction.objects.filter(pk__in=some).delete()
    due = _read(SourceMessage.objects.filter(drop_at__lte=now)).exclude(pk__in=awaiting_retry().values("pk"))
    for some in chunks(list(due.values_list("pk", flat=True))):
        dropped += _drop_unheld(due.filter(pk__in=some))
    return dropped


@transaction.atomic
def _drop_unheld(messages: QuerySet[SourceMessage]) -> int:
    free = messages.exclude(person__in=legal_holds.held(messages.values_list("person", flat=True)))
    speakers = set(free.values_list("person", flat=True))
    _, counts = free.delete()
    _unlist(speakers)
    return counts.get(SourceMessage._meta.label, 0)


def _unlist(digests: set[str]) -> None:
    """Take off the list those people of whom nothing is left, now that their messages are gone."""
    remembered = Revision.objects.filter(person=OuterRef("digest"))
    people = Person.objects.filter(~Exists(remembered), digest__in=digests, project__connection=None)
    people_index.drop_unremembered([person.digest for person in people if not data_registry.outlive(person)])


def _read(messages: QuerySet[SourceMessage]) -> QuerySet[SourceMessage]:
    """A job that waits, however long the server was down, still needs its messages."""
    return messages.exclude(extraction__state=Extraction.State.RUNNING)
