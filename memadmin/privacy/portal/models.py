"""A person's visit to the portal."""

from django.db import models
from django.utils import timezone

from memadmin.agents.models import Key
from memadmin.core.limits import ID_LENGTH
from memadmin.tenants.models import Tenant


class Visit(models.Model):
    """A single-use link and, once its button is pressed, the session that takes its place."""

    digest = models.CharField(max_length=64, unique=True)  # Of the link's token, and then of the session's.
    key = models.ForeignKey(Key, models.CASCADE, related_name="+")  # That asked for the link.
    project = models.ForeignKey(Tenant, models.CASCADE, related_name="+")
    app_id = models.CharField(max_length=ID_LENGTH, blank=True)
    user_id = models.CharField(max_length=ID_LENGTH)
    person = models.CharField(max_length=32, db_index=True)  # That id's digest.
    created_at = models.DateTimeField(default=timezone.now)
    opened_at = models.DateTimeField(null=True)
    expires_at = models.DateTimeField(db_index=True)
    browser = models.CharField(max_length=64, blank=True)  # A cookie's digest. Blank if the browser kept none.
