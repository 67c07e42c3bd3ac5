import csv

from django.db import connection
from django.test.utils import CaptureQueriesContext

from memadmin.agents.keys.api_keys import issue_key
from memadmin.core.access import COMMAND
from memadmin.trail.models import Event
from tests.factories import MemoryFactory, StaffFactory
from tests.pages import url


def sheet(client):
    return list(csv.DictReader(client.post(url("access_review")).getvalue().decode("utf-8-sig").splitlines()))


def test_it_lists_only_the_tenants_roles_and_keys_and_only_looks_taken_there(sign_in, app, other_app):
    ana, auditor = sign_in("support", app, email="=ana@example.com"), sign_in("auditor", app, email="bo@example.com")
    StaffFactory(email=ana.staff.email, role="admin", tenant=other_app)
    for tenant in (app, other_app):
        issue_key(COMMAND, tenant, agent="bot")

    ana.get(url("memory", MemoryFactory(tenant=other_app).handle))
    rows = sheet(auditor)
    assert [(row["role"], row["tenant"], row["sees"], row["last_looked"]) for row in rows] == [
        ("support", app.path, "memories", ""),
        ("auditor", app.path, "audit log", ""),
        ("agent", app.path, "memories", ""),
    ]
    assert rows[0]["who"] == "'=ana@example.com"
    assert Event.objects.latest("pk").action == "staff.reviewed"

    ana.get(url("memory", MemoryFactory(tenant=app).handle))
    looked = Event.objects.filter(action="memory.viewed", chain=app.chain).get().at
    assert auditor.get(url("access_review")).context["staff"][0].looked == looked


def test_more_staff_take_no_more_queries(sign_in, app):
    def count():
        with CaptureQueriesContext(connection) as queries:
            operator.get(url("access_review"))
            operator.get(url("staff"))
        return len(queries)

    operator, _ = sign_in(), StaffFactory(role="viewer", tenant=app)
    few = count()
    StaffFactory.create_batch(5, role="viewer", tenant=app)
    assert count() == few
