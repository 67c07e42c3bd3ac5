from importlib import import_module

import pytest
from django.db import connection
from django.db.migrations.loader import MigrationLoader

from memadmin.core.db.locking import locked
from memadmin.core.models import OutboxMessage
from memadmin.insights.review import scans
from memadmin.insights.review.models import ReviewItem
from memadmin.memories.models import Revision
from memadmin.site.periodic_tasks import PERIODIC_TASKS
from tests.api.caller import Caller
from tests.barriers import elsewhere
from tests.factories import MemoryFactory
from tests.insights.review.steps import CARD, say, waiting
from tests.site.tenant_admin.steps import delete

pytestmark = pytest.mark.sql


@pytest.mark.postgresql
@pytest.mark.django_db(transaction=True)
def test_a_write_that_commits_after_a_later_one_is_reviewed(app, other_app):
    def overtake():
        MemoryFactory(tenant=other_app, memory=f"Quick {CARD}")
        return scans.follow_changes()

    with locked(app.lock_path):
        MemoryFactory(tenant=app, memory=f"Slow {CARD}")
        assert Revision.objects.count() == 1
        assert elsewhere(overtake) == 1
    assert waiting() == [("sensitive", f"Quick {CARD}"), ("sensitive", f"Slow {CARD}")]


def test_a_project_at_mem0_is_followed_apart_from_the_local_ones(app, other_project, platform, connect):
    connect(app.project, platform)
    MemoryFactory(tenant=app, memory=f"Remote {CARD}")
    MemoryFactory(tenant=other_project, memory=f"Local {CARD}")
    platform.requests.clear()

    assert PERIODIC_TASKS["follow_writes"].work() == 1
    assert platform.requests == []
    assert PERIODIC_TASKS["follow_mem0_writes"].work() == 1
    assert sorted(waiting()) == [("sensitive", f"Local {CARD}"), ("sensitive", f"Remote {CARD}")]


def test_a_call_leaves_one_message_that_has_only_handles(api):
    say(api, ["Likes tea", "Likes jam"])
    message = OutboxMessage.objects.get()
    assert (message.topic, set(message.refs)) == ("memory.added", {row.handle for row in Revision.objects.all()})


def test_feedback_on_a_memory_that_was_reviewed_is_followed(app):
    memory = MemoryFactory(tenant=app)
    assert waiting() == []
    Caller(app).post("/v1/feedback/", {"memory_id": memory.id, "feedback": "NEGATIVE"})
    assert waiting() == [("feedback", memory.text)]


def test_a_deleted_tenants_messages_are_dropped(app):
    MemoryFactory(tenant=app, memory=f"Pays with {CARD}")
    delete(app)
    assert (waiting(), OutboxMessage.objects.count()) == ([], 0)


@pytest.mark.django_db(transaction=True)
def test_an_upgrade_keeps_what_lay_past_the_bookmarks(app):
    seen, unseen = (MemoryFactory(tenant=app, memory=f"Pays with {CARD}", user_id=name) for name in ("ann", "bea"))
    rated = MemoryFactory(tenant=app)
    Caller(app).post("/v1/feedback/", {"memory_id": rated.id, "feedback": "NEGATIVE"})
    Revision.objects.filter(handle=rated.handle).delete()
    OutboxMessage.objects.all().delete()
    migration = import_module("memadmin.insights.migrations.0011_bookmarks_to_outbox")
    old_apps = MigrationLoader(None).project_state(migration.Migration.dependencies).apps
    bookmark = old_apps.get_model("insights", "Bookmark")
    with connection.schema_editor() as editor:
        editor.create_model(bookmark)
        bookmark.objects.create(table="memories_revision", last=Revision.objects.get(handle=seen.handle).pk)
        bookmark.objects.create(table="memories_feedback", last=0)
        migration.publish_unreviewed(old_apps, editor)
        editor.delete_model(bookmark)

    waiting()

    assert set(ReviewItem.objects.values_list("handle", flat=True)) == {unseen.handle, rated.handle}
