"""What the steps of applying a ledger share: its tenants, whose decision stands, and the record of each change."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any

from django.db.models import Model

from memadmin.core.access import Access
from memadmin.core.errors import Conflict
from memadmin.privacy.erasure.jobs import Mentions
from memadmin.site.backup.ledger import rows
from memadmin.site.backup.ledger.decisions import Decisions, Kind, name_of
from memadmin.site.backup.ledger.document import MENTIONS, Ledger
from memadmin.site.backup.ledger.rows import Entry
from memadmin.tenants.models import Tenant, without_tombstones
from memadmin.trail import chains
from memadmin.trail.actions import Action


@dataclass(frozen=True)
class Period:
    start: datetime
    end: datetime  # It is the last moment inside.

    def __contains__(self, moment: datetime) -> bool:
        return self.start < moment <= self.end


@dataclass(repr=False)
class Replay:
    access: Access
    ledger: Ledger
    counts: Counter[str]
    sealed: dict[str, list[Entry]]  # The rows that the ledger carries, by table.
    recorded: Decisions  # By this ledger.
    known: Decisions  # By the database, before any ledger was applied.
    latest: Decisions  # By any of them.
    current: bool  # Whether the database has nothing that is newer than the ledger.
    _tenants: dict[int, Tenant] = field(default_factory=dict)

    @cached_property
    def receipts(self) -> dict[int, list[Entry]]:
        """The signed documents, by their erasure."""
        found: dict[int, list[Entry]] = {}
        for each in self.ledger["receipts"]:
            found.setdefault(each["erasure_id"], []).append(each["document"])
        return found

    @cached_property
    def mentions(self) -> dict[int, Mentions]:
        """What erasures have yet to do to others' memories and traces, by erasure."""
        entries = self.sealed.get(MENTIONS, [])
        return {entry["id"]: Mentions(entry["terms"], entry["delete"], entry["redact"]) for entry in entries}

    def rows(self, model: type[Model]) -> list[Entry]:
        return [rows.load(model, entry) for entry in self.sealed.get(model._meta.db_table, [])]

    def decides(self, kind: Kind, *parts: str | int) -> bool:
        """Say whether this ledger has the last word on something, and not the database or another ledger."""
        subject = (kind, name_of(*parts))
        at = self.recorded.get(subject)
        return at == self.latest.get(subject) and (self.current or at != self.known.get(subject))

    def times(self, kind: Kind) -> dict[str, datetime]:
        """Return when each thing of one kind that this ledger names was last decided, by name."""
        return {name: self.latest[kind, name] for recorded_kind, name in self.recorded if recorded_kind == kind}

    def standing(self, pk: int | None) -> Tenant | None:
        """Return the ledger's tenant, unless it has been deleted or the restore has undone it."""
        tenant = Tenant.objects.filter(pk=pk, deleted_at=None).first() if pk else None
        return tenant if tenant and tenant.path == self._paths.get(pk) else None

    @cached_property
    def _paths(self) -> dict[int | None, str]:
        return {entry["id"]: entry["path"] for entry in self.ledger["tenants"]}

    def tenant(self, pk: int) -> Tenant:
        """One that was created since the backup is created again, empty, for its receipts, holds and requests."""
        if pk not in self._tenants:
            entry = next(each for each in self.ledger["tenants"] if each["id"] == pk)
            parent = entry["parent_id"] and self.tenant(entry["parent_id"])
            # One that has been deleted is made whole, to be erased again, unless its parent has gone already.
            gone = {name: entry[name] for name in ("closed_at", "deleted_at") if parent and parent.deleted_at}
            former = without_tombstones(entry["path"])
            path = entry["path"] if gone else former
            if not Tenant.objects.filter(pk=pk).exists() and not Tenant.objects.filter(path=path).exists():
                created = Tenant.objects.create(pk=pk, parent=parent, path=path, name=former.split("/")[-1], **gone)
                self.note(created.chain, "tenant")
            if not (tenant := Tenant.objects.filter(pk=pk).first()) or tenant.former_path != former:
                raise Conflict(f"The ledger's {path} is not the one here. Apply a ledger before adding any tenant.")
            self._tenants[pk] = tenant
        return self._tenants[pk]

    def forget_tenants(self) -> None:
        """Call it after a change to paths or connections."""
        self._tenants.clear()

    def note(self, chain: str, what: str, people: Iterable[str] = (), **details: Any) -> None:
        """Call it inside the change's transaction."""
        self.counts[what] += 1
        chains.append(chain, self.access.actor, Action.LEDGER_APPLIED, people=people, what=what, **details)
