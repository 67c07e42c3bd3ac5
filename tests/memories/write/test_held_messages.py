"""Messages that left no fact, under a legal hold."""

import pytest
from django.utils import timezone

from memadmin.agents.extraction import sources
from memadmin.agents.extraction.models import SourceMessage
from memadmin.core.access import COMMAND
from memadmin.people import directory, legal_holds
from tests.barriers import barrier


@pytest.mark.django_db(transaction=True)
def test_a_hold_that_comes_while_messages_are_pruned_keeps_its_persons(app):
    for user_id in ("alice", "bob"):
        person = directory.get_or_create_person(app.project.pk, "web", user_id)
        said = {"project": app.project, "app_id": "web", "person": person.digest, "place": 0, "role": "user"}
        SourceMessage.objects.create(**said, text=f"Of {user_id}", drop_at=timezone.now())

    with barrier(sources, "chunks", lambda: legal_holds.place_on_id(COMMAND, app, "alice", reference="CASE-1")):
        assert sources.prune_messages() == 1

    assert SourceMessage.objects.get().text == "Of alice"
