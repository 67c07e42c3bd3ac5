"""Stores the files that were uploaded to be imported."""

from django.core.files.storage import Storage, storages
from django.db import models

from memadmin.core.jobs import Job
from memadmin.core.storage.locations import Placed
from memadmin.tenants.models import Staff, Tenant


def upload_storage() -> Storage:
    return storages["uploads"]


class DateOrder(models.TextChoices):
    DMY = "dmy", "Day first: 01/02/2025 is 1 February"
    MDY = "mdy", "Month first: 01/02/2025 is 2 January"


class Upload(Job, Placed):
    """An import job.

    It runs twice: to check the file and, once someone has confirmed the preview, to store its rows.
    """

    staff = models.ForeignKey(Staff, models.PROTECT, related_name="+")
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+")
    file = models.FileField(storage=upload_storage, blank=True)
    report = models.FileField(storage=upload_storage, blank=True)  # It names the file's fields, so it goes with it.
    date_order = models.CharField(max_length=3, choices=DateOrder, blank=True)
    namespaces = models.JSONField(default=list)  # Patterns for LangGraph's items. They go with the file too.
    confirmed = models.BooleanField(default=False)
    tally = models.JSONField(default=dict)

    @property
    def awaits_confirmation(self) -> bool:
        return self.state == self.State.DONE and not self.confirmed

    @property
    def stored_file(self) -> tuple[Storage, str] | None:
        return (upload_storage(), self.file.name) if self.file.name else None

    def save_progress(self, **fields: object) -> None:
        """Save what a step found, unless another worker has the job by now."""
        self._save_if_leased(**fields)
