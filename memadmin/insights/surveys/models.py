"""The job that lists a project at Mem0."""

from django.db import models

from memadmin.core.jobs import Job
from memadmin.tenants.models import Tenant


class Survey(Job):
    """A project's latest listing at Mem0. The next one takes its place."""

    owner_lookup = "project__path"

    project = models.OneToOneField(Tenant, models.CASCADE, related_name="+")
    failures = models.PositiveIntegerField(default=0)  # How many failed in a row before it.
    pages = models.PositiveIntegerField(default=0)  # How many it listed, each of which took a call.
    outdated = models.BooleanField(default=False)  # Something has happened that its counts may have missed.

    @property
    def percent(self) -> int:
        """Return how far it has come. Pages show no more, since an app's staff must not learn the project's size."""
        return min(100 * self.position // self.total, 99) if self.total else 0
