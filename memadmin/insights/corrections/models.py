"""What staff said was wrong."""

from django.db import models

from memadmin.memories.models import AboutMemory


class Retraction(AboutMemory):
    """A wording that was corrected or deleted as wrong. Its `errors` outlive the memory, and its text does not."""

    text = models.TextField(blank=True)
    correction = models.TextField(blank=True)
    errors = models.JSONField(default=list)  # Its wrong claims, each word a keyed hash.
