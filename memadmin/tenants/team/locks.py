"""The locks that guard roles, invitations and accounts. None of them waits for a write to a tenant's memories."""

from collections.abc import Iterable

from memadmin.core.db.locking import LockPath, name_lock
from memadmin.tenants.models import Staff, Tenant


def get_roles_lock_path(tenant: Tenant | None) -> LockPath:
    """Return the lock on the roles and invitations in a tenant's org. None locks every org's, and the operators."""
    return name_lock("roles", tenant.lock_path[0]) if tenant else name_lock("roles")


def get_address_lock_path(email: str) -> LockPath:
    """Return the lock on setting up an account for this address, which two orgs may try at once."""
    return name_lock("address", email)


def lock_accounts(accounts: Iterable[Staff]) -> None:
    """Lock the rows of these accounts, which also guards their sign-in links. Call it before changing either."""
    rows = Staff.objects.filter(pk__in={staff.pk for staff in accounts}).order_by("pk")
    list(rows.select_for_update(no_key=True).values_list("pk"))
