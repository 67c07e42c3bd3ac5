"""Short ways to look at a project whose memories are at a fake of Mem0."""

from datetime import timedelta

import time_machine
from django.utils import timezone

from memadmin.memories import pending
from memadmin.trail.models import Event


def handle(project, row):
    return f"{project.pk}.{row['id']}"


def outcomes(action):
    """How each event of an action went, oldest first: its outcome, with its code if it has one."""
    events = Event.objects.filter(action=action).order_by("pk")
    return [" ".join(filter(None, [event.outcome, event.details.get("code")])) for event in events]


def let_the_worker_look(minutes=1):
    with time_machine.travel(timezone.now() + timedelta(minutes=minutes)):
        pending.settle_due()
