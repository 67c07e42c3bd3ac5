"""Places and releases a ledger's legal holds again."""

from datetime import datetime

from memadmin.core.db.locking import EVERYTHING, locked
from memadmin.people import legal_holds
from memadmin.people.models import Hold, Person
from memadmin.site.backup.ledger import rows
from memadmin.site.backup.ledger.replay import Replay
from memadmin.site.backup.ledger.rows import LedgerRow
from memadmin.tenants.models import Tenant


def release_in_known_tenants(replay: Replay) -> None:
    """Release holds only in the tenants that exist. A later one may need a slug that a deletion has yet to free."""
    known = set(Tenant.objects.values_list("pk", flat=True))
    released = [entry for entry in replay.ledger["holds"] if entry["released_at"]]
    _copy_holds(replay, [entry for entry in released if entry["tenant_id"] in known])


def release_holds(replay: Replay) -> None:
    _copy_holds(replay, [entry for entry in replay.ledger["holds"] if entry["released_at"]])


def place_holds(replay: Replay, *, until: datetime) -> None:
    existing = set(Hold.objects.values_list("digest", "placed_at"))
    missing = []
    for entry in replay.ledger["holds"]:
        placed_at = datetime.fromisoformat(entry["placed_at"])
        if not entry["released_at"] and placed_at <= until and (entry["digest"], placed_at) not in existing:
            missing.append(entry)
    _copy_holds(replay, missing)


@locked(EVERYTHING)
def extend_to_aliases(replay: Replay) -> None:
    """Give a hold of its own to an id that was held as an alias, where the restore has undone that link."""
    entries = {entry["id"]: entry for entry in replay.ledger["holds"]}
    for alias in replay.ledger.get("held_aliases", []):
        entry = entries[alias["hold_id"]]
        digest = alias["digest"]
        same_hold = Hold.objects.filter(tenant=entry["tenant_id"], placed_at=entry["placed_at"])
        hold = same_hold.filter(digest=entry["digest"], released_at=None).first()
        person = Person.objects.filter(digest=digest).first()
        if not (hold and person):
            continue
        if hold in legal_holds.find_holds([person]).get(digest, []) or same_hold.filter(digest=digest):
            continue
        values = rows.load(Hold, entry) | {"id": None, "digest": digest, "people": [digest]}
        added = Hold.objects.create(**values)
        replay.record(hold.tenant.chain, "alias_hold", [digest], hold=added.pk, reference=added.reference)


@locked(EVERYTHING)
def _copy_holds(replay: Replay, entries: list[LedgerRow]) -> None:
    for entry in entries:
        released = bool(entry["released_at"])
        tenant = replay.ensure_tenant(entry["tenant_id"])
        matching = Hold.objects.filter(tenant=tenant, digest=entry["digest"], placed_at=entry["placed_at"])
        hold = matching.first()
        if not hold:
            hold = rows.create(Hold, rows.load(Hold, entry))
        elif released and not hold.released_at:
            matching.update(released_at=entry["released_at"], released_by=entry["released_by"])
        else:
            continue
        kind = "release" if released else "hold"
        replay.record(tenant.chain, kind, hold.people, hold=hold.pk, reference=hold.reference)
