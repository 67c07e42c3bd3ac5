"""Creates, changes and deletes endpoints, and has their deliveries sent by hand. None of it contacts a receiver."""

import base64
import secrets
import uuid
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

import httpx
from django.db.models import QuerySet
from django.utils import timezone

from memadmin.agents.models import Agent, Key
from memadmin.core import validation
from memadmin.core.access import Access, Permission
from memadmin.core.cli.field_options import set_fields
from memadmin.core.db.locking import locked, name_lock
from memadmin.core.errors import Conflict, Invalid, NotFound, Unavailable
from memadmin.core.private_network import clean_receiver_url
from memadmin.core.secrets import decrypt, encrypt
from memadmin.notifications.webhooks.models import MEMORY_EVENTS, TEST_EVENT, Delivery, Endpoint, EventType
from memadmin.tenants import tree
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import select_accessible_tenants
from memadmin.trail import chains
from memadmin.trail.actions import Action

MOST_IN_A_TENANT = 25


def select_endpoints(access: Access) -> QuerySet[Endpoint]:
    """Return the endpoints that the actor manages. A key manages only those that its agent made."""
    access.require(Permission.SUBSCRIBE)
    endpoints = Endpoint.objects.filter(tenant__in=select_accessible_tenants(access, Permission.SUBSCRIBE))
    if access.is_key:
        endpoints = endpoints.filter(agent=_get_acting_agent(access))
    return endpoints.filter(deleted_at=None).select_related("tenant__parent__parent", "agent").order_by("pk")


def get_endpoint(access: Access, pk: int) -> Endpoint:
    endpoint = select_endpoints(access).filter(pk=pk).first()
    if not endpoint:
        raise NotFound("There is no such webhook here.")
    return endpoint


def create_endpoint(
    access: Access,
    tenant: Tenant,
    *,
    url: str,
    name: str,
    event_types: Sequence[str],
    format: str = Endpoint.Format.JSON,
) -> tuple[Endpoint, str | None]:
    """Return a new endpoint and its secret. If the very same one exists, return that, with no secret."""
    access.require(Permission.SUBSCRIBE, tenant.parts)
    endpoint = Endpoint(tenant=tenant, org=tenant.org, agent=_get_acting_agent(access))
    _apply(access, endpoint, {"url": url, "name": name, "event_types": event_types, "format": format})
    secret = _make_secret()
    endpoint.encrypted_secret = encrypt(secret)
    with locked(tenant.lock_path):
        tree.require_not_deleted(tenant)
        others = list(Endpoint.objects.filter(tenant=tenant, deleted_at=None).order_by("pk"))
        for other in others:
            same = ("agent_id", "name", "host", "event_types", "format")
            if all(getattr(other, name) == getattr(endpoint, name) for name in same) and get_url(other) == get_url(
                endpoint
            ):
                return other, None
        if len(others) >= MOST_IN_A_TENANT:
            raise Invalid(f"A tenant can have up to {MOST_IN_A_TENANT} webhooks. Delete one first.", code="too_large")
        endpoint.save()
        _record(access, endpoint, Action.WEBHOOK_SAVED, events=endpoint.event_types)
    return endpoint, secret


def update_endpoint(access: Access, pk: int, values: Mapping[str, Any]) -> Endpoint:
    """Set any of `url`, `name`, `event_types`, `format` and `is_active`. A new URL, or `is_active`, ends a pause."""
    with locked(name_lock("webhook", pk)):
        endpoint = get_endpoint(access, pk)
        changed = _apply(access, endpoint, values)
        if endpoint.failing_since and ("encrypted_url" in changed or (values.get("is_active") and endpoint.paused_at)):
            endpoint.paused_at = endpoint.failing_since = None
            changed += ["paused_at", "failing_since"]
            endpoint.deliveries.exclude(due_at=None).update(due_at=timezone.now())
        if changed:
            _save(access, endpoint, changed)
    return endpoint


def rotate_secret(
    access: Access, pk: int, *, at_once: bool = False, unless_within: timedelta | None = None
) -> str | None:
    """Return a new secret. Unless `at_once`, deliveries are also signed with the old one for a day.

    It does nothing if the last rotation was `unless_within` ago or less.
    """
    secret = _make_secret()
    with locked(name_lock("webhook", pk)):
        endpoint = get_endpoint(access, pk)
        if (
            unless_within
            and not at_once
            and endpoint.rotated_at
            and timezone.now() < endpoint.rotated_at + unless_within
        ):
            return None
        endpoint.encrypted_old_secret = "" if at_once else endpoint.encrypted_secret
        endpoint.encrypted_secret = encrypt(secret)
        endpoint.rotated_at = timezone.now()
        _save(access, endpoint, ["encrypted_old_secret", "encrypted_secret", "rotated_at"])
    return secret


def delete_endpoint(access: Access, pk: int) -> None:
    with locked(name_lock("webhook", pk)):
        endpoint = get_endpoint(access, pk)
        retire_endpoints(Endpoint.objects.filter(pk=pk))
        _record(access, endpoint, Action.WEBHOOK_DELETED)


def retire_endpoints(endpoints: QuerySet[Endpoint]) -> int:
    """Mark endpoints as deleted, drop their credentials, and return how many. Their deliveries go in a later prune."""
    blank = dict.fromkeys(("encrypted_url", "encrypted_secret", "encrypted_old_secret"), "")
    return endpoints.filter(deleted_at=None).update(deleted_at=timezone.now(), **blank)


@locked()
def send_test(access: Access, pk: int) -> Delivery:
    """Queue a test, unless one is waiting. It goes even to an endpoint that is off or paused."""
    endpoint = get_endpoint(access, pk)
    delivery = endpoint.deliveries.filter(event_type=TEST_EVENT).exclude(due_at=None).first()
    if not delivery:
        now = timezone.now()
        fields = {"message_id": f"msg_{uuid.uuid4().hex}", "tenant": endpoint.tenant, "at": now, "due_at": now}
        delivery = endpoint.deliveries.create(event_type=TEST_EVENT, **fields)
        _record(access, endpoint, Action.WEBHOOK_RESENT, delivery=delivery.pk, test=True)
    return delivery


@locked()
def resend(access: Access, pk: int, delivery_id: int) -> Delivery:
    """Have a delivery sent again now, under the same message id, with its text as it is by then."""
    endpoint = get_endpoint(access, pk)
    deliveries = endpoint.deliveries.filter(pk=delivery_id)
    if not deliveries.exists():
        raise NotFound(f"There is no such delivery. Each is kept for {Delivery.LIFETIME.days} days.")
    if endpoint.state in ("off", "paused"):
        raise Conflict(f"This webhook is {endpoint.state}. Turn it on first.", code="inactive")
    deliveries.update(state=Delivery.State.PENDING, due_at=timezone.now(), attempts=0, fault="")
    _record(access, endpoint, Action.WEBHOOK_RESENT, delivery=delivery_id)
    return deliveries.get()


def get_url(endpoint: Endpoint) -> str:
    return decrypt(endpoint.encrypted_url)


def has_working_agent(endpoint: Endpoint) -> bool:
    """Return whether no agent made the endpoint, or that agent could still make it."""
    keys = Key.objects.filter(Key.match_live(), agent=endpoint.agent_id, agent__allow_webhooks=True, person="")
    return not endpoint.agent_id or keys.exists()


def _apply(access: Access, endpoint: Endpoint, values: Mapping[str, Any]) -> list[str]:
    """Validate and assign the values without saving, and return the columns that changed."""
    plain = {name: values[name] for name in ("name", "format", "is_active") if name in values}
    changed = []
    if "url" in values:
        url = clean_receiver_url(validation.clean_string(values["url"], "url"))
        if not endpoint.encrypted_url or not _is_stored_url(endpoint, url):
            endpoint.encrypted_url = encrypt(url)
            endpoint.host = httpx.URL(url).netloc.decode()[:300]
            changed += ["encrypted_url", "host"]
    if "name" in plain and not validation.clean_string(plain["name"], "name").strip():
        plain["name"] = endpoint.host[:100]
    changed += set_fields(endpoint, plain, allowed=plain)
    event_types = _clean_event_types(endpoint, values.get("event_types", endpoint.event_types))
    if event_types != endpoint.event_types:
        endpoint.event_types = event_types
        changed.append("event_types")
    if {"encrypted_url", "event_types"} & set(changed):  # Or a webhook would be a way round the mask.
        may_read = access.is_key or access.allows(Permission.EXPORT, endpoint.tenant.parts)
        endpoint.unmasked = may_read and (endpoint.unmasked or "encrypted_url" in changed)
        changed.append("unmasked")
    return changed


def _is_stored_url(endpoint: Endpoint, url: str) -> bool:
    try:
        return get_url(endpoint) == url
    except Unavailable:  # The encryption secret has changed, so the URL is being entered again.
        return False


def _clean_event_types(endpoint: Endpoint, names: Sequence[str]) -> list[str]:
    wanted = {name.replace(":", "_") for name in validation.clean_labels(list(names), "event_types")}  # As Mem0 allows.
    offered = MEMORY_EVENTS if endpoint.agent_id else EventType.values
    if endpoint.format == Endpoint.Format.SLACK:
        offered = [name for name in offered if name not in MEMORY_EVENTS]
    if not wanted or not wanted.issubset(offered):
        raise Invalid(f"`event_types` must be one or more of {', '.join(offered)}.", field="event_types")
    return [name for name in offered if name in wanted]


def _get_acting_agent(access: Access) -> Agent | None:
    return Agent.objects.get(keys=access.actor.number) if access.is_key else None


def _make_secret() -> str:
    return "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()


def _save(access: Access, endpoint: Endpoint, changed: list[str]) -> None:
    endpoint.updated_at = timezone.now()
    endpoint.save(update_fields=[*changed, "updated_at"])
    _record(access, endpoint, Action.WEBHOOK_SAVED, fields=[name.removeprefix("encrypted_") for name in changed])


def _record(access: Access, endpoint: Endpoint, action: Action, **details: Any) -> None:
    chains.append_event(endpoint.tenant.chain, access.actor, action, webhook=endpoint.pk, **details)
