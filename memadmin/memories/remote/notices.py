"""Tells staff how changes at Mem0 ended after their caller had been answered, until someone dismisses that."""

from dataclasses import dataclass
from datetime import datetime

from django.db.models import QuerySet
from django.utils import timezone

from memadmin.backends.querysets import in_scopes
from memadmin.core.access import Access, Permission
from memadmin.core.db.locking import locked
from memadmin.memories.models import PendingChange
from memadmin.memories.stores import Stores
from memadmin.memories.traces import erasure
from memadmin.memories.write.app_chunks import group_by_app
from memadmin.memories.write.reasons import ReasonCode
from memadmin.trail.actions import Action

MAX_SHOWN = 3

_NOUNS: dict[str, str] = {
    Action.MEMORY_ADDED: "add",
    Action.MEMORY_IMPORTED: "import",
    Action.MEMORY_CORRECTED: "correction",
    Action.MEMORY_DELETED: "delete",
    Action.MEMORY_RESTORED: "restore",
    Action.MEMORY_REDACTED: "redaction",
}
_UNKNOWN = {
    "disconnected": "The project's backend was changed before Mem0 confirmed it.",
    "unreadable": "Mem0 could not be read for a week.",
}
_UNFINISHED = "The words may remain in its history or in other memories. Redact them again."
_CAUSES = {
    "unconfirmed": "Mem0 never carried it out.",
    "backend_failed": "Mem0 failed to store it.",
    "gone": "The memory was deleted meanwhile.",
    "changed": "It was not sent again, because the memory has changed since.",
    "held": "It was not sent again, because of a legal hold.",
    "locked": "It was not sent again, because staff have locked the memory.",
    "restored": "It was not sent again, because a backup has been restored since.",
    "unfinished": _UNFINISHED,
}
_NOT_ALLOWED = "It is no longer allowed: the tenant was suspended or deleted, or the role was removed."


@dataclass(frozen=True)
class Notice:
    row: PendingChange

    @property
    def failed(self) -> bool:
        return self.row.state == PendingChange.State.FAILED or self.row.code == "unfinished"

    @property
    def is_half_a_merge(self) -> bool:
        """Return whether the kept memory has gained its duplicate's details, but the duplicate was never deleted."""
        is_merge = bool(self.row.partner) and self.row.reason == ReasonCode.DUPLICATE
        return is_merge and self.row.kind == PendingChange.Kind.EDIT and self.row.state == PendingChange.State.SUCCEEDED

    @property
    def headline(self) -> str:
        if self.is_half_a_merge:
            return "Only the first step of the merge went through."
        noun = _NOUNS.get(self.row.action, "edit")
        if self.row.state == PendingChange.State.SUCCEEDED:
            return f"The {noun} went through after all."
        return f"The outcome of the {noun} is unknown." if self.row.code in _UNKNOWN else f"The {noun} failed."

    @property
    def explanation(self) -> str:
        if self.is_half_a_merge:
            return "It did not delete the duplicate. If the pair is still in the review queue, merge it again."
        if self.row.state == PendingChange.State.SUCCEEDED:
            return _UNFINISHED if self.failed else ""
        if self.row.code in _UNKNOWN:
            return _UNKNOWN[self.row.code]
        cause = _CAUSES.get(self.row.code, _NOT_ALLOWED)
        return f"{cause} Agents still get the memory." if self.row.kind == PendingChange.Kind.DELETE else cause

    @property
    def handle(self) -> str:
        """Return the handle of the memory to open. An add that failed has none."""
        return self.row.handle if self.row.has_memory or self.row.added else ""


@dataclass(frozen=True)
class Notices:
    shown: list[Notice]  # Failures first.
    total: int
    read_at: datetime


def find_notices(access: Access, *, person: str = "", handle: str = "") -> Notices:
    """Return the notices of the accessible tenants, or of one person or memory. None contains a memory's text."""
    read_at = timezone.now()
    if not PendingChange.objects.filter(notice_at__isnull=False).exists():  # Most pages need only this query.
        return Notices([], 0, read_at)
    rows = _list_undismissed(access, Permission.READ, person)
    if handle:
        rows = rows.filter(handle=handle)
    shown = list(rows.order_by("state", "-notice_at")[:MAX_SHOWN])
    return Notices(list(map(Notice, shown)), rows.count() if len(shown) == MAX_SHOWN else len(shown), read_at)


def dismiss_notices(access: Access, *, until: datetime, pk: int | None = None, person: str = "") -> None:
    """Dismiss one notice or all of them, for everyone. Those that came after `until` stay."""
    rows = _list_undismissed(access, Permission.WRITE, person).filter(notice_at__lte=until)
    if pk:
        rows = rows.filter(pk=pk)
    for group in group_by_app(rows.only("project", "app_id")):
        with locked(group[0].project.get_app_lock_path(group[0].app_id)):
            rows.filter(project=group[0].project_id, app_id=group[0].app_id).update(notice_at=None)


def _list_undismissed(access: Access, permission: Permission, person: str) -> QuerySet[PendingChange]:
    stores = Stores(access, permission)
    rows = stores.hidden.narrow_rows(PendingChange.objects.filter(in_scopes(stores.scopes), notice_at__isnull=False))
    return rows.filter(person__in=erasure.list_alias_digests(person)) if person else rows
