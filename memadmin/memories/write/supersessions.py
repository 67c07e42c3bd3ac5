"""Marks a memory as superseded by another, and keeps that true as either of them is deleted, restored or reworded.

A `Supersession` is the decision. A memory's own state follows from it: it is replaced by the first memory down the
chain of decisions that is not deleted, and is current if there is none.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from django.db.models import F, Q

from memadmin.backends import words
from memadmin.backends.contract import Outcome, Replace, Status
from memadmin.backends.cues import read_cues
from memadmin.backends.filter_evaluation import matches
from memadmin.backends.filters import CURRENT, Field, Filter, Not, all_of, equals, equals_or_absent, present
from memadmin.backends.memory import SUPERSEDED, Memory
from memadmin.core import outbox
from memadmin.core.access import SYSTEM, Access, Permission
from memadmin.core.db.chunks import chunks
from memadmin.core.db.locking import locked
from memadmin.core.errors import Conflict, Invalid
from memadmin.core.models import OutboxMessage
from memadmin.core.secrets import keyed_hash
from memadmin.memories import hooks
from memadmin.memories.models import HandleRedirect, Supersession
from memadmin.memories.read import replacements
from memadmin.memories.stores import Stores
from memadmin.memories.write import guards
from memadmin.memories.write.commit import commit
from memadmin.memories.write.reasons import Reason, ReasonCode
from memadmin.memories.write.revisions import Act, build_row_fields, register_listener
from memadmin.people import aliases, directory
from memadmin.people.models import Person
from memadmin.tenants.models import Tenant
from memadmin.trail.actions import STATE_CHANGES, Action

# An act with a reason is a decision. One without only brings a memory's state into line with the decisions.
_OUTDATED = Reason(ReasonCode.OUTDATED)
_MISTAKEN = Reason(ReasonCode.WRONG)
_SETTLE = "supersession.settle"
_RECHECK = "supersession.recheck"
_SAME_WORDS = 0.7  # A replacement that keeps this share of its words has only been touched up.
_DENIALS = frozenset(words.list_stems("not no never t stopped nicht kein не"))
_CHANGED = "One of these memories has changed since it was shown, so nothing was done."


def build_peers_filter(stores: Stores, memory: Memory) -> Filter:
    """Match the current memories that can replace this one, or be replaced by it: those of the same owner."""
    owners = [Field.SUBJECT] if memory.subject else [Field.SUBJECT, Field.AGENT_ID, Field.RUN_ID]
    ids = all_of(*(equals_or_absent(field, getattr(memory, field)) for field in (*owners, Field.APP_ID)))
    # What a person told a persona is shared with everyone, so it must not point to what is theirs alone.
    is_own = present(Field.USER_ID) if memory.user_id else Not(present(Field.USER_ID))
    same_owner = aliases.add_aliases_to_filter([stores.get_scope(memory.project_id)], ids)
    in_project = equals(Field.PROJECT_ID, memory.project_id)
    return all_of(in_project, same_owner, is_own, Not(present(Field.NAMESPACE)), CURRENT)


def mark_superseded(access: Access, handle: str, *, replacement: str) -> Memory:
    """Say, as staff, that a memory is out of date, and which one is true now."""
    stores = Stores(access)
    older = _get_for_staff(stores, handle)
    newer = stores.get(replacement)
    if older.namespace or older.handle == newer.handle or not matches(build_peers_filter(stores, older), newer):
        raise Invalid("Choose another current memory of the same person.", field="replacement")
    if not older.is_current:
        raise Conflict("This memory has been superseded already.", code="stale")
    if newer.expired:
        raise Invalid("That memory has expired, so agents would get neither.", field="replacement")
    return supersede(stores, older, newer, unasked=False)


def unmark_superseded(access: Access, handle: str) -> Memory:
    """Say, as staff, that a memory is still true. Nothing supersedes it unasked afterwards."""
    stores = Stores(access)
    memory = _get_for_staff(stores, handle)
    if memory.is_current:
        raise Conflict("This memory is current already.", code="stale")
    backend = stores.get_backend(memory.project_id)
    if backend.capabilities.supersedes and not Supersession.objects.filter(handle=memory.handle).exists():
        raise Conflict(f"{backend.capabilities.title} replaced this memory itself, and cannot undo that. Add it again.")
    return _require_done(_set_replacement(stores, Act(Action.MEMORY_REINSTATED, _MISTAKEN), memory, None))


def supersede(stores: Stores, older: Memory, newer: Memory, *, unasked: bool) -> Memory:
    """Retire a memory, unless either has changed since the caller judged them."""
    with stores.atomic_if_local([older]):
        fresh = {memory.handle: memory for memory in stores.get_many([older.handle, newer.handle])}
        for judged in (older, newer):
            found = fresh.get(judged.handle)
            if not (found and found.is_current and found.wording == judged.wording):
                raise Conflict(_CHANGED, code="stale")
        if not matches(build_peers_filter(stores, older), newer):  # Their ids were unlinked.
            raise Conflict(_CHANGED, code="stale")
        act = Act(Action.MEMORY_SUPERSEDED, _OUTDATED, partner=newer, unasked=unasked)
        return _require_done(_set_replacement(stores, act, fresh[older.handle], newer))


def settle_due() -> int:
    """Settle what no transaction could: at Mem0, and after an unlink or a delete for good."""
    return outbox.deliver_due(_CONSUMER)


def purge_decisions(handles: Sequence[str]) -> None:
    """Forget memories that are deleted for good. What one of them replaced passes to its own replacement."""
    own = dict(Supersession.objects.filter(handle__in=handles).values_list("handle", "replacement"))
    Supersession.objects.filter(handle__in=handles).delete()
    orphans = list(Supersession.objects.filter(replacement__in=handles))
    for row in orphans:
        heir = row.replacement
        for _ in own:
            heir = own.get(heir, heir)
        rows = Supersession.objects.filter(pk=row.pk)
        if heir not in handles:
            rows.update(replacement=heir)
        else:
            rows.delete()
    _settle_later(orphans)


def separate_people(digests: Sequence[str]) -> None:
    """End the decisions between ids that were one person until now. Call it in the transaction that unlinks them."""
    mains = {person.digest: person.alias_of_id or person.pk for person in Person.objects.filter(digest__in=digests)}
    mixed = Supersession.objects.filter(person__in=digests).exclude(replacement_person=F("person"))
    crossing = [row for row in mixed if mains.get(row.person) != mains.get(row.replacement_person)]
    for rows in chunks(crossing):
        Supersession.objects.filter(pk__in=[row.pk for row in rows]).delete()
    _settle_later(crossing)


@register_listener
def follow_change(stores: Stores, act: Act, done: list[Outcome]) -> None:
    memories = [outcome.memory for outcome in done]
    if act.action in STATE_CHANGES:
        if act.reason.code:
            _store_decision(stores, act, memories[0])
    elif act.action is Action.MEMORY_IMPORTED:
        _store_imported(stores, [memory for memory in memories if memory.replaced_by])
    elif act.action in (Action.MEMORY_DELETED, Action.MEMORY_RESTORED):
        _follow_move(stores, act, memories)
    elif act.action is Action.MEMORY_REDACTED:
        for memory in memories:
            Supersession.objects.filter(handle=memory.handle).update(own_words=_hash_words(memory))
    else:
        _follow_edits(stores, [(one.before, one.memory) for one in done if one.before])


def _get_for_staff(stores: Stores, handle: str) -> Memory:
    memory = stores.get(handle, Permission.WRITE)
    stores.masking_policy.require_unmasked(memory)
    if memory.immutable:
        raise Conflict("This memory is immutable: it can be deleted, but not changed.", code="immutable")
    return memory


def _set_replacement(stores: Stores, act: Act, memory: Memory, replacement: Memory | None) -> Outcome:
    """Change only the state. The memory keeps its time, and an edit that someone has begun still goes through."""
    state, link = (SUPERSEDED, replacement.id) if replacement else (None, None)
    [outcome] = commit(stores, act, [Replace(memory, replace(memory, lifecycle_state=state, replaced_by=link))])
    return outcome


def _require_done(outcome: Outcome) -> Memory:
    if outcome.status is not Status.DONE:
        raise Conflict(_CHANGED, code="stale")
    return outcome.memory


def _store_decision(stores: Stores, act: Act, memory: Memory) -> None:
    Supersession.objects.filter(handle=memory.handle).delete()
    if act.partner:
        Supersession.objects.create(
            **build_row_fields(stores, memory),
            replacement=act.partner.handle,
            replacement_person=directory.get_subject_digest(act.partner) or "",
            unasked=act.unasked or stores.access.actor.is_agent,
            own_words=_hash_words(memory),
            replacement_words=_hash_words(act.partner),
        )


def _store_imported(stores: Stores, memories: list[Memory]) -> None:
    """Take over the links that came with a file or a copy. Their replacements may come later, or never."""
    handles = replacements.find_handles(stores, memories) if memories else {}
    superseded = (memory for memory in memories if memory.lifecycle_state == SUPERSEDED)
    fields = (build_row_fields(stores, memory) | {"own_words": _hash_words(memory)} for memory in superseded)
    rows = (
        Supersession(**own, replacement=handles[own["handle"]], replacement_person=own["person"], unasked=True)
        for own in fields
    )
    Supersession.objects.bulk_create(rows, ignore_conflicts=True)


def _follow_move(stores: Stores, act: Act, memories: list[Memory]) -> None:
    handles = [memory.handle for memory in memories]
    if not stores.is_local(memories):  # An imported link may name the id that its memory came with.
        for redirect in HandleRedirect.objects.filter(handle__in=handles):
            Supersession.objects.filter(replacement=redirect.former).update(replacement=redirect.handle)
    if act.partner and act.reason.code == ReasonCode.DUPLICATE:  # What it said lives on in the other.
        merged = Supersession.objects.filter(replacement__in=handles).exclude(handle=act.partner.handle)
        rows = list(merged)
        merged.update(replacement=act.partner.handle)
    else:
        own = Q(handle__in=handles) if act.action is Action.MEMORY_RESTORED else Q(pk__in=[])
        rows = list(Supersession.objects.filter(own | Q(replacement__in=handles)))
    _settle_soon(stores, rows)


def _follow_edits(stores: Stores, edits: list[tuple[Memory, Memory]]) -> None:
    """A superseded memory with new words is a new claim. A replacement that changed much may no longer be one."""
    reworded = {after.handle: (before, after) for before, after in edits if _hash_words(before) != _hash_words(after)}
    backdated = [after.handle for before, after in edits if after.created_at < before.created_at]
    if not (reworded or backdated):
        return
    _settle_soon(stores, list(Supersession.objects.filter(handle__in=reworded)))
    doubtful = []
    for row in Supersession.objects.filter(replacement__in=[*reworded, *backdated], unasked=True):
        pair = reworded.get(row.replacement)
        if pair and not row.suspended and row.replacement not in backdated and _is_touched_up(*pair):
            Supersession.objects.filter(pk=row.pk).update(replacement_words=_hash_words(pair[1]))
        else:
            doubtful.append(row)
    _settle_later(doubtful, _RECHECK)


def _hash_words(memory: Memory) -> str:
    return keyed_hash("words", *words.list_stems(memory.wording))


def _is_touched_up(before: Memory, after: Memory) -> bool:
    old, new = (set(words.list_stems(memory.wording)) for memory in (before, after))
    changes_sense = not _DENIALS.isdisjoint(old ^ new) or read_cues(after.wording).is_hedged
    return not changes_sense and (old <= new or len(old & new) >= _SAME_WORDS * len(old | new))


def _settle_soon(stores: Stores, rows: list[Supersession]) -> None:
    """Settle in this transaction, if the memories are in the local store."""
    _settle_later(row for row in rows if stores.projects[row.project_id].remote)
    _settle(stores, [row.handle for row in rows if not stores.projects[row.project_id].remote])


def _settle_later(rows: Iterable[Supersession], topic: str = _SETTLE) -> None:
    by_project = defaultdict(list)
    for row in rows:
        by_project[row.project_id].append(row.handle)
    for project_id, handles in by_project.items():
        outbox.publish(topic, project_id, handles)


def _settle(stores: Stores, handles: Collection[str]) -> None:
    """Bring these memories' states into line with the decisions. A deleted one passes that on to what it replaced."""
    seen: set[str] = set()
    while handles := set(handles) - seen:
        seen |= handles
        live = stores.get_many(handles)
        for memory in live:
            with stores.atomic_if_local([memory]):
                _settle_memory(stores, memory)
        deleted = handles - {memory.handle for memory in live}
        handles = list(Supersession.objects.filter(replacement__in=deleted).values_list("handle", flat=True))


def _settle_memory(stores: Stores, memory: Memory) -> None:
    decision = Supersession.objects.filter(handle=memory.handle).first()
    applies = decision and decision.own_words == _hash_words(memory)
    replacement = _find_replacement(stores, decision) if decision and applies else None
    if not replacement:
        if not memory.is_current:
            _set_replacement(stores, Act(Action.MEMORY_REINSTATED), memory, None)
    elif decision and decision.unasked and memory.is_current and guards.find_protected([memory]):
        Supersession.objects.filter(pk=decision.pk).delete()  # Staff stood by it while the other was in the trash.
    elif memory.replaced_by != replacement.id:
        _set_replacement(stores, Act(Action.MEMORY_SUPERSEDED, partner=replacement), memory, replacement)


def _find_replacement(stores: Stores, first: Supersession) -> Memory | None:
    seen = {first.handle}
    decision: Supersession | None = first
    while decision and not decision.suspended and decision.replacement not in seen:
        seen.add(decision.replacement)
        for memory in stores.get_many([decision.replacement]):
            return memory
        decision = Supersession.objects.filter(handle=decision.replacement).first()
    return None


def _judge_again(stores: Stores, handles: list[str]) -> list[tuple[Memory, Memory]]:
    """Suspend or resume each decision, as its replacement now stands. Return the pairs that staff should look at."""
    doubtful = []
    for row in Supersession.objects.filter(handle__in=handles, unasked=True):
        found = stores.get_many([row.handle, row.replacement])
        if len(found) == 2:
            older, newer = sorted(found, key=lambda memory: memory.handle != row.handle)
            is_founded = _hash_words(newer) == row.replacement_words or hooks.may_outdate(older, newer)
            suspended = not is_founded or newer.created_at < older.created_at
            with locked(*stores.list_lock_paths([row])):
                Supersession.objects.filter(pk=row.pk).update(suspended=suspended)
            if suspended and not row.suspended:
                doubtful.append((older, newer))
    return doubtful


def _handle_messages(project_id: int, messages: Sequence[OutboxMessage]) -> None:
    project = Tenant.objects.filter(pk=project_id).first()
    if not project or project.deletion_started:
        return
    stores = Stores(SYSTEM.within(project.parts))
    doubtful = _judge_again(stores, [ref for message in messages if message.topic == _RECHECK for ref in message.refs])
    _settle(stores, [handle for message in messages for handle in message.refs])
    for older, newer in doubtful:
        hooks.queue_conflict(stores, older, newer)


_CONSUMER = outbox.register_consumer(outbox.Consumer("supersession", ("supersession.",), _handle_messages))
