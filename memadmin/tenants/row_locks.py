"""Guards what a project's apps share, without stopping the writes to them.

That is its counts, scan and survey, and the traces that keep to no one app. Whatever decides what such a trace may
contain takes this lock too: a legal hold, a suppression and a redaction.
"""

from collections.abc import Iterable

from memadmin.tenants.models import Tenant


def lock_project_rows(project_ids: Iterable[int]) -> None:
    """Lock the projects' own rows, in one order, until the transaction ends. Other rows may still refer to them."""
    _lock_rows(project_ids)


def hold_off_deletion(tenant_id: int) -> None:
    """Keep the deletion of an app, or of a project and each of its apps, from beginning until the transaction ends."""
    _lock_rows([tenant_id])


def _lock_rows(pks: Iterable[int]) -> None:
    rows = Tenant.objects.filter(pk__in=list(pks)).order_by("pk")
    list(rows.select_for_update(no_key=True).values_list("pk"))
