"""What the steps of applying a ledger share: its tenants, and the count and audit event of each change."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from django.db.models import Model

from memadmin.core.access import Access
from memadmin.core.errors import Conflict
from memadmin.site.backup.ledger import Entry, Ledger
from memadmin.tenants.models import Tenant, without_tombstones
from memadmin.trail import chains
from memadmin.trail.actions import Action


@dataclass
class Replay:
    access: Access
    ledger: Ledger
    counts: Counter[str]
    _tenants: dict[int, Tenant] = field(default_factory=dict)

    @cached_property
    def receipts(self) -> dict[int, list[Entry]]:
        """The signed documents, by their erasure."""
        found: dict[int, list[Entry]] = {}
        for each in self.ledger["receipts"]:
            found.setdefault(each["erasure_id"], []).append(each["document"])
        return found

    def tenant(self, pk: int) -> Tenant:
        """One that was created since the backup is created again, empty, to carry its receipts, markers and holds."""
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
        """After a deletion, which changes paths."""
        self._tenants.clear()

    def note(self, chain: str, what: str, people: Iterable[str] = (), **details: Any) -> None:
        """Call it inside the change's transaction."""
        self.counts[what] += 1
        chains.append(chain, self.access.actor, Action.LEDGER_APPLIED, people=people, what=what, **details)


def numbered(model: type[Model], entry: Entry) -> Entry:
    """A row keeps the number that the audit log knows it by, unless another has taken that since."""
    return entry | {"id": None} if model._default_manager.filter(pk=entry["id"]).exists() else entry
