"""An access export, and its files."""

import uuid
from datetime import datetime, timedelta

from django.core.files.storage import Storage, storages
from django.db import models
from django.utils import timezone

from memadmin.core.jobs import Job
from memadmin.core.limits import ID_LENGTH
from memadmin.core.storage.locations import Placed
from memadmin.privacy.requests.models import PrivacyRequest

LIFETIME = timedelta(days=7)
FORMATS = {"json": "application/json", "html": "text/html; charset=utf-8"}


def export_storage() -> Storage:
    return storages["exports"]


class AccessExport(Job, Placed):
    request = models.ForeignKey(PrivacyRequest, models.PROTECT, related_name="exports")
    actor = models.CharField(max_length=40)
    actor_label = models.CharField(max_length=ID_LENGTH)
    people = models.JSONField(default=list)  # Digests, aliases included.
    handles = models.JSONField(default=list)  # Of the memories in it.
    stem = models.UUIDField(default=uuid.uuid4)  # Known before a file is written, so that none is ever without a row.

    owner_lookup = "request__tenant__path"

    @property
    def expires_at(self) -> datetime:
        return self.created_at + LIFETIME

    @property
    def ready(self) -> bool:
        return self.state == self.State.DONE and timezone.now() < self.expires_at

    @property
    def stored_file(self) -> tuple[Storage, str] | None:
        return (export_storage(), self.file("json")) if self.state == self.State.DONE else None

    def file(self, format: str) -> str:
        return f"{self.stem}.{format}"
