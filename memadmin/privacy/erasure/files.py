"""Removes deleted data from the database's files and from the bucket, and reports the result as a receipt gives it."""

import logging
from typing import Any

from django.core.files.storage import storages
from django.db import DatabaseError

from memadmin.core.db import vacuum
from memadmin.core.db.locks import exclusive_lock
from memadmin.core.outages import detect_outage
from memadmin.memories import maintenance
from memadmin.people import data_registry
from memadmin.privacy.erasure.models import CLEAN, NOT_CLEAN, UNCHECKED, Erasure

logger = logging.getLogger(__name__)

NOT_PERMITTED = "not_permitted"
# How long a step waits for other connections. A large database gets one try a day, and a backup may be reading it.
PATIENCE_SECONDS = 20
LONG_PATIENCE_SECONDS = 15 * 60


def is_quick_to_rewrite() -> bool:
    return vacuum.is_quick_to_rewrite(_list_tables())


def scrub_database() -> dict[str, str]:
    """Rewrite the tables that store personal data, once any other rewrite has ended."""
    try:
        patience = PATIENCE_SECONDS if is_quick_to_rewrite() else LONG_PATIENCE_SECONDS
        with exclusive_lock("rewrite"):
            maintenance.compact_text_index()
            if vacuum.rewrite_tables(_list_tables(), patience):
                return {"status": CLEAN}
    except vacuum.TablesNotRewritten as skipped:
        fault = "PostgreSQL did not let this role write these tables anew, so deleted rows are still in their files: "
        fault += f"{skipped}. Make it the owner of the database, and remove any view, trigger or publication on them."
        return {"status": NOT_CLEAN, "code": NOT_PERMITTED, "fault": fault}
    except DatabaseError:
        logger.exception("The rewrite of the database's files failed")
        fault = "The files could not be written anew. That needs their size in free space."
        return {"status": UNCHECKED, "fault": fault}
    fault = "Another program is reading the database, so deleted rows are still in its files."
    return {"status": NOT_CLEAN, "fault": fault}


def sweep_bucket() -> dict[str, str] | None:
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
        return {"status": NOT_CLEAN, "code": NOT_PERMITTED, "fault": fault}
    return {"status": CLEAN} if buckets else None


def _list_tables() -> list[str]:
    declared = (store for source in data_registry.list_data_sources() for store in source.stores)
    stores = [*maintenance.LOCAL_MODELS, Erasure, *declared]
    return list(dict.fromkeys(store._meta.db_table for store in stores if not isinstance(store, str)))
