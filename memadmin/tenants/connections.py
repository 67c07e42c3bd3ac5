"""Tests, stores and removes a project's connection to Mem0."""

from collections.abc import Callable
from dataclasses import dataclass

from django.utils import timezone

from memadmin.backends.contract import Account
from memadmin.core.access import Access, Permission
from memadmin.core.db.locking import locked
from memadmin.core.errors import Invalid, Problem
from memadmin.core.private_network import MEM0_URL, clean_url
from memadmin.core.secrets import encrypt, keyed_hash
from memadmin.tenants import suspension
from memadmin.tenants.models import Connection, Tenant
from memadmin.trail import chains
from memadmin.trail.actions import Action

LOCAL = "local"

# Each drops what it has stored about a project's memories, in the transaction that changes the project's backend.
RESET_HOOKS: list[Callable[[Tenant], None]] = []


@dataclass(frozen=True, repr=False)
class ConnectionSettings:
    kind: str
    url: str = ""
    key: str = ""  # Blank keeps the stored one, as long as it goes to the same place.
    direct: bool = False
    trusted: bool = False  # Only for a URL from the command line or the environment.


def verify_connection(access: Access, project: Tenant, wanted: ConnectionSettings) -> tuple[Connection, Account]:
    """Return a connection that works but is not stored yet, and the account that it leads to."""
    _require_project(access, project)
    url = clean_url(wanted.url.strip() or (MEM0_URL if wanted.kind == Connection.Kind.PLATFORM else ""))
    stored = project.remote
    key = wanted.key.strip()
    same = stored if stored and (stored.kind, stored.url) == (wanted.kind, url) else None
    if not (key or same):
        raise Invalid("Give Mem0's API key. A stored one is never sent to a new address.", field="key")
    if not (key.isascii() and key.isprintable()):
        raise Invalid("The API key has a character that no key has. Copy it again.", field="key")
    connection = Connection(
        project_id=project.pk,
        kind=wanted.kind,
        url=url,
        encrypted_key=same.encrypted_key if same and not key else encrypt(key),
        trusted=wanted.trusted or bool(same and same.trusted),
        direct=wanted.direct,
    )
    account = connection.client().ping()
    connection.account = keyed_hash("account", wanted.kind, account.project_id or url)
    return connection, account


def save_connection(access: Access, project: Tenant, connection: Connection | None, account: Account) -> None:
    """Make a tested connection the project's, or with None, go back to the local store."""
    _require_project(access, project)
    with locked(project.lock_path):
        suspension.require_no_tombstone(project)
        stored = Connection.objects.filter(project=project)
        if stored.values_list("account", flat=True).first() != (connection.account if connection else None):
            reset_counts(project)
        stored.delete()
        if connection:
            connection.save()
        # So that agents which repeat their Mem0 ids keep working.
        for tenant, mem0_id in ((project.org, account.org_id), (project, account.project_id)):
            if mem0_id and access.allows(Permission.MANAGE, tenant.parts):
                Tenant.objects.filter(pk=tenant.pk, mem0_id="").update(mem0_id=mem0_id)
        kind = str(connection.kind) if connection else LOCAL
        direct = connection.direct if connection else False
        chains.append_event(project.chain, access.actor, Action.BACKEND_CONNECTED, backend=kind, direct=direct)
    project.refresh_from_db()


def reset_counts(project: Tenant) -> None:
    """Drop what was counted or found in the project's former backend."""
    for resetter in RESET_HOOKS:
        resetter(project)


def check_health(connection: Connection) -> None:
    """Record whether the backend answers now."""
    connection.checked_at = timezone.now()
    connection.fault = ""
    try:
        connection.client().ping()
    except Problem as problem:
        connection.fault = str(problem)
    Connection.objects.filter(pk=connection.pk).update(checked_at=connection.checked_at, fault=connection.fault)


def find_sharing_projects(connection: Connection) -> list[Tenant]:
    """Return the other projects that see the same data."""
    return list(Tenant.objects.filter(connection__account=connection.account).exclude(pk=connection.project_id))


def _require_project(access: Access, tenant: Tenant) -> None:
    access.require(Permission.MANAGE, tenant.parts)
    if tenant.level != "project":
        raise Invalid(f"A backend belongs to a project, and “{tenant.path}” is an {tenant.level}. Write org/project.")
