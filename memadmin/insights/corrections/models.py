"""What staff said was untrue."""

from django.db import models

from memadmin.core.db.locking import LockPath
from memadmin.memories.models import AboutMemory


class Retraction(AboutMemory):
    """A wording that staff took back. Its keyed hashes outlive the memory, and its text does not."""

    class Fate(models.TextChoices):
        FOUND = "found"  # It is a mere copy, and the backend has yet to take the change.
        TRASHED = "trashed"
        CORRECTED = "corrected"  # A legal hold keeps it out of the trash.
        LEFT = "left"  # It may say something else, or can be neither trashed nor changed.

    # Of a memory that is no person's: a keyed hash of its app, and of its agent or run.
    scope = models.CharField(max_length=32, blank=True, db_index=True)
    text = models.TextField(blank=True)
    correction = models.TextField(blank=True)
    # The fields of `restatements.RetractedText`, as `retractions.to_columns` stores them.
    wordings = models.JSONField(default=list)
    errors = models.JSONField(default=list)
    standing = models.JSONField(default=list)
    allowed = models.JSONField(default=list)

    copies = models.JSONField(null=True)  # The fate of other memories that said it, by handle. None until looked for.
    due_at = models.DateTimeField(null=True, db_index=True)  # When its copies are next processed.
    undone = models.BooleanField(default=False)  # It withholds nothing, and is deleted once its copies are back.
    reread = models.BooleanField(default=False)  # Set by an upgrade, until a periodic task has hashed its text anew.
    # Set by an upgrade: the memory that staff kept in a conflict, until a periodic task narrows this to it.
    rival = models.CharField(max_length=80, blank=True)

    @property
    def lock_path(self) -> LockPath:
        return self.project.get_app_lock_path(self.app_id)
