"""Short ways to look at a project whose memories are at a fake of Mem0."""

from datetime import timedelta
from itertools import count

import time_machine
from django.utils import timezone

from memadmin.memories.remote import reconciliation
from memadmin.trail.models import Event
from tests.fakes.service import ALWAYS, Reply


def handle(project, row):
    return f"{project.pk}.{row['id']}"


def outcomes(action):
    """How each event of an action went, oldest first: its outcome, with its code if it has one."""
    events = Event.objects.filter(action=action).order_by("pk")
    return [" ".join(filter(None, [event.outcome, event.details.get("code")])) for event in events]


def let_the_worker_look(minutes=1):
    with time_machine.travel(timezone.now() + timedelta(minutes=minutes)):
        reconciliation.reconcile_due()


def lose_answer(mem0, method, path="", after=0):
    """Make Mem0 carry out such a call, and be down from its answer on, until it is mended."""
    answer, calls = mem0.answer, count()

    def answer_and_go_down(request):
        body = answer(request)
        if request.is_like(method, path) and next(calls) == after:
            mem0.fail(500, times=ALWAYS)
            raise Reply(500, {"detail": "Scripted failure."})
        return body

    mem0.answer = answer_and_go_down
