"""Random acts and filters, by random roles and keys, never read or change anything outside their own tenant.

Every place has the same people and the same words, so whatever crosses a border finds something. Its data also holds a
mark that no request ever sends. The run is seeded: a failure names its step, and happens again.
"""

import json
import random
from collections import Counter, defaultdict
from dataclasses import dataclass

import pytest
from django.db import transaction

from memadmin.agents.keys.lookup import find_key
from memadmin.agents.models import Key
from memadmin.backends.local.models import StoredMemory
from memadmin.core.access import COMMAND
from memadmin.memories.models import Feedback, Revision, Trashed
from memadmin.memories.write import edits, trash
from memadmin.notifications.webhooks.endpoints import create_endpoint
from memadmin.notifications.webhooks.models import Delivery, Endpoint
from memadmin.people import directory
from memadmin.people.models import Hold, Person
from memadmin.privacy.requests.models import PrivacyRequest
from memadmin.tenants.models import Membership, ServiceToken, Tenant
from memadmin.tenants.roles import Role
from memadmin.tenants.tokens.service_tokens import find_token, issue_token
from tests.api.caller import Caller, Manager
from tests.factories import TenantFactory
from tests.pages import url

pytestmark = [pytest.mark.sweep, pytest.mark.sql]

STEPS = 160
PLACES = ("acme/bot", "acme/bot/web", "acme/bot/web-2", "acme-2/bot/web")  # Each one's name starts like another's.
ROLES = ("viewer", "support", "developer", "auditor", "privacy", "admin")
VALUES = {"user_id": ("alice", "bob", "*"), "agent_id": ("bot", "*"), "app_id": ("web", "web-2", "*")}


def mark(place):
    return f"mark{PLACES.index(place)}x"


def within(place, home):
    return f"{place}/".startswith(f"{home}/")


@dataclass
class Things:
    """What a request can name in one place."""

    tenant: Tenant
    memories: list
    trashed: str
    key: Key
    token: ServiceToken
    webhook: Endpoint


def fill(place):
    tenant = TenantFactory(path=place)
    tenant = Tenant.objects.get(pk=tenant.pk)
    rows = [
        {"memory": f"Likes {drink} {mark(place)}", "user_id": user, "agent_id": "bot", "metadata": {"at": mark(place)}}
        for user, drink in [("alice", "tea"), ("bob", "tea"), ("alice", "milk")]
    ]
    rows.insert(0, rows[0] | {"namespace": "shared", "class": "semantic", "kind": "note"})
    *memories, gone = (outcome.memory for outcome in edits.add_memories(COMMAND, tenant, rows))
    trash.delete_memory(COMMAND, gone.handle)
    Person.objects.filter(digest=directory.get_subject_digest(gone)).update(typed_name=mark(place))
    token = find_token(issue_token(COMMAND, mark(place), role=Role.VIEWER, tenant=tenant))
    webhook, _ = create_endpoint(
        COMMAND, tenant, url="https://example.com", name=mark(place), event_types=["alert_raised"]
    )
    return Things(tenant, memories, gone.handle, find_key(Caller(tenant, agent="spare").key), token, webhook)


def state(fake):
    """All that could be changed, by the tenant that it belongs to."""
    tenants, found = list(Tenant.objects.values()), defaultdict(list)
    paths = {row["id"]: row["path"] for row in tenants}
    for row in tenants:
        found[row["path"]].append(row)
    for model in (StoredMemory, Trashed, Revision, Feedback, Person):
        for row in model.objects.order_by("pk").values():
            found[f"{paths[row['project_id']]}/{row['app_id'] or ''}".rstrip("/")].append(row)
    for rows in (
        Membership.objects.values_list("tenant__path", "staff", "role"),
        Hold.objects.values_list("tenant__path", "pk", "released_at"),
        Key.objects.values_list("agent__tenant__path", "pk", "revoked_at", "expires_at"),
        ServiceToken.objects.values_list("tenant__path", "pk", "revoked_at"),
        Endpoint.objects.values_list("tenant__path", "pk", "updated_at", "deleted_at"),
        Delivery.objects.values_list("endpoint__tenant__path", "pk"),
        PrivacyRequest.objects.values_list("tenant__path", "pk"),
    ):
        for path, *row in rows.order_by("pk"):
            found[path].append(row)
    for row in fake.rows.values() if fake else ():
        app_id = row.get("app_id") or (row["metadata"] or {}).get("memadmin_app", "")
        found[f"acme/bot/{app_id}".rstrip("/")].append(json.dumps(row, default=str))
    return found


def any_filter(rng, depth=0):
    if depth < 3 and rng.random() < 0.55:
        return {rng.choice(["AND", "OR", "OR", "NOT"]): [any_filter(rng, depth + 1) for _ in range(rng.randint(1, 3))]}
    value = rng.choice(VALUES[field := rng.choice(list(VALUES))])
    return {field: rng.choice([value, value, {"in": [value, rng.choice(VALUES[field])]}, {"ne": value}])}


def agents_act(rng, things):
    memory, where = rng.choice(things.memories), any_filter(rng)
    ids = {field: rng.choice(values) for field, values in VALUES.items() if rng.random() < 0.6}
    query, one = "&".join(f"{field}={value}" for field, value in ids.items()), f"/v1/memories/{memory.id}/"
    reads = [
        ("POST", "/v2/memories/", {"filters": where}),
        ("POST", "/v3/memories/", {"filters": where}),
        ("POST", "/v2/memories/search/", {"query": "tea", "filters": where}),
        ("POST", "/v3/memories/search/", {"query": "tea", "filters": {"OR": [where, {"user_id": "alice"}]}}),
        ("POST", "/v1/memories/search/", {"query": "tea", **ids}),
        ("POST", "/agent/v1/context/", {"content": {"text": "tea"}, "user_id": "alice"}),
        ("POST", "/agent/v1/recall/", {"namespace": "shared"}),
        ("POST", "/agent/v1/explain/", {"query": "tea", "filters": where, "memory_id": memory.id}),
        *(("GET", path, None) for path in (one, f"{one}history/", f"/v1/memories/?{query}", "/v1/entities/")),
        *(("GET", path, None) for path in ("/v1/memories/events/", f"/agent/v1/records/{memory.id}/?namespace=shared")),
    ]
    writes = [
        ("POST", "/v3/memories/add/", {"messages": "Likes jam", "infer": False, "user_id": "alice", **ids}),
        ("POST", "/agent/v1/remember/", {"namespace": "shared", "id": memory.id, "text": "Likes jam"}),
        ("POST", "/agent/v1/forget/", {"namespace": "shared", "id": memory.id}),
        ("POST", "/v1/feedback/", {"memory_id": memory.id, "feedback": "NEGATIVE"}),
        ("PUT", "/agent/v1/people/alice/", {"name": "Al", "aliases": ["bob"]}),
        ("PUT", one, {"text": "Likes jam"}),
        ("PUT", "/v1/batch/", {"memories": [{"memory_id": memory.id, "text": "Likes jam"}]}),
        ("DELETE", "/v1/batch/", {"memories": [{"memory_id": memory.id}]}),
        *(("DELETE", path, None) for path in (one, f"/v1/memories/?{query}", "/v2/entities/user/alice/")),
        ("DELETE", f"/v2/entities/app/{rng.choice(VALUES['app_id'])}/", None),
    ]
    return rng.choice(reads + writes)


def staffs_act(rng, things):
    memory, tenant = rng.choice(things.memories), things.tenant
    handle, person, at = (
        memory.handle,
        directory.get_subject_digest(memory),
        rng.choice([None, None, None, tenant.path]),
    )
    choices = {"q": ["tea", "alice", memory.id], "person": ["alice"], "app": ["web", "web-2"], "metadata": ["at!=x"]}
    filters = {name: rng.choice(values) for name, values in choices.items() if rng.random() < 0.3}
    why = {"reason": "wrong", "ticket": "SUP-1", "seen": memory.fingerprint, "tenant": tenant.path}
    route, arg, query, data = rng.choice([
        *[("memories", None, filters, None)] * 3,
        ("memories", None, {"open": handle}, None),
        ("memory", rng.choice([handle, things.trashed]), {}, None),
        ("trash", None, {"q": filters.get("q")}, None),
        ("people", None, {"q": filters.get("person")}, None),
        ("person", person, {}, None),
        ("explain", None, {"memory": rng.choice([handle, memory.id]), "query": "tea"}, None),
        ("audit", None, {"person": rng.choice([None, "alice", person])}, None),
        ("export", None, filters, {"format": "jsonl"}),
        ("add_memory", None, {}, why | {"memory": "Likes jam", "user_id": "bob", "app_id": filters.get("app", "")}),
        ("correct", handle, {}, why | {"memory": "Likes jam"}),
        ("delete", handle, {}, {}),
        ("restore", things.trashed, {}, {}),
        ("purge", things.trashed, {}, {"confirm": "delete"}),
        ("draft_batch", None, filters, {"kind": rng.choice(["delete", "tag"]), "all": "on"}),
        ("draft_batch", None, {}, {"kind": "delete", "memory": [each.handle for each in things.memories]}),
        ("link_alias", person, {}, {"alias": "tg:1", "seen": "tg:1"}),
        ("holds", None, {"person": person}, why | {"user_id": "alice", "reference": "CASE-1"}),
        ("brand", None, {"at": tenant.path}, {"product_name": "Taken"}),
        ("masking", None, {}, why | {"masking": "on"}),
        ("tenant", tenant.pk, {}, {"name": "Taken"}),
        ("suspend_tenant", tenant.pk, {}, {}),
        ("revoke_key", things.key.prefix, {}, {}),
        ("tokens", None, {}, None),
        ("revoke_token", things.token.prefix, {}, {}),
        ("webhooks", None, {}, None),
        ("webhook", things.webhook.pk, {}, rng.choice([None, {"act": "test"}, {"act": "off"}])),
        ("connect_agent", None, {}, why | {"agent": "new"}),
    ])  # fmt: skip
    return url(route, *filter(None, [arg]), **{"at": at} | query), data


def tokens_act(rng, things):
    home, webhook = {"tenant": things.tenant.path}, f"webhooks/{things.webhook.pk}"
    stop = {"kind": "stop_remembering", "user_id": "bob", "reference": "R-1"}
    query = rng.choice(["", f"tenant={things.tenant.path}"])
    return rng.choice([
        *(("GET", f"{path}{query}", None) for path in ("people?user_id=alice&", "webhooks?", "audit?", "requests?")),
        ("POST", "requests", home | stop | {"identity_verified": True}),
        ("POST", "holds", home | {"user_id": "alice", "reference": "CASE-1", "all_apps": True}),
        ("POST", "keys", home | {"agent": "new"}),
        ("DELETE", f"keys/{things.key.prefix}", None),
        ("PUT", f"tenants/{things.tenant.path}", {"name": "Taken"}),
        ("PATCH", webhook, {"url": "https://example.com/taken"}),
        ("POST", f"{webhook}/test", None),
    ])  # fmt: skip


def send(visitor, rng, things):
    if isinstance(visitor, Manager):
        return (act := tokens_act(rng, things)), visitor.send(*act)
    if isinstance(visitor, Caller):
        return (act := agents_act(rng, things)), visitor.send(*act)
    address, data = act = staffs_act(rng, things)
    response = visitor.get(address) if data is None else visitor.post(address, data)
    if response.get("Location", "").startswith(url("draft_batch")):
        response = visitor.post(response["Location"], {"reason": "wrong", "tag": "vip"})
    return act, response


@pytest.mark.parametrize("backend", ["local", "platform", "mem0_server"])
def test_nobody_reads_or_changes_anything_outside_their_own_tenant(request, backend, project, connect, sign_in):
    rng, fake = random.Random(backend), None if backend == "local" else request.getfixturevalue(backend)
    if fake:
        connect(project, fake)
    world = {place: fill(place) for place in PLACES}
    homes = [*(things.tenant for things in world.values()), project.org, world[PLACES[-1]].tenant.org]
    staff = [(home.path, role, sign_in(role, home)) for home in homes for role in ROLES]
    staff += [each for each in staff if each[1] == "admin"]
    keys = [(home.path, "key", Caller(home, allow_wipe=True)) for home in homes if home.parent]
    tokens = [(home.path, role, Manager(role, home)) for home in homes for role in ("auditor", "developer", "admin")]
    before, rows, counts = state(fake), fake and json.dumps(fake.rows), Counter()

    for step in range(STEPS):
        home, role, visitor = rng.choice(rng.choice([staff, keys, tokens]))
        with transaction.atomic():  # Each step meets the whole world, and not what deletes have left of it.
            act, response = send(visitor, rng, world[rng.choice(PLACES)])
            text, after = response.getvalue().decode(), state(fake)
            transaction.set_rollback(True)
        if fake:
            fake.rows = json.loads(rows)
        read = {place for place in PLACES if mark(place) in text}
        changed = {place for place in before | after if before[place] != after[place]}
        case = f"Step {step}: {role} at {home}, {act}"
        assert response.status_code < 500, case
        assert [place for place in read | changed if not within(place, home)] == [], case
        assert not (changed and role in ("viewer", "auditor")), case
        counts.update({(role == "key", "read"): bool(read), (role == "key", "changed"): bool(changed)})

    assert min(counts.values()) >= 5, counts  # Keys and staff did both read and change what is theirs.
