"""The ledger: all that a restore must not undo, in numbers, codes and keyed hashes, and one sealed part."""

import json
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from cryptography.fernet import InvalidToken
from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from memadmin.agents.extraction.backlog import UNFINISHED
from memadmin.agents.extraction.models import Extraction, Extractor
from memadmin.agents.models import Agent, Call, Key
from memadmin.backends.inference import choices
from memadmin.core import signatures
from memadmin.core.access import Access, Permission
from memadmin.core.db.chunks import chunks
from memadmin.core.db.snapshots import read_snapshot
from memadmin.core.db.timeouts import without_timeouts
from memadmin.core.errors import Invalid, Unavailable
from memadmin.core.secrets import get_ledger_cipher
from memadmin.core.times import to_iso
from memadmin.insights.review.models import HAS_WRITE, ReviewItem
from memadmin.memories.models import Redaction
from memadmin.notifications.webhooks.models import Endpoint
from memadmin.people import directory, legal_holds
from memadmin.people.models import Hold, Person, Suppression
from memadmin.privacy.erasure import removal
from memadmin.privacy.erasure.models import Erasure, Receipt
from memadmin.privacy.requests.models import ApprovalRule, PrivacyRequest
from memadmin.privacy.retention.models import RetentionRule
from memadmin.site.backup.ledger import decisions, rows
from memadmin.site.backup.ledger.decisions import DecisionKind
from memadmin.site.backup.ledger.rows import LedgerRow
from memadmin.tenants.models import Connection, IdentityProvider, Membership, ServiceToken, SsoIdentity, Staff, Tenant
from memadmin.tenants.permissions import get_chain
from memadmin.trail.actions import Action
from memadmin.trail.models import Chain, Event

KIND = "ledger"
FORMAT_VERSION = 2
SEARCH_MODELS = "search_models"
MENTIONS = "mentions"  # Its name in the sealed part, beside the tables.

Ledger = dict[str, Any]

# These contain credentials, addresses or free text.
_SEALED_MODELS = (
    *(Staff, Membership, ServiceToken, Agent, Key, Tenant, Connection, Endpoint),
    *(IdentityProvider, SsoIdentity, ApprovalRule, RetentionRule, PrivacyRequest),
)
_ENDED_KEYS = Q(revoked_at__isnull=False) | Q(rotated=True)
_ERASURE_FIELDS = (
    *("id", "tenant_id", "created_at", "actor", "reference", "everyone", "people", "places", "unknown"),
    *("removed", "findings", "rounds", "again_at"),
)


def build_ledger(access: Access, *, hash_secret: str = "") -> Ledger:
    """Return a ledger of all time, so the latest serves any backup. `hash_secret` stands in for a lost one."""
    access.require(Permission.MANAGE, ())
    made_at = timezone.now()  # Before the snapshot, so that it claims to know nothing that came after.
    with without_timeouts(), read_snapshot():
        decided = decisions.read_decisions()
        waiting_writes = ReviewItem.objects.filter(HAS_WRITE, dismissed=False)
        body = {
            "v": FORMAT_VERSION,
            "made_at": made_at,
            "heads": rows.dump(Chain, "name", "length", "head"),
            "holds": rows.dump(Hold),
            "held_aliases": list(_list_held_aliases()),
            "unlinked": _map_unlinked_ids(),
            "erasures": rows.dump(Erasure, *_ERASURE_FIELDS),
            "rechecks": list(_list_rechecks()),
            "receipts": rows.dump(Receipt, "erasure_id", "document"),
            "markers": rows.dump(Suppression, "digest", "project_id", "app_id", "erased_at", "stopped_at"),
            "redactions": rows.dump(Redaction, "handle", "marks", "at"),
            "waiting_writes": sorted(waiting_writes.values_list("key", flat=True)),
            "keys": rows.dump(Key, "prefix", "revoked_at", "rotated", "expires_at", where=_ENDED_KEYS),
            "roles": list(_list_removed_roles()),
            "deactivated": list(Staff.objects.filter(is_active=False).values_list("pk", flat=True)),
            "decisions": decisions.dump(decided),
            "resumable_adds": list(_list_resumable_adds(decided)),
            "sealed": _seal(hash_secret or settings.HASH_SECRET),
            "tenants": rows.dump(Tenant, "id", "parent_id", "path", "suspended_at", "closed_at", "deleted_at"),
            # Sequences are outside the snapshot. Read last, they cover every row above.
            "counters": rows.read_counters(),
        }
    return signatures.sign(KIND, json.loads(_to_json(body)))


def read_ledger(path: Path) -> Ledger:
    """Return the ledger in a file, if it is as it was signed."""
    if not path.exists():
        raise Invalid(f"There is no file {path}.")
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        raise Invalid(f"{path} is damaged or cut off, or is not what `memadmin ledger` printed.") from None
    ledger = signatures.verify(KIND, document)
    if ledger.get("v") not in range(1, FORMAT_VERSION + 1):
        raise Invalid(f"{path} was made by a newer memadmin. Upgrade this one first.", code="newer")
    return ledger


def require_own_ledger(ledger: Ledger) -> None:
    if ledger["public_key"] != signatures.get_public_key():
        raise Invalid("The ledger is another installation's, or was signed with another signing secret.")


def unseal(ledger: Ledger) -> dict[str, list[LedgerRow]]:
    """Return the rows that the ledger carries, by table. One of version 1 has none."""
    if "sealed" not in ledger:
        return {}
    try:
        return json.loads(get_ledger_cipher(settings.HASH_SECRET).decrypt(ledger["sealed"]))
    except InvalidToken:
        raise Invalid("The ledger was sealed with another hash secret, so it is another installation's.") from None


def get_memberships() -> dict[tuple[str, str, str], Membership]:
    """Return the memberships by how the audit log names each: its chain, its staff member and its role."""
    grants = Membership.objects.select_related("staff", "tenant")
    return {(get_chain(grant.tenant), grant.staff.actor.ref, grant.role): grant for grant in grants}


def _seal(hash_secret: str) -> str:
    tables = {model._meta.db_table: rows.dump(model) for model in _SEALED_MODELS}
    extractor_columns = rows.list_columns(Extractor, without=("instructions", "categories", "fault"))
    tables[Extractor._meta.db_table] = rows.dump(Extractor, *extractor_columns)
    tables[SEARCH_MODELS] = [vars(choices.read_choice().sources[0])]
    tables[MENTIONS] = list(_list_pending_mentions())
    return get_ledger_cipher(hash_secret).encrypt(_to_json(tables).encode()).decode()


def _to_json(value: object) -> str:
    return json.dumps(value, default=lambda other: to_iso(other) if isinstance(other, datetime) else str(other))


def _list_rechecks() -> Iterator[LedgerRow]:
    """Yield, for each erasure that will read Mem0 again, what it must leave there."""
    for erasure in Erasure.objects.exclude(state=Erasure.State.DONE, again_at=None).filter(everyone=False):
        handles, since = removal.find_new_writes(erasure)
        # A ledger is often made just after an erasure, and its late writes must not all pass for new.
        new_from = max(since, erasure.created_at + removal.LATE_WRITES)
        due = erasure.again_at or timezone.now()  # A round that is under way starts over.
        yield {"erasure_id": erasure.pk, "due": due, "new_handles": sorted(handles), "new_from": new_from}


def _list_pending_mentions() -> Iterator[LedgerRow]:
    """Yield what erasures have yet to do to others' memories and traces. A legal hold may defer that for years."""
    for erasure in Erasure.objects.exclude(sealed="", to_delete=[], to_redact=[]):
        terms: list[str] = []
        with suppress(Unavailable):  # The encryption secret has been lost.
            terms = erasure.secrets.terms
        if terms or erasure.to_delete or erasure.to_redact:
            yield {"id": erasure.pk, "terms": terms, "delete": erasure.to_delete, "redact": erasure.to_redact}


def _list_resumable_adds(decided: decisions.Decisions) -> Iterator[int]:
    """Yield the extractor's jobs that may run again: none was stopped, and none of their facts must stay gone."""
    gone = {handle for kind, handle in decided if kind in (DecisionKind.PURGED, DecisionKind.FORGOTTEN)}
    gone.update(Redaction.objects.values_list("handle", flat=True))
    jobs = Extraction.objects.filter(UNFINISHED | Q(state=Extraction.State.DONE))
    receipts = Call.objects.filter(extraction__in=jobs).order_by("extraction").values_list("extraction", "results")
    for job_id, results in receipts.iterator():
        if gone.isdisjoint(entry[0] for entry in results):
            yield job_id


def _list_held_aliases() -> Iterator[LedgerRow]:
    """Yield whom each hold covers through a link between ids, which a restore may undo."""
    if not legal_holds.select_active_holds().exists():
        return
    linked = Person.objects.filter(Q(alias_of__isnull=False) | Q(aliases__isnull=False)).distinct()
    for people in chunks(linked.order_by("pk").iterator()):
        for digest, holds in legal_holds.find_holds(people).items():
            yield from ({"hold_id": hold.pk, "digest": digest} for hold in holds)


def _map_unlinked_ids() -> dict[str, str]:
    """Return the main id's digest for each id that an unlink named, and for the other ids of those people."""
    unlinks = Event.objects.filter(action=Action.PERSON_UNLINKED).values_list("people", flat=True)
    named = {digest for people in unlinks for digest in people}
    main_digests = {digest: digest for digest in sorted(named)}
    for erased in Erasure.objects.order_by("pk").values_list("people", flat=True):
        if not named.isdisjoint(erased):  # Their rows are gone, but ids that were erased together were not apart.
            main_digests |= dict.fromkeys(erased, erased[0])
    for digests in chunks(named):
        people = [person.main for person in Person.objects.filter(digest__in=digests).select_related("alias_of")]
        by_key = {person.pk: person.digest for person in people}
        for member in directory.include_aliases(people):
            main_digests[member.digest] = by_key[member.alias_of_id or member.pk]
    return main_digests


def _list_removed_roles() -> Iterator[LedgerRow]:
    """Yield the removed roles from the audit log, because a removed role leaves no row."""
    granted = get_memberships()
    removals = Q(action=Action.STAFF_REMOVED) | Q(action=Action.LEDGER_APPLIED, details__what="role")
    for event in Event.objects.filter(removals).order_by("pk"):
        staff = event.details["staff"]
        role = event.details["role"]
        if (event.chain_id, staff, role) not in granted:
            yield {"chain": event.chain_id, "staff": staff, "role": role, "at": event.at}
