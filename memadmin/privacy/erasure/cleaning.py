"""The clean-up of the database's files, which ends in a receipt for each erasure that waited for it."""

import logging
from collections.abc import Iterator

from django.db import DatabaseError, transaction
from django.utils import timezone

from memadmin.backends.local.models import Facet, Row, Sketch
from memadmin.backends.local.writing import compact_text_index
from memadmin.core.access import SYSTEM
from memadmin.core.database import scrub
from memadmin.people import holdings
from memadmin.privacy.desk import cases
from memadmin.privacy.erasure import receipts
from memadmin.privacy.erasure.models import CLEAN, NOT_CLEAN, RETRY, UNCHECKED, CleanUp, Erasure

logger = logging.getLogger(__name__)


def next_clean_up() -> CleanUp:
    """Call it inside a transaction. It queues behind the erasures that are waiting, and so they share it."""
    if not (waiting := CleanUp.objects.select_for_update().filter(begun_at=None).first()):
        waiting = CleanUp.objects.create()
        waiting.start()
    return waiting


def work(clean_up: CleanUp) -> Iterator[int]:
    CleanUp.objects.filter(pk=clean_up.pk).update(begun_at=timezone.now())
    files = scrubbed()
    for erasure in clean_up.erasures.all():
        with transaction.atomic():
            again_at = erasure.again_at if files["status"] == CLEAN else timezone.now() + RETRY
            if Erasure.objects.filter(pk=erasure.pk, clean_up=clean_up).update(clean_up=None, again_at=again_at):
                receipt = receipts.issue(erasure, files, again_at)
                if receipt.verified:
                    cases.close_erased(SYSTEM.actor, erasure.pk)
    yield 1


def scrubbed() -> dict[str, str]:
    stores = [Row, Facet, Sketch, Erasure, *(store for holding in holdings.everything() for store in holding.stores)]
    try:
        compact_text_index()
        if scrub(dict.fromkeys(store._meta.db_table for store in stores if not isinstance(store, str))):
            return {"status": CLEAN}
    except DatabaseError:
        logger.exception("The clean-up failed")
        return {
            "status": UNCHECKED,
            "fault": "The files could not be written anew. That needs their size in free space.",
        }
    return {
        "status": NOT_CLEAN,
        "fault": "Another program is reading the database, so deleted rows are still in its files.",
    }
