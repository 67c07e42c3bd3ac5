"""Stops the adds that wait for the extractor in a backup, where finishing them would undo a delete."""

from django.db import transaction

from memadmin.agents.extraction import cancellation
from memadmin.agents.extraction.models import Extraction
from memadmin.site.backup.ledger.replay import Replay


@transaction.atomic
def stop(replay: Replay) -> None:
    if "resumable_adds" not in replay.ledger:
        return
    resumable = set(replay.ledger["resumable_adds"])
    unfinished = Extraction.objects.filter(cancellation.UNFINISHED, created_at__lte=replay.ledger["made_at"])
    for job in unfinished.select_related("key__agent__tenant"):
        if job.pk not in resumable:
            cancellation.cancel([job.pk])
            replay.note(job.key.agent.tenant.chain, "add")
