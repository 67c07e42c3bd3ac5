"""The clean-up of the database's files, which ends in a receipt for each erasure that waited for it."""

import logging
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from django.core.files.storage import storages
from django.db import DatabaseError
from django.utils import timezone

from memadmin.core.access import SYSTEM
from memadmin.core.db.locking import locked
from memadmin.core.db.vacuum import TablesNotRewritten, rewrite_tables
from memadmin.core.jobs import job_handler
from memadmin.core.outages import detect_outage
from memadmin.memories import maintenance
from memadmin.people import data_registry
from memadmin.privacy.erasure import receipts
from memadmin.privacy.erasure.models import CLEAN, NOT_CLEAN, RETRY, UNCHECKED, CleanUp, Erasure
from memadmin.privacy.requests import records

logger = logging.getLogger(__name__)

_NOT_PERMITTED = "not_permitted"
_AWAITING_OPERATOR = timedelta(hours=1)  # Each try locks the tables, and only the operator can change its result.


def queue_clean_up() -> CleanUp:
    """Return a clean-up that is queued behind the waiting erasures, so that they share it. Needs a transaction."""
    waiting = CleanUp.objects.select_for_update().filter(begun_at=None).first()
    if not waiting:
        waiting = CleanUp.objects.create()
        waiting.start()
    return waiting


@job_handler(CleanUp)
def run_clean_up(clean_up: CleanUp) -> Iterator[int]:
    CleanUp.objects.filter(pk=clean_up.pk).update(begun_at=timezone.now())
    files = scrub_database()
    bucket = _sweep_bucket()
    for erasure in clean_up.erasures.all():
        with locked(erasure.tenant.lock_path):
            retry_times = [erasure.again_at, _get_retry_time(files), _get_retry_time(bucket)]
            again_at = min(filter(None, retry_times), default=None)
            if Erasure.objects.filter(pk=erasure.pk, clean_up=clean_up).update(clean_up=None, again_at=again_at):
                receipt = receipts.issue_receipt(erasure, files, again_at, bucket)
                if receipt.verified:
                    records.close_erased(SYSTEM.actor, erasure.pk)
    yield 1


def scrub_database() -> dict[str, str]:
    """Rewrite the tables that store personal data, and return the result for the receipt."""
    stores = [Erasure, *(store for source in data_registry.list_data_sources() for store in source.stores)]
    try:
        stores = [*maintenance.prepare_scrub(), *stores]
        if rewrite_tables(dict.fromkeys(store._meta.db_table for store in stores if not isinstance(store, str))):
            return {"status": CLEAN}
    except TablesNotRewritten as skipped:
        fault = "PostgreSQL did not let this role write these tables anew, so deleted rows are still in their files: "
        fault += f"{skipped}. Make it the owner of the database."
        return {"status": NOT_CLEAN, "code": _NOT_PERMITTED, "fault": fault}
    except DatabaseError:
        logger.exception("The clean-up failed")
        fault = "The files could not be written anew. That needs their size in free space."
        return {"status": UNCHECKED, "fault": fault}
    fault = "Another program is reading the database, so deleted rows are still in its files."
    return {"status": NOT_CLEAN, "fault": fault}


def _sweep_bucket() -> dict[str, str] | None:
    """Delete the old versions of uploads and exports, where those are kept in a bucket."""
    names = [store for source in data_registry.list_data_sources() for store in source.stores if isinstance(store, str)]
    buckets: list[Any] = [storages[name] for name in names if hasattr(storages[name], "delete_old_versions")]
    try:
        for bucket in buckets:
            bucket.delete_old_versions()
    except Exception as error:
        cause = detect_outage(error)
        if not cause:
            raise
        fault = f"Old versions of deleted files may remain. {cause} Its key must list and delete versions."
        return {"status": NOT_CLEAN, "code": _NOT_PERMITTED, "fault": fault}
    return {"status": CLEAN} if buckets else None


def _get_retry_time(result: dict[str, str] | None) -> datetime | None:
    if not result or result["status"] == CLEAN:
        return None
    return timezone.now() + (_AWAITING_OPERATOR if result.get("code") == _NOT_PERMITTED else RETRY)
