"""Deletes a tenant: deactivates it, erases all its data and, once there is a receipt, leaves a tombstone."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from typing import Any

from django.db.models import Q, QuerySet
from django.utils import timezone

from memadmin.agents.extraction.models import AppInstructions, Extractor
from memadmin.agents.models import Call, DailyRead, Key
from memadmin.backends.querysets import in_scopes
from memadmin.core.access import SYSTEM, Access, Permission, on_behalf_of
from memadmin.core.db.contention import delete_unlocked
from memadmin.core.db.locking import locked
from memadmin.core.errors import Conflict, Invalid, NotFound
from memadmin.insights.overview.models import Figure
from memadmin.insights.surveys.models import Survey
from memadmin.memories.models import Copy, PeopleScan
from memadmin.notifications.alerts.models import Alert, AlertKind
from memadmin.notifications.webhooks.endpoints import retire_endpoints
from memadmin.notifications.webhooks.models import Endpoint
from memadmin.people import data_registry
from memadmin.people.data_registry import DataSubject
from memadmin.people.models import Suppression
from memadmin.privacy.erasure import jobs
from memadmin.privacy.erasure.models import Erasure
from memadmin.privacy.requests.models import PrivacyRequest
from memadmin.privacy.retention import rules
from memadmin.site.tenant_admin.models import TenantCount
from memadmin.tenants import connections, tree
from memadmin.tenants.brands.models import BrandImage
from memadmin.tenants.models import Connection, IdentityProvider, RemoteAdd, ServiceToken, SsoIdentity, Staff, Tenant
from memadmin.tenants.permissions import (
    AccessibleTenants,
    get_tenant,
    list_accessible_tenants,
    select_accessible_tenants,
    split_path,
)
from memadmin.tenants.row_locks import lock_project_rows
from memadmin.tenants.team import members
from memadmin.tenants.team.locks import get_roles_lock_path
from memadmin.tenants.team.models import Invitation


def list_obstacles(access: Access, tenant: Tenant) -> Iterator[str]:
    """Yield what must be resolved before the tenant can be deleted."""
    access.require(Permission.MANAGE, tenant.parts[:-1])
    within = list_accessible_tenants(access.within(tenant.parts))
    if jobs.has_legal_hold(access, tenant):
        yield jobs.HELD_HERE
    if PrivacyRequest.objects.filter(tenant__in=within, state__in=PrivacyRequest.OPEN).exists():
        yield "A privacy request is still open here. Close or deny it first."
    for project in within:
        remote = project.remote if project.level == "project" else None
        if remote and set(connections.find_sharing_projects(remote)) - set(within):
            yield (
                f"Another project reads the same memories at Mem0 as {project.name} does, and would lose them. "
                f"First change the backend of {project.name} to the built-in store."
            )


def start_deletion(access: Access, tenant: Tenant, *, typed: str) -> Erasure:
    """Begin to delete a tenant, with all that lies below it. There is no way back."""
    with locked(tenant.lock_path):
        for obstacle in list_obstacles(access, tenant):
            raise Conflict(obstacle, code="not_deletable")
        if typed.split() != tenant.name.split():
            raise Invalid(f"Type “{tenant.name}” exactly, to delete it.", field="typed")
        if tenant.app_id:  # Or a flush could still store the project's keys' traces and reads of the app's people.
            lock_project_rows([tenant.project.pk])
        tree.begin_deletion(access, tenant)
        return jobs.erase_everyone(access, tenant)


def ensure_deletion(access: Access, path: str) -> Erasure:
    """Begin to delete the tenant with this path, or return the deletion that it has had already."""
    try:
        tenant = get_tenant(access, path)
    except NotFound:
        former = "/".join(split_path(path))
        ended = _select_deletions(access).filter(tenant__path__startswith=f"{former}~") if path.isprintable() else []
        for erasure in ended:
            if erasure.tenant.former_path == former:
                return erasure
        raise
    access.require(Permission.MANAGE, tenant.parts[:-1])
    begun = get_erasure(tenant) if tenant.deletion_started else None
    return begun or start_deletion(access, tenant, typed=tenant.name)


def get_deletion(access: Access, pk: int) -> Erasure:
    access.require(Permission.MANAGE)
    erasure = _select_deletions(access).filter(pk=pk).first()
    if not erasure:
        raise NotFound("There is no such deletion here.")
    return erasure


def _select_deletions(access: Access) -> QuerySet[Erasure]:
    tenants = select_accessible_tenants(access, Permission.MANAGE, deleted=True)
    return Erasure.objects.filter(everyone=True, tenant__in=tenants).select_related("tenant").order_by("-pk")


def get_erasure(tenant: Tenant) -> Erasure | None:
    """Return the tenant's own erasure, or else that of the tenant above with which it was deleted."""
    return Erasure.objects.filter(tenant__in=tenant.lineage, everyone=True).order_by("pk").first()


def resume_deletion(access: Access, tenant: Tenant) -> Erasure | None:
    """Go on now with a deletion that has begun, and return its erasure. Return None if none has begun."""
    erasure = get_erasure(tenant) if tenant.deletion_started else None
    if erasure:
        access.require(Permission.MANAGE, erasure.tenant.parts[:-1])
        waiting = Erasure.objects.filter(pk=erasure.pk, state=Erasure.State.DONE, clean_up=None).exclude(again_at=None)
        with locked(erasure.tenant.lock_path):
            waiting.update(state=Erasure.State.DRAFT, again_at=None)
            erasure.start()
    return erasure


def finish_due_deletions() -> None:
    """End each deletion whose erasure has been verified."""
    waiting = Erasure.objects.filter(everyone=True, tenant__deleted_at=None, tenant__closed_at__isnull=False)
    for erasure in waiting.order_by("pk"):
        access = on_behalf_of(erasure.actor, erasure.actor_label)
        receipt = erasure.receipt
        if receipt and receipt.verified and not _find_reason_to_wait(access, erasure.tenant):
            with suppress(Conflict):  # A hold or an erasure has come meanwhile, and the other deletions go on.
                finish_deletion(access, erasure.tenant)


def finish_deletion(access: Access, tenant: Tenant) -> None:
    """End a deletion. Staff may do so with a receipt that is not verified, if a store will never answer again."""
    access.require(Permission.MANAGE, tenant.parts[:-1])
    system = replace(SYSTEM, actor=access.actor)
    if not (closed := _find_finishable(access, tenant.pk)):
        return
    # These can be many, so they go in short transactions. The last one is left only what has come since.
    for rows in _select_rows_by_app_id(AccessibleTenants(system.within(closed.parts), Permission.MANAGE)):
        delete_unlocked(rows)
    with _lock_for_purge(closed):
        if closed := _find_finishable(access, tenant.pk):
            purge_tenant(system, closed)


def _find_finishable(access: Access, pk: int) -> Tenant | None:
    """Return the tenant as it is now, or None if its deletion has ended. Refuse one whose deletion cannot end yet."""
    tenant = Tenant.objects.get(pk=pk)
    if tenant.deleted_at:
        return None
    erasure = get_erasure(tenant)
    if not (tenant.closed_at and erasure and erasure.receipt):
        raise Conflict("Its erasure has not issued a receipt yet.")
    reason = _find_reason_to_wait(access, tenant)
    if reason:
        raise Conflict(reason)
    return tenant


def _select_rows_by_app_id(accessible: AccessibleTenants) -> list[QuerySet[Any]]:
    """Return the rows that go by `app_id`, or by a hash made with it, and would pass to the next app with that id."""
    models = (Suppression, Call, DailyRead, RemoteAdd, Figure)
    return [model.objects.filter(in_scopes(accessible.scopes)) for model in models]


def purge_tenant(access: Access, tenant: Tenant) -> None:
    """Drop what an emptied tenant still has, but for its evidence and its usage."""
    access.require(Permission.MANAGE, ())
    with _lock_for_purge(tenant):
        _drop_remains(access, tenant)
        tree.leave_tombstones(access, tenant)


def _lock_for_purge(tenant: Tenant) -> AbstractContextManager[None]:
    return locked(tenant.lock_path, get_roles_lock_path(tenant))


def _drop_remains(access: Access, tenant: Tenant) -> None:
    tenant_access = access.within(tenant.parts)
    accessible = AccessibleTenants(tenant_access, Permission.MANAGE)
    within = accessible.tenants
    lock_project_rows(accessible.projects)  # A project's counts are shared with the apps that stay.
    members.remove_memberships(access, list(members.list_memberships(tenant_access)), force=True)
    Staff.objects.filter(home__in=within).update(is_active=False)
    Invitation.objects.filter(tenant__in=within).delete()
    IdentityProvider.objects.filter(tenant__in=within).delete()
    SsoIdentity.objects.filter(staff__home__in=within).delete()
    Key.objects.filter(agent__tenant__in=within, revoked_at=None).update(revoked_at=timezone.now())
    ServiceToken.objects.filter(tenant__in=within, revoked_at=None).update(revoked_at=timezone.now())
    retire_endpoints(Endpoint.objects.filter(tenant__in=within))
    Alert.objects.filter(tenant__in=within).exclude(kind=AlertKind.CHAIN_BROKEN).delete()
    for rule in rules.get_active_rules().filter(tenant__in=within):
        rules.remove_rule(tenant_access, rule.pk)
    # Later rounds would look for their people in a tenant that is no longer there.
    Erasure.objects.filter(tenant__in=within).update(state=Erasure.State.DONE, again_at=None, sealed="")
    Copy.objects.filter(Q(source__in=within) | Q(target__in=within)).delete()
    PeopleScan.objects.filter(tenant__in=within).delete()
    # Staff above the tenant may have added something since its erasure, such as a note or a person's name.
    subject = DataSubject(scopes=accessible.scopes)
    for source in data_registry.list_data_sources():
        if source.find(subject).exists():
            source.remove(subject)
    for rows in _select_rows_by_app_id(accessible):
        rows.delete()
    TenantCount.objects.filter(project__in=accessible.projects).delete()
    Survey.objects.filter(project__in=accessible.projects).delete()  # So that those at Mem0 are counted again.
    Connection.objects.filter(project__in=within).delete()
    Extractor.objects.filter(project__in=within).delete()
    AppInstructions.objects.filter(app__in=within).delete()
    # The product name, accent and logo stay, since its receipts carry them.
    BrandImage.objects.filter(tenant__in=within).exclude(token__in=[place.logo for place in within]).delete()
    Tenant.objects.filter(pk__in=[place.pk for place in within]).update(favicon="", support_url="", host="")


def _find_reason_to_wait(access: Access, tenant: Tenant) -> str:
    within = list_accessible_tenants(access.within(tenant.parts))
    if jobs.has_legal_hold(access, tenant):
        return jobs.HELD_HERE
    busy = any(erasure.working for erasure in Erasure.objects.filter(tenant__in=within))
    return "An erasure is at work here. Try again in a moment." if busy else ""
