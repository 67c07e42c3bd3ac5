"""Starts an erasure, waits for it, and starts it again when it is due."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from django.utils import timezone

from memadmin.backends.querysets import in_scopes
from memadmin.core import validation
from memadmin.core.access import Access, Permission
from memadmin.core.db.chunks import chunks
from memadmin.core.db.locking import locked
from memadmin.core.errors import Conflict, Invalid, NotFound, Unavailable
from memadmin.memories.remote import intents
from memadmin.memories.stores import Stores
from memadmin.memories.write import trash
from memadmin.people import directory, legal_holds, suppression
from memadmin.people.models import Person
from memadmin.privacy.erasure import hold_waits, rewrites, targets
from memadmin.privacy.erasure.models import WAITING, CleanUp, Erasure, ErasureSecrets, Receipt
from memadmin.tenants.models import Tenant

State = Erasure.State

HELD_HERE = "A legal hold stands on someone here. It must be released first."
UNKNOWN = (
    "Nobody is known here under that id, so nothing was erased. Check its spelling, or find them by email address."
)
RELINKED = "Their ids have been linked or unlinked just now, so nothing was erased. Look again at who is meant."


@dataclass(frozen=True, repr=False)
class MentionChoices:
    """What to do with others' memories that mention the person, by handle. A legal hold defers it."""

    terms: Sequence[str] = ()
    delete: Sequence[str] = ()
    redact: Sequence[str] = ()


def erase_people(
    access: Access,
    tenant: Tenant,
    people: Sequence[Person],
    *,
    mentions: MentionChoices | None = None,
    reference: str = "",
    stop: bool = False,
    allow_unknown: bool = False,
    on_start: Callable[[Erasure], object] = lambda erasure: None,
) -> Erasure:
    """Begin to erase people, with their aliases. With `stop`, nothing new is remembered about them either.

    If none of them is known here, it refuses unless `allow_unknown`, and the receipt then says that nobody was.
    `on_start` is called in the same transaction, so it can still refuse.
    """
    stores = targets.open_stores(access, tenant)
    mentions = mentions or MentionChoices()
    if not people:
        raise Invalid("Tick at least one match to erase.", field="people")
    if not all(stores.covers(person.project_id, person.app_id) for person in people):
        raise NotFound("There is no such person here.")
    for handle in (*mentions.delete, *mentions.redact):
        trash.get_live_or_trashed(stores, handle)  # If one has gone, the officer must look again.
    terms = targets.clean_terms(mentions.terms)
    with locked(*stores.list_lock_paths(people)):
        stored = Person.objects.filter(digest__in=[person.digest for person in people])
        listed = dict(stored.values_list("digest", "alias_of"))
        if not (listed or allow_unknown):
            raise Conflict(UNKNOWN, code="unknown_person")
        if any(listed.get(person.digest, person.alias_of_id) != person.alias_of_id for person in people):
            raise Conflict(RELINKED, code="stale_plan")
        saved = [directory.get_or_create_person(person.project_id, person.app_id, person.user_id) for person in people]
        mains = dict.fromkeys(person.main for person in saved)
        families = [directory.include_aliases([main]) for main in mains]
        everybody = [person for family in families for person in family]
        now = timezone.now()
        if legal_holds.find_holds(everybody):
            raise Conflict(legal_holds.HELD, code="held")
        suppression.update_suppressions(everybody, erased_at=now, erasing=True, **({"stopped_at": now} if stop else {}))
        intents.abandon_adds([person.digest for person in everybody])
        typed = [detail for person in everybody for detail in (person.typed_name, person.typed_email) if detail]
        ids = [[person.user_id for person in family] for family in families]
        erasure = _create_erasure(
            access,
            tenant,
            reference,
            created_at=now,
            unknown=not listed,
            people=[person.digest for person in everybody],
            places=[[main.project_id, main.app_id] for main in mains],
            to_delete=list(mentions.delete),
            to_redact=[handle for handle in mentions.redact if handle not in mentions.delete],
            sealed=ErasureSecrets(ids, terms, typed).sealed(),
        )
        on_start(erasure)
    return erasure


def erase_everyone(access: Access, tenant: Tenant, *, reference: str = "") -> Erasure:
    """Begin to erase all of a tenant's data. The caller has already locked out its keys and staff."""
    access.require(Permission.MANAGE, tenant.parts)
    with locked(tenant.lock_path):
        if has_legal_hold(access, tenant):
            raise Conflict(HELD_HERE, code="held")
        scopes = Stores(access.within(tenant.parts), Permission.PRIVACY).scopes
        places = [[scope.project_id, tenant.app_id or ""] for scope in scopes]
        return _create_erasure(access, tenant, reference, everyone=True, places=places)


def has_legal_hold(access: Access, tenant: Tenant) -> bool:
    """Return whether there is a legal hold in the tenant, or one placed from above on any of its people."""
    if not legal_holds.select_active_holds().exists():
        return False
    stores = Stores(access.within(tenant.parts), Permission.PRIVACY)
    people = Person.objects.filter(in_scopes(stores.scopes))
    is_placed_here = legal_holds.select_active_holds().filter(tenant__in=stores.tenants).exists()
    return is_placed_here or any(map(legal_holds.find_holds, chunks(people.iterator())))


def run_to_receipt(erasure: Erasure) -> Receipt:
    """Do the work here, or wait while a worker does, and return the receipt. It waits for no window."""
    while erasure.working:
        job = erasure if erasure.state == State.RUNNING else erasure.clean_up
        (job or erasure).run()
        erasure.refresh_from_db()
        if erasure.clean_up and erasure.clean_up.state == State.FAILED:
            raise Unavailable(f"The clean-up stopped. {erasure.clean_up.error}", code="clean_up_failed")
        if erasure.working:
            time.sleep(0.05)
    if erasure.waiting:
        raise Conflict(WAITING, code="held")
    receipt = erasure.receipt
    if erasure.state == State.FAILED or not receipt:
        message = f"The erasure has begun, but stopped. {erasure.error} `serve` goes on with it."
        raise Conflict(message, code="erasure_failed")
    return receipt


def start_due_rounds() -> None:
    """Start each round and rewrite that is due, and go on with what failed: an erasure, once begun, must end."""
    due = Erasure.objects.filter(state=State.DONE, clean_up=None, again_at__lte=timezone.now())
    for erasure in due:
        with locked():
            if due.filter(pk=erasure.pk).update(state=State.DRAFT, again_at=None):
                erasure.start()
    for erasure in Erasure.objects.filter(state__in=[State.DRAFT, State.FAILED]):
        if not (erasure.waiting and hold_waits.is_held(erasure)):
            erasure.start()
    for clean_up in CleanUp.objects.filter(state__in=[State.DRAFT, State.FAILED]):
        clean_up.start()
    rewrites.start_due_rewrite()


def _create_erasure(access: Access, tenant: Tenant, reference: str, **fields: object) -> Erasure:
    reference = validation.clean_reference(reference, "reference") if reference else ""
    actor = {"actor": access.actor.ref, "actor_label": access.actor.label}
    erasure = Erasure.objects.create(tenant=tenant, reference=reference, **actor, **fields)
    erasure.start()
    return erasure
