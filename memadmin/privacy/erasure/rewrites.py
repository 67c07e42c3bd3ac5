"""The rewrite of a large database's files, which waits for the daily window and ends in final receipts."""

import time
from collections.abc import Iterator
from datetime import datetime

from django.conf import settings
from django.utils import timezone

from memadmin.core.access import SYSTEM
from memadmin.core.db.locking import locked, name_lock, require_locked
from memadmin.core.db.locks import exclusive_lock
from memadmin.core.errors import Unavailable
from memadmin.core.jobs import job_handler
from memadmin.privacy.erasure import files, hold_waits, receipts
from memadmin.privacy.erasure.models import CLEAN, Erasure, Receipt, Rewrite
from memadmin.privacy.requests import records

State = Rewrite.State

SCHEDULE_LOCK = name_lock("rewrite")


def schedule_rewrite() -> Rewrite:
    """Return the next rewrite. One that has begun may already have copied what has just been deleted."""
    require_locked(SCHEDULE_LOCK)
    return Rewrite.objects.filter(begun_at=None).first() or Rewrite.objects.create(due_at=_choose_time())


def start_due_rewrite() -> None:
    """Start the rewrite whose time has come, even if its window passed while no worker ran."""
    now = timezone.now()
    states = [State.DRAFT, State.FAILED] if settings.REWRITE_WINDOW.is_open(now) else [State.DRAFT]
    for rewrite in Rewrite.objects.filter(state__in=states, due_at__lte=now):
        rewrite.start()


def rewrite_now() -> list[Receipt]:
    """Rewrite the files for every erasure that waits, here or in a worker, and return the latest receipt of each."""
    waiting = list(Erasure.objects.filter(rewrite__isnull=False).order_by("pk"))
    for rewrite in Rewrite.objects.filter(pk__in={erasure.rewrite_id for erasure in waiting}).order_by("pk"):
        rewrite.start()
        while rewrite.state == State.RUNNING:
            rewrite.run()
            time.sleep(0.1)
            rewrite.refresh_from_db()
        if rewrite.state == State.FAILED:
            raise Unavailable(f"The rewrite stopped. {rewrite.error}", code="clean_up_failed")
    return [receipt for erasure in waiting if (receipt := erasure.receipt)]


@job_handler(Rewrite)
def run_rewrite(rewrite: Rewrite) -> Iterator[int]:
    # SQLite cannot renew a lease during VACUUM. A second worker waits here, and then finds nothing left to do.
    with exclusive_lock("scheduled_rewrite"):
        with locked(SCHEDULE_LOCK):
            Rewrite.objects.filter(pk=rewrite.pk).update(begun_at=timezone.now())
        waiting = list(rewrite.erasures.all())
        if waiting:
            result = files.scrub_database()
            for erasure in waiting:
                _issue_final_receipt(rewrite, erasure, result)
    yield 1


def close_request(receipt: Receipt) -> None:
    """Close the privacy request behind a verified receipt. Its deadline does not wait for a scheduled rewrite."""
    if receipt.verified:
        records.close_erased(SYSTEM.actor, receipt.erasure_id)


def _issue_final_receipt(rewrite: Rewrite, erasure: Erasure, result: dict[str, str]) -> None:
    with locked(*hold_waits.list_lock_paths(erasure), SCHEDULE_LOCK):
        current = rewrite.erasures.filter(pk=erasure.pk).first()  # A later round may have moved it to the next rewrite.
        if current:
            retry = None if result["status"] == CLEAN else schedule_rewrite()
            current.save_fields(rewrite_id=retry and retry.pk)
            close_request(receipts.reissue_receipt(current, result, retry))


def _choose_time() -> datetime:
    now = timezone.now()
    window = settings.REWRITE_WINDOW
    is_used = Rewrite.objects.filter(begun_at__gte=window.get_last_start(now)).exists()
    return now if window.is_open(now) and not is_used else window.get_next_start(now)
