"""Moves a project onto a backend, which concerns both its connection and its people."""

from collections.abc import Iterator

from django.conf import settings

from memadmin.backends.contract import Account
from memadmin.backends.filters import EVERYTHING
from memadmin.core.access import SYSTEM, Access, Permission
from memadmin.core.errors import Invalid
from memadmin.memories import people_index
from memadmin.memories.stores import Stores
from memadmin.tenants import connections, tree
from memadmin.tenants.connections import LOCAL, ConnectionSettings
from memadmin.tenants.models import Connection, Tenant


def connect_project(access: Access, project: Tenant, wanted: ConnectionSettings) -> None:
    """Test the connection, and store it only if it works."""
    if wanted.kind == LOCAL:
        connections.save_connection(access, project, None, Account())
    else:
        connections.save_connection(access, project, *connections.verify_connection(access, project, wanted))
    people_index.rescan(project)


def list_warnings(access: Access, project: Tenant, connection: Connection | None) -> Iterator[str]:
    """Yield what someone who connects a project should know."""
    if connection is None:
        return
    others = connections.find_sharing_projects(connection)
    if others:
        names = {other.path if access.allows(Permission.MANAGE, other.parts) else "another project" for other in others}
        yield (
            f"This Mem0 account is also connected to {', '.join(sorted(names))}. "
            "They see the same memories, and a change in one shows in the other."
        )
    hidden = Stores(SYSTEM.within(project.parts), Permission.PRIVACY).narrow_to_local().count(EVERYTHING).value
    if hidden:
        yield (
            f"The project has memories in the built-in store: {hidden:,}. "
            "They are kept, but not shown or served while it is connected to Mem0."
        )


def has_env_connection(access: Access) -> bool:
    """Return whether the environment names a connection, and none is stored yet. Its key is only for operators."""
    return bool(settings.MEM0["API_KEY"]) and access.allows(Permission.MANAGE, ()) and not Connection.objects.exists()


def connect_from_env(access: Access, project: Tenant, *, kind: str, direct: bool) -> Tenant:
    """Connect a project as the environment says. Return the app that it names, or else the project."""
    access.require(Permission.MANAGE, ())
    app_id = settings.MEM0["APP_ID"]
    if app_id and not tree.SLUG.fullmatch(app_id):
        raise Invalid("MEM0_APP_ID cannot name an app: use up to 64 letters, digits, dots, dashes and underscores.")
    wanted = ConnectionSettings(kind, settings.MEM0["BASE_URL"], settings.MEM0["API_KEY"], direct=direct, trusted=True)
    connection, account = connections.verify_connection(access, project, wanted)
    given = Account(settings.MEM0["ORG_ID"] or account.org_id, settings.MEM0["PROJECT_ID"] or account.project_id)
    connections.save_connection(access, project, connection, given)
    people_index.rescan(project)
    return tree.add_tenant(access, f"{project.path}/{app_id}") if app_id else project
