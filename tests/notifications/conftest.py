import pytest

from memadmin.core.access import COMMAND
from memadmin.notifications.webhooks import endpoints
from memadmin.notifications.webhooks.models import EventType


def pytest_itemcollected(item):
    item.add_marker("sql")


@pytest.fixture
def subscribe(receiver):
    """`subscribe(app)` makes an endpoint for every event, at the receiver. It has its secret on it."""

    def subscribe(tenant, *event_types, path="/", access=COMMAND, **fields):
        types = event_types or EventType.values
        endpoint, secret = endpoints.create_endpoint(
            access, tenant, url=receiver.url + path, name="", event_types=types, **fields
        )
        endpoint.secret = secret
        return endpoint

    return subscribe
