"""Keeps the demo's data and real data in different folders. A marker file marks the demo's."""

from django.conf import settings
from django.db import connection

from memadmin.core.errors import Conflict
from memadmin.tenants.models import Staff, Tenant


def claim_for_demo() -> None:
    """Mark the data folder as the demo's, unless a real installation uses it."""
    if settings.DEMO_MARKER.is_file():
        return
    if _is_in_real_use():
        raise Conflict(
            f"{settings.DATA_DIR} holds a real installation's data, and the demo never mixes with that. "
            "Unset MEMADMIN_DATA_DIR to give the demo a folder of its own, or name an empty one."
        )
    settings.DEMO_MARKER.write_text("This folder holds memadmin's demo. All of its data is made up.\n")


def require_not_demo() -> None:
    if settings.DEMO:
        raise Conflict(
            f"{settings.DATA_DIR} is the demo's folder. Serve it with `memadmin serve --demo`. "
            "For real data, name another folder in MEMADMIN_DATA_DIR, and leave MEMADMIN_DEMO unset."
        )


def _is_in_real_use() -> bool:
    # Its database may be elsewhere, but an installation that has been served leaves its address here.
    if (settings.DATA_DIR / "address").exists():
        return True
    tables = connection.introspection.table_names()
    return any(model._meta.db_table in tables and model._default_manager.exists() for model in (Tenant, Staff))
