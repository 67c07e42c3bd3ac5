import csv
import io
import math
from datetime import date, timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from memadmin.agents.keys.api_keys import issue_key
from memadmin.agents.models import Key
from memadmin.agents.usage import monthly_usage
from memadmin.core.access import COMMAND
from memadmin.site.tenant_admin.counts import TenantCounter
from memadmin.site.tenant_admin.sorting import ORDERS
from memadmin.tenants.models import Connection
from tests.canaries import find_canaries
from tests.factories import MemoryFactory, TenantFactory
from tests.pages import add_many, htmx, url
from tests.site.tenant_admin.steps import count_all


def rows(client, **query):
    return {row.tenant.slug: row for row in client.get(url("tenants", **query)).context["rows"]}


def used(tenant, **counts):
    monthly_usage.add_usage(tenant.pk, monthly_usage.get_month(timezone.now()), monthly_usage.UsageCounts(**counts))


def test_each_tenant_has_its_own_figures_and_those_below_it(sign_in, app, other_app, project):
    TenantFactory(path=app.path, memory_quota=4, call_quota=100)
    TenantFactory(path=project.path, memory_quota=10)
    add_many(app, 3)
    MemoryFactory(tenant=other_app)
    MemoryFactory(tenant=project)
    used(app, calls=10, errors=2)
    used(other_app, errors=1)
    for days in (3, 300, None):
        issue_key(COMMAND, app, agent="bot", days=days)
    count_all()

    found = rows(sign_in())

    assert {slug: (r.totals.memories, r.totals.people, r.errors, r.expiring) for slug, r in found.items()} == {
        "acme": (5, 5, 3, 1),
        "bot": (5, 5, 3, 1),
        "kiosk": (1, 1, 1, 0),
        "web": (3, 3, 2, 1),
    }
    assert (found["web"].fullest.percent, found["bot"].fullest.percent) == (75, 10)
    assert found["web"].active_at is not None


def test_forty_partners_take_as_many_queries_as_two(sign_in, app, other_app, other_project):
    def queries():
        count_all()
        with CaptureQueriesContext(connection) as made:
            operator.get(url("tenants", sort="memories"))
        return [each["sql"] for each in made]

    operator = sign_in()
    few = queries()
    for number in range(40):
        partner = TenantFactory(path=f"org{number % 3}/p{number % 7}/app{number}", call_quota=5)
        MemoryFactory(tenant=partner)
        issue_key(COMMAND, partner, agent="bot", days=1)

    many = queries()

    assert len(many) == len(few)
    assert not [sql for sql in many if "local_row" in sql or "people_person" in sql]


def test_every_column_sorts_both_ways(sign_in, app, other_app):
    add_many(app, 2)
    MemoryFactory(tenant=other_app)
    count_all()
    operator = sign_in()

    assert list(rows(operator, sort="memories"))[-2:] == ["web", "kiosk"]
    assert list(rows(operator, sort="-memories"))[:2] == ["kiosk", "web"]
    assert list(rows(operator, sort="-name")) == ["web", "kiosk", "bot", "acme"]
    for order in (*ORDERS, *(f"-{name}" for name in ORDERS), "\0"):
        assert len(rows(operator, sort=order)) == 4
    assert "kiosk" not in operator.get(url("tenants", q="WEB"), headers=htmx("workspace")).text


SHOWN = {
    "backend": lambda row: row.backend or None,
    "memories": lambda row: row.totals and row.totals.memories,
    "people": lambda row: row.totals and row.totals.people,
    "active": lambda row: row.active_at,
    "errors": lambda row: row.errors,
    "expiring": lambda row: row.expiring,
    "quota": lambda row: row.fullest and row.fullest.used / row.fullest.quota,
}


def test_the_order_is_that_of_the_figures_shown(sign_in, app, other_app, project):
    TenantFactory(path="acme", memory_quota=10)
    TenantFactory(path=other_app.path, call_quota=8)
    lookalike = TenantFactory(path="acme-eu/shop/7")
    add_many(app, 3)
    add_many(lookalike, 4)
    MemoryFactory(tenant=project, user_id="another")
    used(other_app, calls=7, errors=2)
    used(project, errors=1)
    used(lookalike, errors=5)
    for tenant in (app, other_app, lookalike):
        issue_key(COMMAND, tenant, agent="bot", days=3)
    Key.objects.filter(agent__tenant=other_app).update(last_used_at=timezone.now() + timedelta(minutes=1))
    Key.objects.filter(agent__tenant=app).update(last_used_at=timezone.now() - timedelta(minutes=1))
    count_all()
    uncounted = TenantFactory(path="new/remote/phone")
    Connection.objects.create(project=uncounted.project, kind=Connection.Kind.SERVER, url="http://mem0.invalid")
    operator = sign_in()
    tree = rows(operator)

    for column, figure in SHOWN.items():
        known = [slug for slug, row in tree.items() if figure(row) is not None]
        unknown = [slug for slug in tree if slug not in known]
        for order, descends in ((column, column != "backend"), (f"-{column}", column == "backend")):
            expected = sorted(known, key={slug: figure(tree[slug]) for slug in known}.get, reverse=descends)
            assert list(rows(operator, sort=order)) == expected + unknown, order


def test_a_partners_admin_sees_no_trace_of_anyone_else(sign_in, app, other_app, project):
    TenantFactory(path="acme", name="Zyxorg")
    add_many(other_app, 7)
    MemoryFactory(tenant=project, app_id="zyxstray")
    used(other_app, calls=3)
    count_all()
    partner = sign_in("admin", app)

    assert {slug: row.totals.memories for slug, row in rows(partner).items()} == {"web": 0}
    for address in (*map(url, ("tenants", "usage_csv", "new_tenant", "new_partner")), url("tenant", app.pk)):
        text = partner.get(address).getvalue().decode().lower()
        assert ("kiosk" in text, find_canaries(text)) == (False, []), address
    assert {partner.get(url("tenant", other.pk)).status_code for other in (other_app, project)} == {404}


def test_the_page_never_calls_mem0_and_keeps_the_last_counts_through_an_outage(sign_in, app, project, mem0, connect):
    connect(project, mem0)
    for app_id in ("web", "web", "stray"):
        mem0.seed(f"Fact {len(mem0.rows)}", app_id=app_id)
    count_all()
    mem0.fail(503, times=math.inf)
    count_all()
    mem0.requests.clear()

    found = rows(sign_in())

    assert (found["bot"].totals.memories, found["web"].totals.memories) == (3, 2)
    assert [name for name, _ in found["bot"].strays] == ["stray"]
    assert found["bot"].stored_count.fault
    assert mem0.requests == []


def test_a_project_is_not_counted_again_until_it_is_due(app, other_project):
    assert [TenantCounter.count_due() for _ in range(3)] == [1, 1, 0]


@pytest.mark.parametrize(("name", "cell"), [("Café, Ltd", "Café, Ltd"), ("=1+1", "'=1+1")])
def test_usage_by_month_is_a_spreadsheet(sign_in, app, name, cell):
    TenantFactory(path=app.path, name=name)
    monthly_usage.add_usage(app.pk, date(2026, 3, 1), monthly_usage.UsageCounts(9, 4, 1))

    text = sign_in().get(url("usage_csv")).getvalue().decode("utf-8-sig")

    assert list(csv.reader(io.StringIO(text)))[1:] == [["2026-03", app.path, cell, "9", "4", "1"]]
