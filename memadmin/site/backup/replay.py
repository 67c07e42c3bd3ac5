"""What the steps of applying a ledger share: its tenants, and the count and audit event of each change."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from django.db.models import Model

from memadmin.core.access import Access
from memadmin.core.errors import Conflict
from memadmin.site.backup.ledger import Entry, Ledger
from memadmin.tenants.models import Tenant
from memadmin.trail import chains
from memadmin.trail.actions import Action


@dataclass
class Replay:
    access: Access
    ledger: Ledger
    counts: Counter[str]
    _tenants: dict[int, Tenant] = field(default_factory=dict)

    def tenant(self, pk: int) -> Tenant:
        """One that was created since the backup is created again, empty, to carry its receipts, markers and holds."""
        if pk not in self._tenants:
            entry = next(each for each in self.ledger["tenants"] if each["id"] == pk)
            path, parent = entry["path"], entry["parent_id"] and self.tenant(entry["parent_id"])
            if not Tenant.objects.filter(pk=pk).exists() and not Tenant.objects.filter(path=path).exists():
                created = Tenant.objects.create(pk=pk, parent=parent, path=path, name=path.rpartition("/")[2])
                self.note(created.chain, "tenant")
            if not (tenant := Tenant.objects.filter(pk=pk, path=path).first()):
                raise Conflict(f"The ledger's {path} is not the one here. Apply a ledger before adding any tenant.")
            self._tenants[pk] = tenant
        return self._tenants[pk]

    def note(self, chain: str, what: str, people: Iterable[str] = (), **details: Any) -> None:
        """Call it inside the change's transaction."""
        self.counts[what] += 1
        chains.append(chain, self.access.actor, Action.LEDGER_APPLIED, people=people, what=what, **details)


def numbered(model: type[Model], entry: Entry) -> Entry:
    """A row keeps the number that the audit log knows it by, unless another has taken that since."""
    return entry | {"id": None} if model._default_manager.filter(pk=entry["id"]).exists() else entry
