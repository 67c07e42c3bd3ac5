"""An operator's pages cost what they show, however many tenants there are."""

import pytest
from django.db import connection
from django.utils import timezone

from memadmin.agents.keys.api_keys import get_key_access, issue_key
from memadmin.agents.keys.lookup import find_key
from memadmin.agents.models import Agent, Key
from memadmin.backends.filters import EVERYTHING
from memadmin.core.access import COMMAND, Permission
from memadmin.core.db.locking import locked
from memadmin.core.errors import NotFound
from memadmin.core.web.pagination import PAGE_SIZE
from memadmin.memories.stores import Stores
from memadmin.privacy.retention.models import RetentionRule
from memadmin.site.switcher import SWITCHER_SIZE
from memadmin.site.tenant_admin.sorting import ORDERS
from memadmin.tenants import tree
from memadmin.tenants.models import Connection, Invitation, Membership, Staff, Tenant
from memadmin.tenants.permissions import AccessibleTenants, TenantAccess, list_inactive_apps
from memadmin.trail.models import Chain, Event
from tests.factories import MemoryFactory, TenantFactory
from tests.many_tenants import add_orgs, add_worker_rows
from tests.pages import Page, find, htmx, pages, peek, person_url, url
from tests.test_routes import ROUTES

ORGS = PAGE_SIZE + 5  # Enough to fill a page of any list.
WHOLE_BY_NATURE = {"usage_csv"}
OF_RANDOM_SIZE = {"totp_on"}  # It has a QR code.


@pytest.fixture
def apps(db):
    return add_orgs(range(ORGS))


@pytest.fixture
def operator(sign_in):
    return sign_in()


def add_staff_and_keys(apps):
    """Give each app an admin and a key, which have both acted."""
    agents = Agent.objects.bulk_create(Agent(tenant=app, name="bot") for app in apps)
    keys = Key.objects.bulk_create(Key(agent=agent, prefix=f"k{agent.pk:06}", digest=agent.pk) for agent in agents)
    staff = Staff.objects.bulk_create(Staff(email=f"{app.path.replace('/', '.')}@example.com") for app in apps)
    roles = (Membership(staff=admin, tenant=app, role="admin") for admin, app in zip(staff, apps, strict=True))
    Membership.objects.bulk_create(roles)
    actors = [*(key.ref for key in keys), *(admin.actor.ref for admin in staff)]
    chain = Chain.objects.create(name=f"gone:{apps[0].pk}")
    fields = {"chain": chain, "action": "tenant.updated", "at": timezone.now()}
    events = (Event(seq=n, actor=actor, **fields) for n, actor in enumerate(actors, 1))
    Event.objects.bulk_create(events)


def measure(client, address):
    """Return a page's queries, the rows that they read, the values that they name, and its size."""
    statements = []

    def record(execute, sql, params, many, context):
        statements.append((sql, params or ()))
        return execute(sql, params, many, context)

    with connection.execute_wrapper(record):
        size = len(peek(client, address).getvalue())
    selects = [(sql, params) for sql, params in statements if sql.startswith("SELECT") and " FROM " in sql]
    rows = 0
    with connection.cursor() as cursor:
        for sql, params in selects:
            cursor.execute(sql.partition(" FOR ")[0], params)
            rows += len(cursor.fetchall())
    return len(selects), rows, sum(len(params) for _, params in selects), size


def test_no_page_grows_with_the_number_of_tenants(operator, apps):
    add_worker_rows(apps)
    add_staff_and_keys(apps)
    memory = MemoryFactory(tenant=apps[0], memory="Likes tea")
    routes = (name for name, route in ROUTES.items() if not route.arg and route.get in (200, 302))
    addresses = [url(name) for name in routes if name not in WHOLE_BY_NATURE | OF_RANDOM_SIZE]
    addresses += [
        url("tenants", q="web"),
        url("tenant", apps[0].org.pk),
        *(url("tenants", sort=order) for order in ORDERS),
    ]
    addresses += [url("memories", at=apps[0].path), url("memory", memory.handle), person_url(memory)]
    before = {address: measure(operator, address) for address in addresses}
    more = add_orgs(range(ORGS, 2 * ORGS))
    add_worker_rows(more)
    add_staff_and_keys(more)
    grown = {}
    for address, (queries, *amounts) in before.items():
        now_queries, *now_amounts = measure(operator, address)
        # The margin is for longer ids and totals. One row for each new org would be far past it.
        limits = [amounts[0] + 5, amounts[1] + 5, amounts[2] * 1.02]
        if now_queries > queries or any(now > limit for now, limit in zip(now_amounts, limits, strict=True)):
            grown[address] = (queries, *amounts), (now_queries, *now_amounts)
    assert grown == {}


@pytest.mark.parametrize("route", ["memories", "people"])
def test_a_list_loads_the_tenants_of_its_rows_together(operator, apps, route):
    def count_tenant_queries():
        statements = []
        with connection.execute_wrapper(lambda execute, sql, *rest: statements.append(sql) or execute(sql, *rest)):
            operator.get(url(route))
        return sum(sql.startswith('SELECT "tenants_tenant"') for sql in statements)

    MemoryFactory(tenant=apps[0])
    with_one = count_tenant_queries()
    for app in apps[1:5]:
        MemoryFactory(tenant=app)
    assert count_tenant_queries() == with_one


@pytest.mark.parametrize("orgs", [3, ORGS])
def test_an_operator_is_not_shown_what_a_deleted_project_or_one_at_mem0_left_in_the_local_store(operator, orgs):
    kept, deleted, connected = [app for app in add_orgs(range(orgs)) if app.slug == "web"][-3:]
    memories = [MemoryFactory(tenant=app, memory=f"In {app.org.slug}") for app in (kept, deleted, connected)]
    Tenant.objects.filter(pk__in=[deleted.pk, deleted.parent_id]).update(deleted_at=timezone.now())
    assert find(operator) == [memories[2].text, memories[0].text]
    with pytest.raises(NotFound):
        Stores(COMMAND).get(memories[1].handle)
    Connection.objects.create(project=connected.project, kind=Connection.Kind.SERVER, url="http://mem0.invalid")
    local, remote = Stores(COMMAND).backends
    assert [project_id for project_id, _ in local.keys(EVERYTHING)] == [kept.parent_id]
    assert local.get([memory.key for memory in memories]) == [Stores(COMMAND).get(memories[0].handle)]
    assert remote.scopes == [connected.project.scope]


def test_a_projects_key_loads_only_the_apps_that_are_inactive_or_named(project, django_assert_num_queries):
    live, suspended, replaced = (TenantFactory(path=f"{project.path}/{slug}") for slug in ("live", "paused", "again"))
    tree.suspend(COMMAND, suspended)
    with locked(project.lock_path):
        tree.leave_tombstones(COMMAND, replaced)
    successor = TenantFactory(path=f"{project.path}/again")
    key = find_key(issue_key(COMMAND, project, agent="bot"))
    access = TenantAccess.from_access(get_key_access(key), project, since=timezone.now())
    assert set(list_inactive_apps(project)) == {suspended, replaced, successor}
    tenants = AccessibleTenants(access, Permission.READ)
    assert [scope.without for scope in tenants.scopes] == [{"paused"}]
    with django_assert_num_queries(1):
        assert tenants.home(project.pk, "live") == tenants.home(project.pk, "live") == live
    assert tenants.home(project.pk, "unregistered") == tenants.home(project.pk, replaced.slug) == project


def test_retention_rules_are_paged(operator, apps):
    rules = RetentionRule.objects.bulk_create(RetentionRule(tenant=app, age_days=9) for app in apps)
    first, second = (response.context["rules"] for response in pages(operator, url("retention")))
    assert (len(first), {*first, *second}) == (PAGE_SIZE, set(rules))


def test_invitations_are_paged_apart_from_the_members(operator, apps):
    fields = {"email": "new@example.com", "role": "admin", "expires_at": timezone.now()}
    invited = Invitation.objects.bulk_create(Invitation(tenant=app, digest=app.pk, **fields) for app in apps)
    first = operator.get(url("staff")).context
    second = operator.get(first["invited_pager"].next).context
    assert (first["invitations"], second["invitations"]) == (invited[:PAGE_SIZE], invited[PAGE_SIZE:])
    assert second["members"] == first["members"] != []


def switcher_paths(response):
    return [row.tenant and row.tenant.path for row in response.context["switcher"].rows]


def test_the_switcher_of_a_few_tenants_has_them_all_and_no_search(operator, app):
    response = operator.get(url("memories"))
    assert switcher_paths(response) == [None, *(tenant.path for tenant in app.lineage)]
    assert "switcher-search" not in response.text


def test_the_switcher_of_many_tenants_shows_the_chosen_org_and_searches_the_rest(operator, apps):
    assert len(switcher_paths(operator.get(url("people")))) == 1 + SWITCHER_SIZE
    chosen = operator.get(url("people", at="org050/bot"))
    assert switcher_paths(chosen) == [None, "org050", "org050/bot", "org050/bot/web"]
    found = operator.get(url("switch", q="WEB org054", section="memories:people"), headers=htmx("switcher-rows"))
    assert [row.url for row in found.context["switcher"].rows] == [url("people", at="org054/bot/web")]
    without_script = operator.get(url("switch", q="partner 054", section="memories:people"))
    assert [row.url for row in without_script.context["rows"]] == [url("people", at="org054")]


@pytest.mark.parametrize(
    "address", [("switch", {}), ("tenants", {}), ("masking", {}), ("tenant_options", {"may": "read", "level": "app"})]
)
def test_a_search_finds_no_other_orgs_tenant(sign_in, apps, address):
    route, query = address
    admin = sign_in("admin", apps[0].org)
    Tenant.objects.filter(path="org001/bot/web").update(name="Web of a rival")
    text = admin.get(url(route, q="web", **query)).text
    assert "Web" in text
    assert "rival" not in text


@pytest.mark.parametrize(("text", "found"), [("école", 1), ("ÉCOLE (", 1), ("%", 0), ("\0", 0), ("a " * 400, 1)])
def test_a_search_takes_any_text_literally_in_any_case(operator, text, found):
    TenantFactory(path="a", name="École (Paris)")
    assert operator.get(url("tenants", q=text)).context["total"] == found


@pytest.mark.parametrize("sort", ["", "name", "-memories"])
def test_the_pages_of_tenants_have_each_one_once_and_true_totals(operator, apps, sort):
    add_worker_rows(apps)
    TenantFactory(path="org000-eu")
    responses = list(pages(operator, url("tenants", sort=sort)))
    rows = [row for response in responses for row in response.context["rows"]]
    tenants = sorted(Tenant.objects.all(), key=lambda tenant: tenant.parts)
    assert sorted(row.tenant.pk for row in rows) == sorted(tenant.pk for tenant in tenants)
    assert sort or [row.tenant for row in rows] == tenants
    assert {response.context["total"] for response in responses} == {len(tenants)}
    assert {row.totals.memories for row in rows if row.tenant.name.startswith("Partner")} == {2}


def test_a_field_of_many_tenants_suggests_them_and_takes_any_of_their_paths(operator, apps):
    [box] = (attrs for tag, attrs in Page(operator.get(url("connect_agent"))).elements if attrs.get("name") == "tenant")
    suggestions = operator.get(f"{box['hx-get']}&tenant=org054", headers=htmx())
    assert [attrs["value"] for _, attrs in Page(suggestions).elements] == ["org054/bot", "org054/bot/web"]
    for refused in ("org054", "nobody/bot", ""):
        assert operator.post(url("connect_agent"), {"tenant": refused, "agent": "bot"}).context["form"].errors["tenant"]
    operator.post(url("connect_agent"), {"tenant": "org054/bot/web", "agent": "bot"})
    assert Agent.objects.get().tenant.path == "org054/bot/web"


@pytest.mark.parametrize(("parent", "path"), [("", "new"), ("org054/bot", "org054/bot/new")])
def test_among_many_tenants_a_new_one_goes_inside_what_was_typed_or_is_an_org(operator, apps, parent, path):
    operator.post(url("new_tenant"), {"name": "New", "parent": parent})
    assert Tenant.objects.get(name="New").path == path


def test_saving_a_policy_leads_back_to_the_same_search(operator, apps):
    address = url("masking", q="org054")
    assert operator.post(address, {"tenant": "org054", "masking": "on"}).url == address
    assert "No tenant has that name or id" in operator.get(url("masking", q="nobody")).text
