"""What follows an erasure's round: a receipt, with the files rewritten first if that is quick, and otherwise later."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from django.utils import timezone

from memadmin.core.db.locking import locked
from memadmin.core.jobs import job_handler
from memadmin.privacy.erasure import files, hold_waits, receipts, rewrites
from memadmin.privacy.erasure.models import CLEAN, RETRY, SCHEDULED, CleanUp, Erasure

_AWAITING_OPERATOR = timedelta(hours=1)  # Each try locks the tables, and only the operator can change its result.


def queue_clean_up() -> CleanUp:
    """Return a clean-up that is queued behind the waiting erasures, so that they share it. Needs a transaction."""
    # The row's lock keeps it from beginning before this commits. One that another erasure has locked is not waited for.
    waiting = CleanUp.objects.select_for_update(skip_locked=True).filter(begun_at=None).first()
    if not waiting:
        waiting = CleanUp.objects.create()
        waiting.start()
    return waiting


@job_handler(CleanUp)
def run_clean_up(clean_up: CleanUp) -> Iterator[int]:
    CleanUp.objects.filter(pk=clean_up.pk).update(begun_at=timezone.now())
    result = files.scrub_database() if files.is_quick_to_rewrite() else {"status": SCHEDULED}
    bucket = files.sweep_bucket()
    for erasure in clean_up.erasures.all():
        with locked(*hold_waits.list_lock_paths(erasure), rewrites.SCHEDULE_LOCK):
            current = clean_up.erasures.filter(pk=erasure.pk).first()
            if current:
                _issue_receipt(current, result, bucket)
    yield 1


def _issue_receipt(erasure: Erasure, result: dict[str, str], bucket: dict[str, str] | None) -> None:
    retry_times = [erasure.again_at, _get_retry_time(result), _get_retry_time(bucket)]
    again_at = min(filter(None, retry_times), default=None)
    rewrite = rewrites.schedule_rewrite() if result["status"] == SCHEDULED else None
    erasure.save_fields(clean_up_id=None, again_at=again_at, rewrite_id=rewrite and rewrite.pk)
    rewrites.close_request(receipts.issue_receipt(erasure, result, again_at, bucket, rewrite))


def _get_retry_time(result: dict[str, str] | None) -> datetime | None:
    if not result or result["status"] in (CLEAN, SCHEDULED):
        return None
    return timezone.now() + (_AWAITING_OPERATOR if result.get("code") == files.NOT_PERMITTED else RETRY)
