"""Stores people, the legal holds on them, and the suppressions that erasure leaves."""

import unicodedata

from django.db import models
from django.utils import timezone

from memadmin.backends.words import fold_letters
from memadmin.core.limits import ID_LENGTH
from memadmin.core.secrets import keyed_hash
from memadmin.core.unicode import list_spellings
from memadmin.tenants.models import LEVELS, Tenant


def person_digest(project_id: int, app_id: str | None, user_id: str) -> str:
    """Return the keyed hash that stands for a person in the audit log and in URLs."""
    return keyed_hash("person", project_id, app_id or None, user_id)


def person_digests(project_id: int, app_id: str | None, user_id: str) -> list[str]:
    """Return the digest of each spelling of an id, for finding what is kept about someone who may have no row."""
    return [person_digest(project_id, app_id, spelling) for spelling in list_spellings(user_id)]


def id_digest(user_id: str) -> str:
    """Return the keyed hash that stands for an id in any app."""
    return keyed_hash("id", user_id)


def fold_text(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


class Person(models.Model):
    digest = models.CharField(max_length=32, unique=True)
    project = models.ForeignKey(Tenant, models.PROTECT, related_name="+")
    app_id = models.CharField(max_length=ID_LENGTH, blank=True)
    user_id = models.CharField(max_length=ID_LENGTH)
    alias_of = models.ForeignKey("self", models.SET_NULL, null=True, related_name="aliases")  # Never of an alias.
    # The id whose alias this one was before both were linked to `alias_of`. It goes back with that one.
    came_with = models.ForeignKey("self", models.SET_NULL, null=True, related_name="+")
    # Each Unicode spelling of an id has its own digest, and so a row. All but one are aliases that point here too.
    # Those are never shown or unlinked, and go wherever that one goes.
    spelling_of = models.ForeignKey("self", models.CASCADE, null=True, related_name="spellings")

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
    plain_label = models.TextField(default="")  # Without accents too. It only finds candidates, never an exact match.

    DETAILS = (
        *("typed_name", "typed_email", "found_name", "found_email", "found_name_at", "found_email_at"),
        *("folded_email", "folded_label", "plain_label"),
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

    @property
    def main(self) -> "Person":
        return self.alias_of or self

    @property
    def shown_aliases(self) -> models.QuerySet["Person"]:
        return self.aliases.filter(spelling_of=None).order_by("user_id")

    def clear_found(self) -> None:
        self.found_name = self.found_email = ""
        self.found_name_at = self.found_email_at = None
        self.refold()

    def refold(self) -> None:
        self.folded_id = fold_text(self.user_id)
        self.folded_email = fold_text(self.email)
        self.folded_label = fold_text(self.label)
        self.plain_label = fold_letters(self.folded_label)


class Hold(models.Model):
    """A legal hold. It names nobody in clear, so it can stay as evidence after an erasure."""

    tenant = models.ForeignKey(Tenant, models.PROTECT, related_name="+")
    digest = models.CharField(max_length=32)  # Of one person, or of an id anywhere in the tenant.
    people = models.JSONField(default=list)  # The digests of those whom it held when it was placed.
    reference = models.CharField(max_length=40)
    placed_by = models.CharField(max_length=40)
    # How far down the tree the role that placed it was given, as `Access.depth` counts. No lower role releases it.
    placed_depth = models.PositiveSmallIntegerField(default=len(LEVELS))
    placed_at = models.DateTimeField(default=timezone.now)
    released_by = models.CharField(max_length=40, blank=True)
    released_at = models.DateTimeField(null=True, db_index=True)


HIDES_DATA = models.Q(erasing=True) | models.Q(unserved=True)  # The suppressions of erasures that have not ended.


class Suppression(models.Model):
    """What may no longer be stored about a person. It is all that is left of one who was erased."""

    digest = models.CharField(max_length=32, unique=True)
    project = models.ForeignKey(Tenant, models.PROTECT, related_name="+")
    app_id = models.CharField(max_length=ID_LENGTH, blank=True)
    erased_at = models.DateTimeField(null=True)  # Refuses whatever is dated before this.
    erasing = models.BooleanField(default=False)  # Refuses everything for the moment.
    # The erasure waits for a legal hold, or for Mem0. Writes are accepted, and what is older stays hidden.
    unserved = models.BooleanField(default=False, db_default=False)
    stopped_at = models.DateTimeField(null=True)  # Refuses everything, because they asked not to be remembered.

    class Meta:
        db_table = "people_marker"
        indexes = [models.Index(fields=["project"], condition=HIDES_DATA, name="unfinished_erasures")]
