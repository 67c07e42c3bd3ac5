"""Runs the state machine in one process, on each backend.

The run is seeded. For a longer one with new seeds: `pytest tests/promises --hypothesis-profile thorough`.
On 9724f1a it finds, among others, a held person's address wiped by an agent, a delete by `agent_id` that takes people's
memories, a key that reads a suspended app or writes a deleted one, and a verified erasure of nobody.
"""

import pytest
from django.core.cache import cache
from django.core.management import call_command
from hypothesis import HealthCheck, settings
from hypothesis.stateful import run_state_machine_as_test

from memadmin.agents.usage import activity
from memadmin.memories.traces import recorder
from memadmin.privacy.access.models import export_storage
from tests.factories import TenantFactory
from tests.promises.machine import Promises


@pytest.mark.sweep
@pytest.mark.parametrize(("backend", "share"), [("local", 6), ("platform", 30), ("mem0_server", 30)])
def test_every_promise_holds_after_any_mix_of_acts(
    request, backend, share, transactional_db, connect, monkeypatch, tmp_path, receiver
):
    monkeypatch.setitem(vars(export_storage()), "location", str(tmp_path))
    fake = None if backend == "local" else request.getfixturevalue(backend)

    def start_afresh():
        call_command("flush", interactive=False, verbosity=0)
        cache.clear()
        activity.buffer.drain()
        recorder.buffer.drain()
        project = TenantFactory(path="acme/bot")
        if fake:
            fake.rows.clear()
            connect(project, fake)
        return Promises(project, fake, receiver)

    size = settings(
        max_examples=settings().max_examples // share, stateful_step_count=30, suppress_health_check=list(HealthCheck)
    )
    run_state_machine_as_test(start_afresh, settings=size)
