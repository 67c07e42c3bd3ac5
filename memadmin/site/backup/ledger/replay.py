"""The state that the steps of applying a ledger share: its tenants, whose decision wins, and the counts."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any

from django.db.models import Model

from memadmin.core.access import Access
from memadmin.core.errors import Conflict
from memadmin.privacy.erasure.jobs import MentionChoices
from memadmin.site.backup.ledger import rows
from memadmin.site.backup.ledger.decisions import DecisionKind, Decisions, build_name
from memadmin.site.backup.ledger.document import MENTIONS, Ledger
from memadmin.site.backup.ledger.rows import LedgerRow
from memadmin.tenants.models import Tenant, strip_tombstones
from memadmin.trail import chains
from memadmin.trail.actions import Action


@dataclass(frozen=True)
class ReplayPeriod:
    start: datetime
    end: datetime  # It is the last moment inside.

    def __contains__(self, moment: datetime) -> bool:
        return self.start < moment <= self.end


@dataclass(repr=False)
class Replay:
    access: Access
    ledger: Ledger
    counts: Counter[str]
    sealed: dict[str, list[LedgerRow]]  # The rows that the ledger carries, by table.
    recorded: Decisions  # By this ledger.
    known: Decisions  # By the database, before any ledger was applied.
    latest: Decisions  # By any of them.
    current: bool  # Whether the database has nothing that is newer than the ledger.
    _tenants: dict[int, Tenant] = field(default_factory=dict)

    @cached_property
    def receipts(self) -> dict[int, list[LedgerRow]]:
        """The signed documents, by their erasure."""
        by_erasure: dict[int, list[LedgerRow]] = {}
        for receipt in self.ledger["receipts"]:
            by_erasure.setdefault(receipt["erasure_id"], []).append(receipt["document"])
        return by_erasure

    @cached_property
    def mentions(self) -> dict[int, MentionChoices]:
        """What erasures have yet to do to others' memories and traces, by erasure."""
        entries = self.sealed.get(MENTIONS, [])
        return {entry["id"]: MentionChoices(entry["terms"], entry["delete"], entry["redact"]) for entry in entries}

    def get_rows(self, model: type[Model]) -> list[LedgerRow]:
        return [rows.load(model, entry) for entry in self.sealed.get(model._meta.db_table, [])]

    def has_last_word(self, kind: DecisionKind, *parts: str | int) -> bool:
        """Say whether this ledger has the last word on something, and not the database or another ledger."""
        subject = (kind, build_name(*parts))
        at = self.recorded.get(subject)
        return at == self.latest.get(subject) and (self.current or at != self.known.get(subject))

    def get_decision_times(self, kind: DecisionKind) -> dict[str, datetime]:
        """Return when each thing of one kind that this ledger names was last decided, by name."""
        return {name: self.latest[kind, name] for recorded_kind, name in self.recorded if recorded_kind == kind}

    def find_tenant(self, pk: int | None) -> Tenant | None:
        """Return the ledger's tenant, unless it has been deleted or the restore has undone it."""
        if pk not in self.tenant_entries:
            return None
        return Tenant.objects.filter(pk=pk, path=self.tenant_entries[pk]["path"], deleted_at=None).first()

    @cached_property
    def tenant_entries(self) -> dict[int, LedgerRow]:
        return {entry["id"]: entry for entry in self.ledger["tenants"]}

    def ensure_tenant(self, pk: int) -> Tenant:
        """Return the tenant. One made since the backup is made again, empty, for its receipts, holds and requests."""
        if pk in self._tenants:
            return self._tenants[pk]
        entry = self.tenant_entries[pk]
        parent = self.ensure_tenant(entry["parent_id"]) if entry["parent_id"] else None
        # One that has been deleted is made whole, to be erased again, unless its parent has gone already.
        gone = {name: entry[name] for name in ("closed_at", "deleted_at") if parent and parent.deleted_at}
        former = strip_tombstones(entry["path"])
        path = entry["path"] if gone else former
        tenant = Tenant.objects.filter(pk=pk).first()
        if not tenant and not Tenant.objects.filter(path=path).exists():
            tenant = Tenant.objects.create(pk=pk, parent=parent, path=path, name=former.split("/")[-1], **gone)
            self.record(tenant.chain, "tenant")
            tenant = Tenant.objects.get(pk=pk)  # The ledger's times are text until they are read back.
        if not tenant or tenant.former_path != former:
            raise Conflict(f"The ledger's {path} is not the one here. Apply a ledger before adding any tenant.")
        self._tenants[pk] = tenant
        return tenant

    def clear_tenant_cache(self) -> None:
        """Drop the cached tenants. Call it after a change to paths or connections."""
        self._tenants.clear()

    def record(self, chain: str, kind: str, people: Iterable[str] = (), **details: Any) -> None:
        """Count a change, and append its audit event. Call it inside the change's transaction."""
        self.counts[kind] += 1
        chains.append_event(chain, self.access.actor, Action.LEDGER_APPLIED, people=people, what=kind, **details)
