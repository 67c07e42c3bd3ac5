"""A restore brings back no revoked token, deleted webhook or old secret, and loses no new one."""

from memadmin.core.access import COMMAND
from memadmin.notifications.webhooks import endpoints
from memadmin.notifications.webhooks.models import Endpoint
from memadmin.tenants.permissions import get_access
from memadmin.tenants.tokens.service_tokens import revoke_token
from tests.api.caller import Caller, Manager
from tests.factories import MemoryFactory, StaffFactory
from tests.worker import send_webhooks


def test_tokens_stay_as_they_last_were(history, app):
    old = Manager("admin", app)
    with history.lost():
        revoke_token(COMMAND, old.key)
        new = Manager("auditor", app, maker=get_access(StaffFactory(role="admin", tenant=app)))

    assert "revoked service tokens (1)" in history.apply()
    old.get("token", 401)
    new.get("audit")
    assert "Nothing had to be applied again." in history.apply()


def test_webhooks_stay_as_they_last_were_whichever_ledger_comes_last(history, app, receiver):
    def create(path):
        return endpoints.create_endpoint(COMMAND, app, url=receiver.url + path, name="", event_types=["memory_add"])

    (deleted, _), (moved, _) = create("/deleted"), create("/old")
    older = history.keep_ledger()
    with history.lost():
        endpoints.delete_endpoint(COMMAND, deleted.pk)
        endpoints.update_endpoint(COMMAND, moved.pk, {"url": f"{receiver.url}/moved"})
        rotated = endpoints.rotate_secret(COMMAND, moved.pk, at_once=True)
        agents = Caller(app, allow_webhooks=True).post(
            "/api/v1/webhooks/projects/bot/", {"url": f"{receiver.url}/new"}, 201
        )

    history.apply()
    history.apply(older)
    MemoryFactory(tenant=app)
    send_webhooks()
    assert sorted(sent.path for sent in receiver.requests) == ["/moved", "/new"]
    assert receiver.verified(rotated, "/moved")
    assert receiver.verified(agents["secret"], "/new")
    assert Endpoint.objects.count() == 3


def test_a_confined_key_stays_confined(history, app):
    with history.lost():
        key = Caller(app, confined_to="alice")

    history.apply()
    key.post("/v2/memories/", {"filters": {"user_id": "bob"}}, 403)
