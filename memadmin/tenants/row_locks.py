"""Guards what is stored about a project as a whole, such as its counts, without stopping the writes to its apps."""

from collections.abc import Iterable

from memadmin.tenants.models import Tenant


def lock_project_rows(project_ids: Iterable[int]) -> None:
    """Lock the projects' own rows, in one order, until the transaction ends. Other rows may still refer to them."""
    rows = Tenant.objects.filter(pk__in=list(project_ids)).order_by("pk")
    list(rows.select_for_update(no_key=True).values_list("pk"))
