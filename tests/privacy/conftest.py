import json
from datetime import timedelta

import pytest
from django.apps import apps
from django.db.models import F
from django.utils import timezone

from memadmin.privacy.erasure import jobs
from memadmin.privacy.erasure.models import Erasure


def pytest_itemcollected(item):
    item.add_marker("sql")


@pytest.fixture
def erase(run, transactional_db):
    """Erase by command, and return the receipt. A clean-up cannot run inside a test's transaction."""
    return lambda user="alice", *more, at="acme/bot/web": json.loads(run("erase", at, "--user", user, "--yes", *more))


def stored():
    """Every row of every table, as one text."""
    return repr([list(model._default_manager.values_list()) for model in apps.get_models()])


def check_again(after=timedelta()):
    """Run the next round of the only erasure, and return it."""
    Erasure.objects.update(again_at=timezone.now(), created_at=F("created_at") - after)
    jobs.start_due_rounds()
    jobs.run_to_receipt(erasure := Erasure.objects.get())
    return erasure
