"""Locks the traces that keep to no one app. One may name people of several apps, so no app's lock guards it."""

from collections.abc import Iterable

from memadmin.tenants.models import Tenant


def lock_shared_traces(project_ids: Iterable[int]) -> None:
    """Take turns at these projects' shared traces until the transaction ends. Call it under the lock of an app.

    Whatever stores, changes or deletes such a trace calls it. So does whatever decides what one may contain: a legal
    hold, a suppression and a redaction. The lock is the project's row, which no add, edit or search waits for.
    """
    projects = Tenant.objects.filter(pk__in=set(project_ids)).order_by("pk")
    list(projects.select_for_update(no_key=True).values_list("pk"))
