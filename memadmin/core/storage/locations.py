"""Remembers where a row's files were put, so that a machine that looks elsewhere never takes them for deleted."""

from django.conf import settings
from django.core.files.storage import Storage
from django.db import connection, models

from memadmin.core.errors import Conflict


def get_storage_location() -> str:
    """Return where this machine stores files. On SQLite that is blank, since they move with the database's folder."""
    return "" if connection.vendor == "sqlite" else (settings.FILES or str(settings.DATA_DIR)).rstrip("/")


class Placed(models.Model):
    place = models.TextField(blank=True)  # On PostgreSQL, blank is unknown, so the file must be found.

    class Meta:
        abstract = True

    @property
    def stored_file(self) -> tuple[Storage, str] | None:
        """One of its files, if it should have any by now."""
        raise NotImplementedError

    @property
    def is_stored_elsewhere(self) -> bool:
        if self.place == get_storage_location() or not self.stored_file:
            return False
        storage, name = self.stored_file
        return not storage.exists(name)  # If it does, it was copied, or is mounted under another path.

    def require_stored_here(self) -> None:
        if self.is_stored_elsewhere:
            raise Conflict(
                "An upload or an export was stored where this machine does not look. "
                "Give every machine the same MEMADMIN_FILES.",
                code="files_elsewhere",
            )
