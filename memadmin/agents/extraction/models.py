"""A project's extractor, its jobs, and the messages that facts were extracted from."""

from datetime import timedelta

from django.core.serializers.json import DjangoJSONEncoder
from django.db import models
from django.utils import timezone

from memadmin.core.job_queue import LEASE
from memadmin.core.jobs import Job
from memadmin.core.limits import ID_LENGTH
from memadmin.memories.models import Revision
from memadmin.tenants.models import Tenant


class Extractor(models.Model):
    """A project's extractor. With no URL it is off, and only keeps the instructions, which an agent may set first."""

    project = models.OneToOneField(Tenant, models.CASCADE, related_name="+")
    url = models.CharField(max_length=500, blank=True)
    model = models.CharField(max_length=ID_LENGTH, blank=True)
    encrypted_key = models.TextField(blank=True)
    instructions = models.TextField(blank=True)
    categories = models.JSONField(default=list)  # As `custom_categories`. With none, Mem0's defaults apply.
    used_at = models.DateTimeField(null=True)
    fault = models.TextField(blank=True)  # What went wrong when it was last used.


class AppInstructions(models.Model):
    """What the extractor is told about one app, beside the project's instructions."""

    app = models.OneToOneField(Tenant, models.CASCADE, related_name="+")
    text = models.TextField()


class Extraction(Job):
    """An add whose facts are being extracted. Its position counts messages."""

    lane = Job.Lane.MODEL

    key = models.ForeignKey("agents.Key", models.CASCADE, related_name="+")
    fault = models.TextField(blank=True)  # Why some messages were stored as they are.
    instructed = models.BooleanField(default=False)  # Whether the add, or its project at the time, had instructions.
    only_adds = models.BooleanField(default=False)  # Its facts supersede nothing.
    waits = models.PositiveSmallIntegerField(default=0)  # How often it has waited for the endpoint, at this position.
    retryable = models.BooleanField(default=False)  # It failed because the model did, and keeps its messages.

    def find_owner(self) -> str:
        """Return the app that the add is for, since a project's key may write for many."""
        paths = self.messages.values_list("project__path", "app_id")
        return "/".join(filter(None, paths.first() or ()))

    def postpone(self, pause: timedelta = LEASE) -> None:
        """End this run, and leave the job to be taken again when a new lease has run out."""
        leased = self._row().filter(leased_until=self.leased_until)
        leased.update(leased_until=timezone.now() + pause, attempts=0, waits=self.waits)

    def save_fields(self, **fields: object) -> None:
        """Save these fields, unless another worker has the job by now."""
        self._save_if_leased(**fields)


class SourceMessage(models.Model):
    """One turn of a conversation. All that the extractor keeps about a person is here."""

    project = models.ForeignKey(Tenant, models.CASCADE, related_name="+")
    app_id = models.CharField(max_length=ID_LENGTH, blank=True)
    person = models.CharField(max_length=32, blank=True, db_index=True)  # The subject's digest.
    extraction = models.ForeignKey(Extraction, models.SET_NULL, null=True, related_name="messages")
    place = models.PositiveSmallIntegerField()  # In its conversation, from 0.
    role = models.CharField(max_length=10)
    text = models.TextField()
    is_named = models.BooleanField(default=False)  # Its text starts with the speaker's name.
    # The ids and metadata for every fact. Only a conversation's last message has them, until it has been read.
    fields = models.JSONField(null=True, encoder=DjangoJSONEncoder)
    # The add's own instructions, kept like `fields`. As pairs of a name and a value, all of it can be redacted.
    guidance = models.JSONField(null=True)
    # Each fact's first revision, which follows it through the trash and a change of handle.
    facts = models.ManyToManyField(Revision, related_name="+")
    at = models.DateTimeField(default=timezone.now)
    drop_at = models.DateTimeField(null=True, db_index=True)  # Null once a fact has come of it.
