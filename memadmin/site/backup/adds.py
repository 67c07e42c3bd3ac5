"""Stops the adds that wait for the extractor in a backup, where finishing them would undo a delete."""

from django.db import transaction

from memadmin.agents.extraction import cancelling
from memadmin.agents.extraction.models import Extraction
from memadmin.site.backup.replay import Replay


@transaction.atomic
def stop(replay: Replay) -> None:
    if "resumable_adds" not in replay.ledger:
        return
    resumable = set(replay.ledger["resumable_adds"])
    unfinished = Extraction.objects.filter(cancelling.UNFINISHED, created_at__lte=replay.ledger["made_at"])
    for job in unfinished.select_related("key__agent__tenant"):
        if job.pk not in resumable:
            cancelling.cancel([job.pk])
            replay.note(job.key.agent.tenant.chain, "add")
