"""Keeps the messages that facts came from, for as long as one of those facts is kept."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any

from django.db.models import Exists, F, Min, OuterRef, QuerySet
from django.utils import timezone

from memadmin.agents import events
from memadmin.agents.extraction.models import Extraction, SourceMessage
from memadmin.agents.extraction.prompts import Guidance
from memadmin.agents.messages.turns import Turn
from memadmin.backends.contract import Outcome, Status
from memadmin.backends.memory import Memory
from memadmin.backends.querysets import in_scopes
from memadmin.core.access import Access, Permission
from memadmin.core.db.chunks import chunks
from memadmin.core.db.contention import LONG_WAIT, LockBusy, delete_unlocked, locked_if_free
from memadmin.memories import people_index
from memadmin.memories.masking.policy import MaskingPolicy
from memadmin.memories.models import Revision
from memadmin.people import data_registry, directory, legal_holds
from memadmin.people.models import Person
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import AccessibleTenants

UNUSED_LIFETIME = timedelta(days=1)  # Of a message that no fact came of.
SHOWN = 20

FactLink = SourceMessage.facts.through


def store_messages(
    job: Extraction, template: Memory, turns: Sequence[Turn], fields: Mapping[str, Any], guidance: Guidance
) -> None:
    """Store a conversation. `template` is a memory in the scope that its facts will have."""
    person = directory.get_subject_digest(template) or ""
    scope = {"project_id": template.project_id, "app_id": template.app_id or "", "person": person}
    shared = scope | {"extraction": job, "drop_at": timezone.now() + UNUSED_LIFETIME}
    messages = [
        SourceMessage(**shared, place=place, role=turn.role, text=turn.text or "", is_named=turn.is_named)
        for place, turn in enumerate(turns)
    ]
    messages[-1].fields = dict(fields)
    messages[-1].guidance = list(guidance.items()) or None
    SourceMessage.objects.bulk_create(messages)


def get_fact_fields(job: Extraction) -> dict[str, Any] | None:
    """Return the fields for each of a job's facts, or None if its messages are gone or it was cancelled."""
    last = job.messages.filter(place=job.total - 1, extraction__state=Extraction.State.RUNNING)
    return last.values_list("fields", flat=True).first()


def get_guidance(job: Extraction) -> Guidance | None:
    """Return what the add asked of the extractor, or None if its messages are gone."""
    last = job.messages.filter(place=job.total - 1).only("extraction", "guidance").first()
    return dict(last.guidance or ()) if last else None


def link_facts(job: Extraction, cited: Sequence[tuple[Outcome, list[SourceMessage]]]) -> None:
    """Link each stored fact to its messages, in the caller's transaction. Any that has gone meanwhile is skipped."""
    stored = [(outcome.memory.handle, messages) for outcome, messages in cited if outcome.status is not Status.WITHHELD]
    revisions = Revision.objects.filter(handle__in=[handle for handle, _ in stored])
    first_revisions = dict(revisions.values_list("handle").annotate(Min("pk")))
    remaining = set(job.messages.select_for_update().values_list("pk", flat=True))
    links = {
        (message.pk, first_revisions[handle])
        for handle, messages in stored
        for message in messages
        if message.pk in remaining and handle in first_revisions
    }
    rows = (FactLink(sourcemessage_id=message, revision_id=revision) for message, revision in links)
    FactLink.objects.bulk_create(rows, ignore_conflicts=True)
    job.messages.filter(pk__in={message for message, _ in links}).update(drop_at=None)


def list_source_messages(access: Access, memory: Memory) -> tuple[list[SourceMessage], int]:
    """Return the latest messages that a memory was extracted from, oldest first, and how many there are in all."""
    permissions = AccessibleTenants(access, Permission.READ)
    if MaskingPolicy(permissions).hides(memory):
        return [], 0
    messages = SourceMessage.objects.filter(in_scopes(permissions.scopes), facts__handle=memory.handle).defer("fields")
    latest = list(messages.order_by("-pk")[:SHOWN])
    return latest[::-1], messages.count() if len(latest) == SHOWN else len(latest)


def release_messages(handles: Sequence[str]) -> None:
    """Unlink memories that are being deleted for good, and delete each message that has no other fact."""
    links = FactLink.objects.filter(revision__handle__in=handles)
    cited = set(links.values_list("sourcemessage_id", flat=True))
    links.delete()
    for pks in chunks(sorted(cited)):
        unused = SourceMessage.objects.filter(pk__in=pks, facts=None)
        unused.update(drop_at=timezone.now())
        _exclude_running(unused).delete()


def get_retryable_messages() -> QuerySet[SourceMessage]:
    """Return the unread messages of failed adds that staff can retry. They stay for as long as their event."""
    jobs = Extraction.objects.filter(state=Extraction.State.FAILED, retryable=True, key__revoked_at=None)
    return SourceMessage.objects.filter(extraction__in=jobs, place__gte=F("extraction__position"))


def prune_messages() -> int:
    """Delete the messages that led to no fact, and the jobs whose events have gone. Return how many messages."""
    now = timezone.now()
    old = Extraction.objects.filter(created_at__lt=now - events.LIFETIME).exclude(state=Extraction.State.RUNNING)
    _change_by_app(SourceMessage.objects.filter(extraction__in=old), lambda messages: messages.update(extraction=None))
    delete_unlocked(old.filter(~Exists(SourceMessage.objects.filter(extraction=OuterRef("pk")))))
    due = _exclude_running(SourceMessage.objects.filter(drop_at__lte=now))
    due = due.exclude(pk__in=get_retryable_messages().values("pk"))
    return _change_by_app(due, _delete_unless_held)


def _change_by_app(messages: QuerySet[SourceMessage], change: Callable[[QuerySet[SourceMessage]], int]) -> int:
    """Change the messages a chunk at a time, each under its app's lock, and return how many were changed."""
    changed = 0
    for project_id, app_id in list(messages.values_list("project", "app_id").distinct()):
        lock_path = Tenant.objects.get(pk=project_id).get_app_lock_path(app_id)
        of_app = messages.filter(project=project_id, app_id=app_id)
        with suppress(LockBusy):  # The app is left for the next time.
            for pks in chunks(list(of_app.values_list("pk", flat=True))):
                with locked_if_free(lock_path, seconds=LONG_WAIT):
                    changed += change(of_app.filter(pk__in=pks))
    return changed


def _delete_unless_held(messages: QuerySet[SourceMessage]) -> int:
    unheld = messages.exclude(person__in=legal_holds.find_held_digests(messages.values_list("person", flat=True)))
    speakers = set(unheld.values_list("person", flat=True))
    _, counts = unheld.delete()
    # The people of whom nothing is left are taken off the list.
    remembered = Revision.objects.filter(person=OuterRef("digest"))
    people = Person.objects.filter(~Exists(remembered), digest__in=speakers, project__connection=None)
    unlisted = [person.digest for person in people if not data_registry.must_stay_listed(person)]
    people_index.drop_people_without_data(unlisted)
    return counts.get(SourceMessage._meta.label, 0)


def _exclude_running(messages: QuerySet[SourceMessage]) -> QuerySet[SourceMessage]:
    """Leave out the messages of running jobs, which still need them however long the server was down."""
    return messages.exclude(extraction__state=Extraction.State.RUNNING)
