"""A person, with the name and email address that staff find them by."""

import unicodedata

from django.db import models

from memadmin.core.limits import ID_LENGTH
from memadmin.core.secrets import keyed_hash
from memadmin.tenants.models import Tenant


def person_digest(project_id: int, app_id: str | None, user_id: str) -> str:
    """Stands for a person in the audit log and in URLs."""
    return keyed_hash("person", project_id, app_id or None, user_id)


def fold(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


class Person(models.Model):
    digest = models.CharField(max_length=32, unique=True)
    project = models.ForeignKey(Tenant, models.PROTECT, related_name="+")
    app_id = models.CharField(max_length=ID_LENGTH, blank=True)
    user_id = models.CharField(max_length=ID_LENGTH)

    # What staff type wins over what is found in metadata.
    typed_name = models.CharField(max_length=ID_LENGTH, blank=True)
    typed_email = models.CharField(max_length=ID_LENGTH, blank=True)
    found_name = models.CharField(max_length=ID_LENGTH, blank=True)
    found_email = models.CharField(max_length=ID_LENGTH, blank=True)
    # When the memory that gave each was created, so that editing or restoring an older one brings no old address back.
    found_name_at = models.DateTimeField(null=True)
    found_email_at = models.DateTimeField(null=True)

    # Folded here, because SQLite knows letter case only in ASCII.
    folded_id = models.TextField(db_index=True)
    folded_email = models.TextField(db_index=True)
    folded_label = models.TextField(db_index=True)

    DETAILS = (
        *("typed_name", "typed_email", "found_name", "found_email", "found_name_at", "found_email_at"),
        *("folded_email", "folded_label"),
    )

    @property
    def name(self) -> str:
        return self.typed_name or self.found_name

    @property
    def email(self) -> str:
        return self.typed_email or self.found_email

    @property
    def label(self) -> str:
        return self.name or self.user_id

    def clear_found(self) -> None:
        self.found_name = self.found_email = ""
        self.found_name_at = self.found_email_at = None
        self.refold()

    def refold(self) -> None:
        self.folded_id, self.folded_email, self.folded_label = fold(self.user_id), fold(self.email), fold(self.label)
