"""Who may reach each route. A new route fails here until it has a line in `ROUTES`."""

import re
from dataclasses import dataclass, field

import pytest
from django.core.files.base import ContentFile
from django.db import transaction
from django.http import HttpResponse
from django.test import Client
from django.urls import URLResolver, get_resolver, path, reverse
from django.utils import timezone

from memadmin.agents.keys.api_keys import get_key_access, issue_key
from memadmin.agents.keys.lookup import find_key
from memadmin.core.access import COMMAND
from memadmin.insights.review.models import ReviewItem
from memadmin.insights.undo import rollbacks
from memadmin.memories.models import Copy
from memadmin.memories.transfer import uploads
from memadmin.memories.write import bulk, edits, trash
from memadmin.memories.write.reasons import UNTRUE
from memadmin.notifications.webhooks.endpoints import create_endpoint
from memadmin.people import aliases, legal_holds
from memadmin.people.directory import get_subject_digest
from memadmin.people.models import person_digest
from memadmin.privacy.retention import rules
from memadmin.tenants.brands.models import BrandImage
from memadmin.tenants.permissions import get_access
from memadmin.tenants.signin.links import issue_link
from memadmin.tenants.sso import providers
from memadmin.tenants.team.invitations import invite
from memadmin.tenants.team.members import remove_roles
from memadmin.trail.models import Event
from tests.api.caller import Caller, Manager
from tests.factories import MemoryFactory, StaffFactory
from tests.memories.helpers import as_role
from tests.pages import url
from tests.privacy.requests.steps import exported, receipt_without_clean_up

ADMINS = {"admin", "operator"}
AUDITORS = {"auditor", "privacy", *ADMINS}
WRITERS = {"support", "privacy", *ADMINS}
DEVELOPERS = {"developer", *ADMINS}
READERS = {"viewer", "developer", *WRITERS}
WITH_A_ROLE = READERS | AUDITORS
SIGNED_IN = {*WITH_A_ROLE, "rival", "no role"}  # The rival is another org's admin.
ANYONE = {*SIGNED_IN, "stranger"}

SECRET = "Keeps a quokka"


@dataclass
class Route:
    who: set
    arg: str = ""  # Which of the `world` goes in its path.
    get: int = 200  # The statuses for those who may.
    post: int = 405
    data: dict = field(default_factory=dict)  # What is posted. "{name}" is one of the `world`.
    rival: int = 404  # What another org's admin gets for `arg`.


ROUTES = {
    "healthz": Route(ANYONE),
    "readyz": Route(ANYONE),
    "metrics": Route(ANYONE, get=404),  # Until it has a token.
    "account_login": Route(ANYONE, post=200),
    "account_inactive": Route(ANYONE),
    "sign_in_link": Route(ANYONE, "token", post=302),
    "account_logout": Route(SIGNED_IN, post=302),
    "account_change_password": Route(SIGNED_IN, get=302, post=302),  # They have none yet, so on to setting one.
    "account_set_password": Route(SIGNED_IN, post=200),
    "sign_in_code": Route(ANYONE, get=302, post=302),
    "forgot_password": Route(ANYONE, post=200),
    "sso_start": Route(ANYONE, get=404),  # No provider is set.
    "sso_return": Route(ANYONE, get=403),
    "tenant_sso_start": Route(ANYONE, "sso", get=404),  # It has not been tested.
    "tenant_sso_return": Route(ANYONE, "sso", get=403),
    "choose_account": Route(ANYONE, get=302, post=302),
    "sso_required": Route(ANYONE, "sso"),
    "sso_settings": Route(ADMINS, post=200),
    "sso_groups": Route(ADMINS, get=405, post=200),
    "sso_rule": Route(ADMINS, get=405, post=409),
    "sso_remove": Route(ADMINS, get=405, post=409),
    "portal_settings": Route(ADMINS, post=302),
    "demo_portal": Route(WRITERS, "person", get=405, post=404),
    "decide_many": Route(WRITERS, get=405, post=200, data={"decision": "dismiss", "item": "{item}"}),
    # No member of staff's session opens the portal. `tests/privacy/portal` has what its own does.
    **{
        name: Route(ANYONE, arg, get=404, post=404)
        for arg, names in {
            "token": ("", "_link", "_confirmation", "_choices", "_pause", "_export", "_erase", "_close", "_unknown"),
            "token memory": ("_correct", "_forget"),
            "token format": ("_download",),
        }.items()
        for name in (f"portal{ending}" for ending in names)
    },
    "invitation": Route(ANYONE, "invitation_token", post=200),
    "security": Route(SIGNED_IN, post=200),
    "totp_on": Route(SIGNED_IN, post=200),
    "end_sessions": Route(SIGNED_IN, get=405, post=302),
    "search_settings": Route({"operator"}, post=200),
    "staff": Route(ADMINS, post=200),
    "member": Route(ADMINS, "member", post=302, data={"act": "remove_all"}),
    "removed_member": Route(ADMINS, "former"),
    "answer_invitation": Route(ADMINS, "invitation", get=405, post=302),
    "totp_rule": Route(ADMINS, get=405, post=302),
    "access_review": Route(AUDITORS, post=200),
    "home": Route(WITH_A_ROLE),
    "go": Route(READERS, get=400),  # It names nobody.
    "switch": Route(SIGNED_IN),
    "tenant_options": Route(SIGNED_IN, get=400),  # It names no permission.
    "new_project": Route(ADMINS, post=200),
    "connect_agent": Route(DEVELOPERS, post=200, data={"tenant": "acme/bot", "agent": "helper"}),
    "first_memory": Route(DEVELOPERS, "key", get=204, rival=204),
    "tenants": Route(ADMINS),
    "recount": Route(ADMINS, get=405, post=302),
    "usage_csv": Route(ADMINS),
    "new_tenant": Route(ADMINS, post=200),
    "tenant": Route(ADMINS, "app", post=302, data={"name": "Web shop"}),
    "suspend_tenant": Route(ADMINS, "app", get=405, post=302),
    "delete_tenant": Route(ADMINS, "app", post=200),
    "new_partner": Route(ADMINS, post=200),
    "partner_brand": Route(ADMINS, "app", post=302),
    "partner_admin": Route(ADMINS, "app", post=200),
    "partner_key": Route(ADMINS, "app", post=200),
    "agents": Route(DEVELOPERS),
    "agent_from_env": Route(DEVELOPERS, post=200),
    "agent": Route(DEVELOPERS, "agent"),
    "agent_profile": Route(DEVELOPERS, "agent", post=200),
    "agent_keys": Route(DEVELOPERS, "agent", post=200),
    "agent_playground": Route(DEVELOPERS, "agent", post=200, data={"text": "Any pets?", "user_id": "alice"}),
    "agent_snippets": Route(DEVELOPERS, "agent"),
    "agent_settings": Route(DEVELOPERS, "agent", post=302, data={"name": "helper"}),
    "delete_agent": Route(DEVELOPERS, "agent", post=302, data={"typed": "bot"}),
    "rotate_key": Route(DEVELOPERS, "prefix", post=200, data={"overlap_hours": "1"}),
    "revoke_key": Route(DEVELOPERS, "prefix", post=302),
    "tokens": Route(ADMINS, post=200),
    "revoke_token": Route(ADMINS, "token_prefix", post=302),
    "alerts": Route(DEVELOPERS | AUDITORS),
    "webhooks": Route(DEVELOPERS),
    "new_webhook": Route(DEVELOPERS, post=200),
    "webhook": Route(DEVELOPERS, "webhook", post=302, data={"act": "test"}),
    "webhook_settings": Route(DEVELOPERS, "webhook", post=302, data={"act": "delete"}),
    "rotate_secret": Route(DEVELOPERS, "webhook", get=405, post=200),
    "paste_requests": Route({"privacy", *ADMINS}, post=200),
    "retention": Route({"privacy", *ADMINS}),
    "new_rule": Route({"privacy", *ADMINS}, post=200, data={"tenant": "acme/bot", "age_days": "30"}),
    "retention_rule": Route({"privacy", *ADMINS}, "rule"),
    "run_rule": Route({"privacy", *ADMINS}, "rule", get=405, post=302),
    "remove_rule": Route({"privacy", *ADMINS}, "rule", get=405, post=302),
    "privacy": Route(AUDITORS, get=302),
    "requests": Route({"privacy", *ADMINS}),
    "new_request": Route(WRITERS, post=200),
    "lift_stop": Route({"privacy", *ADMINS}, post=200),
    "approval_rule": Route({"privacy", *ADMINS}, get=405, post=302, data={"org": "{org}", "require": ""}),
    "request": Route({"privacy", *ADMINS}, "request", post=302, data={"act": "extend"}),
    "request_plan": Route({"privacy", *ADMINS}, "request", get=302, post=302),
    "access_export": Route({"privacy", *ADMINS}, "request format"),
    "holds": Route({"privacy", *ADMINS}, post=200),
    "release_hold": Route({"privacy", *ADMINS}, "hold", get=405, post=302),
    "receipts": Route(AUDITORS),
    "receipt": Route(AUDITORS, "receipt"),
    "receipt_json": Route(AUDITORS, "receipt"),
    "audit": Route(AUDITORS),
    "audit_export": Route(AUDITORS, get=405, post=200, data={"format": "csv"}),
    "audit_chains": Route(AUDITORS, post=302),
    "audit_readers": Route(AUDITORS),
    "evidence": Route(AUDITORS, post=200),
    "memories": Route(READERS),
    "add_memory": Route(WRITERS, post=200),
    "memory": Route(READERS, "memory"),
    "correct": Route(WRITERS, "memory", post=302, data={"memory": "New", "reason": "wrong", "seen": "{seen}"}),
    "revert": Route(WRITERS, "memory", get=405, post=302, data={"number": "1", "seen": "{seen}"}),
    "delete": Route(WRITERS, "memory", get=405, post=302),
    "review": Route(READERS),
    "decide": Route(WRITERS, "item", get=405, post=302, data={"decision": "dismiss"}),
    "review_rules": Route(ADMINS, post=200),
    "retract": Route(WRITERS, "memory", get=405, post=302),
    "lock": Route(WRITERS, "memory", get=405, post=302),
    "unlock": Route(WRITERS, "memory", get=405, post=302),
    "supersede": Route(WRITERS, "memory", post=200),
    "reinstate": Route(WRITERS, "memory", get=405, post=409),
    "restore": Route(WRITERS, "trashed", get=405, post=302),
    "purge": Route(WRITERS, "trashed", post=302, data={"confirm": "delete"}),
    "trash": Route(READERS),
    "undo_run": Route(WRITERS, post=200),
    "rollback": Route(WRITERS, "rollback", post=302),
    "overview": Route(READERS),
    "recount_overview": Route(ADMINS, get=405, post=302),
    "traces": Route(READERS),
    "explain": Route(READERS),
    "trace_policy": Route(ADMINS, post=404),  # It names no tenant.
    "dismiss_notices": Route(WRITERS, get=405, post=302, data={"until": "2030-01-01T00:00:00Z"}),
    "draft_batch": Route(WRITERS, get=405, post=302, data={"kind": "delete", "all": "on"}),
    "batch": Route(WRITERS, "draft", post=302, data={"tag": "vip"}),
    "undo_batch": Route(WRITERS, "batch", get=405, post=302),
    "backend": Route(ADMINS, post=200),
    "backend_health": Route(ADMINS, get=204),
    "brand": Route(ADMINS, post=302),
    "brand_style": Route(ADMINS, "colour", rival=200),
    "brand_image": Route(ANYONE, "logo"),
    "extractor": Route(ADMINS, post=302),
    "new_copy": Route(ADMINS, post=200),
    "copy": Route(ADMINS, "copy", post=302),
    "export": Route({"privacy", *ADMINS}, get=405, post=200, data={"format": "csv"}),
    "import": Route(ADMINS, post=200),
    "upload": Route(ADMINS, "upload", post=302, data={"act": "retry"}),
    "people": Route(READERS),
    "people_keys": Route(ADMINS, post=302, data={"name_key": "name"}),
    "masking": Route(ADMINS, post=404),  # It names no tenant.
    "open_memory": Route(READERS, "memory", post=200),
    "open_person": Route(READERS, "person", post=200),
    "close_person": Route(READERS, "person", get=405, post=302),
    "person": Route(READERS, "person"),
    "describe_person": Route(WRITERS, "person", post=200),
    "link_alias": Route(WRITERS, "person", post=200, data={"alias": "tg:3"}),
    "unlink_alias": Route(WRITERS, "person alias", get=405, post=302),
}
# They describe the APIs, and hold no data.
OPEN_API_ROUTES = {f"{namespace}:openapi-{kind}" for namespace in ("api", "api:manage") for kind in ("view", "json")}


def walk(patterns, prefix="", namespace=""):
    for each in patterns:
        if isinstance(each, URLResolver):
            inner = f"{namespace}{each.namespace}:" if each.namespace in ("api", "manage") else namespace
            yield from walk(each.url_patterns, prefix + str(each.pattern), inner)
        else:
            yield f"{namespace}{each.name}", prefix + str(each.pattern)


PATTERNS = list(walk(get_resolver().url_patterns))
API = {name: pattern for name, pattern in PATTERNS if name.startswith("api:")}


@pytest.fixture
def visitor(request, sign_in, project, other_project):
    match request.param:
        case "stranger":
            client = Client()
        case "operator":
            client = sign_in()
        case "rival":
            client = sign_in("admin", other_project.org)
        case "no role":
            client = sign_in("viewer", project)
            client.staff.memberships.all().delete()
        case role:
            client = sign_in(role, project.org)
    client.role = request.param
    return client


@pytest.fixture
def world(app, other_project, visitor):
    """One of each thing that a path can name, all of them Acme's."""
    MemoryFactory(tenant=other_project)
    first = MemoryFactory(tenant=app, memory=f"{SECRET} or two")
    edits.correct_memory(COMMAND, first.handle, {"memory": SECRET}, reason=UNTRUE, seen=first.fingerprint)
    trashed = trash.delete_memory(COMMAND, MemoryFactory(tenant=app, memory=f"{SECRET} at home").handle)
    colleague = StaffFactory(role="support", tenant=app)
    former = StaffFactory(role="viewer", tenant=app)
    remove_roles(COMMAND, former, tenant=app)
    owner = visitor.staff if visitor.role in WRITERS else colleague
    draft, batch = (bulk.create_draft(COMMAND, owner, "tag", [first.handle]) for _ in range(2))
    bulk.start_batch(COMMAND, batch, tag="checked")
    aliases.link_alias(COMMAND, get_subject_digest(first), "tg:2")
    Caller(app).add(f"{SECRET} or two", user_id="alice")
    return {
        "item": ReviewItem.objects.get().pk,
        "app": app.pk,
        "memory": first.handle,
        "seen": bulk.preview_draft(COMMAND, draft).sample[0].memory.fingerprint,
        "trashed": trashed.memory.handle,
        "person": get_subject_digest(first),
        "alias": person_digest(app.project.pk, "web", "tg:2"),
        "draft": draft.pk,
        "upload": uploads.receive_file(COMMAND, owner, app, ContentFile(f"memory,user_id\n{SECRET},alice")).pk,
        "batch": batch.pk,
        "org": "rival" if visitor.role == "rival" else "acme",
        "request": exported(app).pk,
        "format": "json",
        "colour": "0f766e",
        "logo": BrandImage.objects.create(tenant=app, token="logo", png=b"").token,
        "hold": legal_holds.place_on_id(as_role("privacy", app), app, "held", reference="CASE-1").pk,
        "receipt": receipt_without_clean_up(app).pk,
        "rule": rules.add_rule(get_access(StaffFactory(role="privacy", tenant=app)), app, {"age_days": 30}).pk,
        "copy": Copy.objects.create(staff=owner, source=app.project, target=app, dry_run=True).pk,
        "key": (key := find_key(issue_key(COMMAND, app, agent="bot"))).pk,
        "rollback": a_bad_run(owner, app).pk,
        "prefix": key.prefix,
        "agent": key.agent_id,
        "member": colleague.pk,
        "token_prefix": Manager("viewer", app).key.rpartition("_")[0],
        "webhook": create_endpoint(COMMAND, app, url="https://example.com", name="", event_types=["memory_add"])[0].pk,
        "former": former.pk,
        "sso": providers.save_provider(
            COMMAND, app, issuer="https://id.example.com", client_id="id", secret="secret", groups_claim="groups"
        ).slug,
        "invitation": (invited := invite(COMMAND, app, "new@example.com", "viewer")).invitation.pk,
        "invitation_token": invited.link.split("/")[-2],
        "token": issue_link(COMMAND, colleague).split("/")[-2],
    }


def a_bad_run(staff, app):
    key = find_key(issue_key(COMMAND, app, agent="careless"))
    edits.add_memories(get_key_access(key), app, [{"memory": f"{SECRET} in a hat", "user_id": "alice"}])
    return rollbacks.draft_rollback(COMMAND, staff, keys=[key], since=key.created_at, before=timezone.now())


def expected(name, method, role):
    route = ROUTES[name]
    allowed = getattr(route, method)
    if name == "account_login" and role != "stranger":
        return 302
    if role in route.who:
        return allowed
    if role == "rival" and "admin" in route.who:
        return route.rival if route.arg and allowed != 405 else allowed
    return "sign in" if role == "stranger" else 405 if (name, method) == ("home", "post") else 403


def visit(client, name, method, world, **query):
    """The answer, with whatever the request changed rolled back."""
    route, visitor = ROUTES[name], Client()
    for cookie in client.cookies.values():
        visitor.cookies[cookie.key] = cookie.value
    data = {key: value.format(**world) for key, value in route.data.items()} if method == "post" else None
    with transaction.atomic():
        response = getattr(visitor, method)(url(name, *map(world.get, route.arg.split()), **query), data)
        transaction.set_rollback(True)
    if client.role not in READERS:
        assert SECRET.encode() not in response.getvalue(), name
    to_sign_in = response.get("Location", "").startswith(f"{reverse('signin:account_login')}?next=")
    return "sign in" if to_sign_in else response.status_code


def test_the_table_knows_every_route():
    assert sorted(name for name, _ in PATTERNS if name not in API) == sorted(ROUTES)


@pytest.mark.parametrize(
    "visitor",
    [
        pytest.param("operator", marks=pytest.mark.sql),  # Opens every page on PostgreSQL.
        pytest.param("admin", marks=[pytest.mark.sql, pytest.mark.sweep]),
        "stranger",
        "viewer",
        *(
            pytest.param(role, marks=pytest.mark.sweep)
            for role in sorted(ANYONE - {"operator", "admin", "stranger", "viewer"})
        ),
    ],
    indirect=True,
)
def test_each_route_admits_only_those_in_the_table(visitor, world, other_project):
    at = {"operator": "acme/bot", "admin": "acme/bot", "rival": other_project.path}.get(visitor.role)
    visits = [(name, method) for name in ROUTES for method in ("get", "post")]
    assert {each: visit(visitor, *each, world, at=at) for each in visits} == {
        each: expected(*each, visitor.role) for each in visits
    }


@pytest.mark.parametrize("visitor", ["rival"], indirect=True)
@pytest.mark.sweep
def test_choosing_another_orgs_tenant_answers_as_a_missing_one(visitor, world):
    private = [name for name, route in ROUTES.items() if route.who != ANYONE]
    answers = {visit(visitor, name, method, world, at="acme/bot") for name in private for method in ("get", "post")}
    assert answers == {404}


@pytest.mark.parametrize("visitor", ["stranger", "operator"], indirect=True)
def test_the_api_refuses_everyone_without_a_key(visitor):
    guarded = API.keys() - OPEN_API_ROUTES
    assert len(guarded) > 1
    for name in guarded:
        unknown = {"api:not_offered": "/v1/anything/", "api:manage:not_offered": "/manage/v1/anything/"}
        address = unknown.get(name) or "/" + re.sub(r"<[^>]+>", "x", API[name])
        for method in ("GET", "POST", "PUT", "DELETE"):
            response = visitor.generic(method, address)
            assert (response.resolver_match.view_name, response.status_code) == (name, 401)


urlpatterns = [path("forgotten/", lambda request: HttpResponse(SECRET), name="forgotten"), *get_resolver().url_patterns]


@pytest.mark.urls(__name__)
def test_a_view_that_names_nobody_admits_nobody(sign_in):
    assert sign_in().get("/forgotten/").status_code == 403
    assert Event.objects.latest("pk").details == {"code": "no_gate", "route": "forgotten"}
