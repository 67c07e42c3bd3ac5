"""One small table of the jobs that are running, so that a worker finds its next ones in a single read."""

import logging
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime, timedelta

from django import db
from django.db import models
from django.db.models import Exists, F, OuterRef, Window
from django.db.models.functions import RowNumber
from django.utils import timezone

from memadmin.core.db.locking import locked

logger = logging.getLogger(__name__)

LEASE = timedelta(seconds=60)
HEARTBEAT_SECONDS = 20


class QueuedJob(models.Model):
    """A pointer to a running job. The job's own row decides who has it, and a lost entry is made again from that."""

    id = models.BigAutoField(primary_key=True)
    model = models.CharField(max_length=100)  # The label of the job's model.
    job_id = models.PositiveBigIntegerField()
    lane = models.CharField(max_length=10)
    owner = models.TextField(blank=True)  # org[/project[/app]]
    one_at_a_time = models.BooleanField(default=False)
    queued_at = models.DateTimeField(default=timezone.now)
    leased_until = models.DateTimeField(null=True)  # The job's, as of when it was last taken or let go.
    attempts = models.PositiveSmallIntegerField(default=0)  # The same.
    alive_until = models.DateTimeField(null=True)  # Moved on by the heartbeat of the process that has the job.

    class Meta:
        constraints = [models.UniqueConstraint(fields=["model", "job_id"], name="one_queue_entry_per_job")]


def select_ready() -> models.QuerySet[QueuedJob]:
    """Return the entries of the jobs that a worker may take now, oldest first."""
    now = timezone.now()
    earlier = QueuedJob.objects.filter(model=OuterRef("model"), owner=OuterRef("owner"), pk__lt=OuterRef("pk"))
    free = QueuedJob.objects.exclude(leased_until__gt=now).exclude(alive_until__gt=now)
    return free.filter(models.Q(one_at_a_time=False) | ~Exists(earlier)).order_by("pk")


def list_next(per_owner: int) -> list[QueuedJob]:
    """Return each owner's first few ready entries in each lane, so that no backlog hides another's job."""
    place = Window(RowNumber(), partition_by=[F("lane"), F("owner")], order_by="pk")
    return list(select_ready().annotate(place=place).filter(place__lte=per_owner))


@contextmanager
def keep_alive(entry: models.QuerySet[QueuedJob]) -> Iterator[None]:
    """Send a heartbeat during a block, so that nobody takes over a job whose step or pause outlasts its lease."""
    ended = threading.Event()
    heart = threading.Thread(target=_beat, args=(entry, ended), name="heartbeat", daemon=True)
    heart.start()
    try:
        yield
    finally:
        ended.set()
        heart.join()


def _beat(entry: models.QuerySet[QueuedJob], ended: threading.Event) -> None:
    alive_until = None
    while not ended.wait(HEARTBEAT_SECONDS):
        alive_until = timezone.now() + LEASE
        _update(entry, alive_until)
    if alive_until:
        _update(entry.filter(alive_until=alive_until), None)


def _update(entry: models.QuerySet[QueuedJob], alive_until: datetime | None) -> None:
    try:
        with closing(db.connection), locked():
            entry.update(alive_until=alive_until)
    except db.Error:
        logger.exception("Could not store a job's heartbeat")
