"""Adds and changes memories. Fields are named as in an export: `memory`, `metadata`, `tags` and so on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from django.utils import timezone

from memadmin.backends.contract import Add, Outcome, Replace, Status
from memadmin.backends.memory import EDITABLE_FIELDS, Memory
from memadmin.backends.serialization import ATTRIBUTES, clean_fields, from_row, validate_memory
from memadmin.core import outbox, validation
from memadmin.core.access import Access, Permission
from memadmin.core.db import locking
from memadmin.core.errors import Conflict, Forbidden, Invalid, NotFound
from memadmin.memories import audit_events, hooks
from memadmin.memories.models import Feedback, Lock
from memadmin.memories.read import history
from memadmin.memories.stores import NO_SUCH_MEMORY, Stores
from memadmin.memories.write import checks
from memadmin.memories.write.commit import Then, commit
from memadmin.memories.write.reasons import Reason
from memadmin.memories.write.revisions import Act, build_row_fields, diff_fields
from memadmin.people import directory, legal_holds
from memadmin.tenants.models import Tenant
from memadmin.tenants.tree import require_not_deleted, require_project_or_app
from memadmin.trail.actions import Action

MemoryFields = Mapping[str, Any]
Edit = Callable[[Memory], Memory]

_RETRIES = 5
_STALE = "Someone changed this memory while you were editing it."


def add_memories(
    access: Access,
    tenant: Tenant,
    rows: Sequence[MemoryFields],
    *,
    then: Then | None = None,
    replaces: Sequence[Sequence[Memory]] | None = None,
) -> list[Outcome]:
    """Store new memories, all or none. Text that is already in its scope renews the memory that has it.

    `replaces` has, for each row, the memories that it outdates. Without it, the rules decide.
    """
    access.require(Permission.WRITE, tenant.parts)
    stores = Stores(access, Permission.WRITE)
    memories = [build_memory(tenant, row) for row in rows]
    # "That is already remembered" would confirm a guess at what is masked.
    hidden = [memory for memory in memories if stores.masking_policy.hides(memory)]
    if hidden and directory.find_subjects(hidden):
        raise Forbidden("This person is masked. Open them with a reason first.", code="masked", field="user_id")
    changes = [Add(memory, once=not stores.masking_policy.hides(memory)) for memory in memories]
    outcomes = commit(stores, Act(Action.MEMORY_ADDED), changes, then=then)
    added: list[tuple[Memory, Sequence[Memory] | None]]
    if replaces is None:
        added = [(outcome.memory, None) for outcome in outcomes if outcome.status in (Status.DONE, Status.RENEWED)]
    else:
        pairs = zip(outcomes, replaces, strict=True)
        added = [(outcome.memory, older) for outcome, older in pairs if older and outcome.status is not Status.WITHHELD]
    hooks.retire_outdated(stores, added)
    return outcomes


def build_memory(tenant: Tenant, row: MemoryFields) -> Memory:
    """Return a valid, unsaved memory for this project or app."""
    require_project_or_app(tenant)
    memory = from_row(tenant.project.pk, row)
    if tenant.app_id and memory.app_id not in (None, tenant.app_id):
        raise Forbidden(f"`app_id` names another app than “{tenant.app_id}”.", code="other_app", field="app_id")
    return replace(memory, app_id=tenant.app_id or memory.app_id)


def correct_memory(access: Access, handle: str, fields: MemoryFields, *, reason: Reason, seen: str) -> Memory:
    """Change the given fields and keep the rest. `seen` is the fingerprint of the memory as it was shown."""
    if not reason.code:
        raise Invalid("Choose a reason for the correction.", field="reason")
    return _replace_if_unchanged(Stores(access), handle, fields, Act(Action.MEMORY_CORRECTED, reason), seen)


def revert_memory(access: Access, handle: str, *, number: int, seen: str) -> Memory:
    """Return a memory to its state at a revision. That makes a new revision, so nothing is lost."""
    stores = Stores(access)
    memory = stores.get(handle, Permission.WRITE)
    stores.masking_policy.require_unmasked(memory)
    versions = {version.number: version for version in history.list_versions(memory)}
    if number not in versions:
        raise NotFound("This memory has no such revision.")
    return _replace_if_unchanged(stores, handle, versions[number].state, Act(Action.MEMORY_REVERTED), seen)


def update_memories(access: Access, edits: Sequence[tuple[Memory, MemoryFields]]) -> list[Memory]:
    """Apply an agent's edits, which name no revision and so change the latest. One bad edit stops them all."""
    stores = Stores(access)
    stores.require(Permission.WRITE, (memory for memory, _ in edits))
    fields: dict[str, dict[str, Any]] = {}
    for memory, row in edits:
        fields.setdefault(memory.handle, {}).update(row)
    memories = list({memory.handle: memory for memory, _ in edits}.values())
    act = Act(Action.MEMORY_UPDATED)
    latest = apply_edit(stores, act, memories, lambda memory: with_fields(memory, fields[memory.handle]))
    if len(latest) < len(memories):
        raise NotFound(NO_SUCH_MEMORY)
    return [latest[memory.handle] for memory, _ in edits]


def apply_edit(stores: Stores, act: Act, memories: list[Memory], edit: Edit) -> dict[str, Memory]:
    """Apply `edit` to each memory, rereading any that changes meanwhile. Return those that remain, by handle."""
    latest: dict[str, Memory] = {}
    for _ in range(_RETRIES):
        latest |= {memory.handle: memory for memory in memories}
        edited_pairs = ((memory, edit(memory)) for memory in memories)
        changes = [Replace(before, after) for before, after in edited_pairs if after is not before]
        outcomes = commit(stores, act, changes)
        latest |= {outcome.memory.handle: outcome.memory for outcome in outcomes}
        stale = [outcome.memory.handle for outcome in outcomes if outcome.status is Status.STALE]
        for handle in stale:
            del latest[handle]
        memories = stores.get_many(stale)
        if not memories:
            return latest
    raise Conflict("Others keep changing this memory at the same moment. Try again.")


def with_fields(memory: Memory, fields: MemoryFields) -> Memory:
    """Return the memory with these fields changed, or the very same object if they change nothing."""
    fixed = [name for name in fields if ATTRIBUTES.get(name) not in EDITABLE_FIELDS]
    if fixed:
        raise Invalid(f"`{fixed[0]}` cannot be changed.", field=fixed[0])
    if memory.immutable:
        raise Conflict("This memory is immutable: it can be deleted, but not changed.", code="immutable")
    after = validate_memory(replace(memory, updated_at=timezone.now(), **clean_fields(fields)))
    return after if any(diff_fields(memory, after)) else memory


def rate_memory(access: Access, memory: Memory, *, rating: str | None, reason: str | None = None) -> Feedback | None:
    """Store an agent's feedback on a memory, replacing any earlier. None withdraws it. A legal hold keeps it."""
    stores = Stores(access)
    stores.require(Permission.WRITE, [memory])
    if rating is not None and rating not in Feedback.Rating.values:
        raise Invalid(f"`feedback` must be {', '.join(Feedback.Rating.values)} or null.", field="feedback")
    note = validation.clean_text(reason, "feedback_reason") if reason and reason.strip() else ""
    for rewrite in checks.list_censors(stores.get_tenant_of(memory)):
        note = rewrite(note)
    with locking.locked(*stores.list_lock_paths([memory])):
        stores.require_writable([memory])
        if not stores.get_tenant_of(memory).remote:
            stores.get(memory.handle)  # Were it deleted for good meanwhile, nothing would ever remove this note.
        earlier = Feedback.objects.filter(handle=memory.handle).first()
        if earlier and not legal_holds.exclude_held([memory]):
            if (earlier.rating, earlier.reason) == (rating, note):
                return earlier
            # An agent may repeat its answer to the person, so the hold is not named.
            raise Conflict("This memory's feedback has to be kept, so it cannot be changed or withdrawn.", code="held")
        Feedback.objects.filter(handle=memory.handle).delete()
        audit_events.record(stores, Action.MEMORY_RATED, [memory], rating=rating)
        outbox.publish(Action.MEMORY_RATED, stores.get_tenant_of(memory).pk, [memory.handle])
        fields = build_row_fields(stores, memory)
        return Feedback.objects.create(**fields, rating=rating, reason=note) if rating else None


def set_locked(access: Access, handle: str, *, locked: bool) -> None:
    """Lock or unlock a memory. Agents can neither change a locked one nor single it out to delete it."""
    if access.actor.is_agent:
        raise Forbidden("Only staff lock and unlock memories.", code="staff_only")
    stores = Stores(access)
    memory = stores.get(handle, Permission.WRITE)
    stores.masking_policy.require_unmasked(memory)
    with locking.locked(*stores.list_lock_paths([memory])):
        require_not_deleted(stores.get_tenant_of(memory))
        if not stores.get_tenant_of(memory).remote:
            stores.get(memory.handle)  # Were it deleted for good meanwhile, nothing would ever remove its lock.
        if locked:
            _, changed = Lock.objects.get_or_create(handle=memory.handle, defaults=build_row_fields(stores, memory))
        else:
            changed = bool(Lock.objects.filter(handle=memory.handle).delete()[0])
        if changed:
            audit_events.record(stores, Action.MEMORY_LOCKED if locked else Action.MEMORY_UNLOCKED, [memory])


def _replace_if_unchanged(stores: Stores, handle: str, fields: MemoryFields, act: Act, seen: str) -> Memory:
    memory = stores.get(handle, Permission.WRITE)
    stores.masking_policy.require_unmasked(memory)
    if memory.fingerprint != seen:
        raise Conflict(_STALE, code="stale")
    after = with_fields(memory, fields)
    if after is memory:
        raise Invalid("That changes nothing.", code="unchanged")
    if after.wording == memory.wording:  # Nothing is called untrue, so the audit log must not say so.
        act = replace(act, reason=replace(act.reason, retract=False))
    [outcome] = commit(stores, act, [Replace(memory, after)])
    if outcome.status is not Status.DONE:
        raise Conflict(_STALE, code="stale")
    hooks.run_follow_ups([outcome.memory.handle])
    return outcome.memory
