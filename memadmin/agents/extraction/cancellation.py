"""Stops the unfinished adds that a delete-all or a retention rule covers, so that no retry brings them back."""

from collections.abc import Sequence

from django.db.models import Q

from memadmin.agents.extraction.models import Extraction, SourceMessage
from memadmin.backends.filter_evaluation import matches
from memadmin.backends.filters import Filter
from memadmin.backends.querysets import in_scopes
from memadmin.core.db.chunks import chunks
from memadmin.memories import hooks
from memadmin.memories.stores import Stores
from memadmin.memories.write import edits
from memadmin.people import aliases

UNFINISHED = Q(state=Extraction.State.RUNNING) | Q(state=Extraction.State.FAILED, retryable=True)
_CANCELLED = "A delete or a retention rule covered these messages before they were read, so no more was stored."


def cancel_matching(stores: Stores, where: Filter, narrow: hooks.MemorySelector) -> None:
    """Cancel the adds that match. An add's last message has the ids and fields that its facts would get."""
    unfinished = Extraction.objects.filter(UNFINISHED)
    last = SourceMessage.objects.filter(in_scopes(stores.scopes), extraction__in=unfinished, fields__isnull=False)
    for pks in chunks(list(last.values_list("pk", flat=True))):
        messages = list(last.filter(pk__in=pks).select_related("project__parent"))
        rows = [{**(row.fields or {}), "app_id": row.app_id or None, "memory": row.text} for row in messages]
        drafts = [edits.build_memory(message.project, row) for message, row in zip(messages, rows, strict=True)]
        memories = aliases.use_main_ids(drafts)
        matching = [memory for memory in memories if matches(where, memory)]
        if matching:
            due = narrow(matching)
            cancel_extractions(
                [message.extraction_id for message, memory in zip(messages, memories, strict=True) if memory in due]
            )


def cancel_extractions(job_ids: Sequence[int | None]) -> None:
    unfinished = Extraction.objects.filter(UNFINISHED, pk__in=job_ids)
    unfinished.update(state=Extraction.State.FAILED, retryable=False, error=_CANCELLED, leased_until=None)


hooks.DELETE_ALL_HOOKS.append(cancel_matching)
