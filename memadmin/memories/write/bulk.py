"""Deletes or tags many memories as one batch, which is counted first, runs as a job, and can be undone."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

from django.db.models import F
from django.utils import timezone

from memadmin.backends.memory import Memory
from memadmin.core import limits, validation
from memadmin.core.access import Access, Permission
from memadmin.core.db.chunks import chunks
from memadmin.core.db.contention import delete_unlocked
from memadmin.core.db.locking import locked
from memadmin.core.errors import Conflict, Invalid, NotFound, TooLarge
from memadmin.core.jobs import job_handler
from memadmin.memories import audit_events
from memadmin.memories.models import Batch
from memadmin.memories.read import search
from memadmin.memories.stores import DisplayedMemory, Stores
from memadmin.memories.write import edits, trash
from memadmin.memories.write.app_chunks import chunk_by_app
from memadmin.memories.write.reasons import NO_REASON, Reason
from memadmin.memories.write.revisions import Act
from memadmin.people import legal_holds
from memadmin.tenants.models import Connection, Staff
from memadmin.tenants.permissions import get_access, require_same_reach
from memadmin.trail.actions import Action

Kind = Batch.Kind
Selection = Sequence[str] | search.SearchQuery

SAMPLE_SIZE = 5
DRAFT_LIFETIME = timedelta(days=1)
_COMMIT_DELAY = timedelta(minutes=1)  # A hold is dated before it commits, so a later count may have missed it.

_ACTIONS: dict[str, Action] = {
    Kind.DELETE: Action.MEMORY_DELETED,
    Kind.RESTORE: Action.MEMORY_RESTORED,
    Kind.TAG: Action.MEMORY_TAGGED,
    Kind.UNTAG: Action.MEMORY_UNTAGGED,
}
_OPPOSITES: dict[str, Kind] = {Kind.DELETE: Kind.RESTORE, Kind.TAG: Kind.UNTAG}


@dataclass(frozen=True)
class BulkPreview:
    count: int  # It leaves out the memories under a legal hold.
    sample: list[DisplayedMemory]
    undo_days: int

    @property
    def others(self) -> int:
        return self.count - len(self.sample)


def create_draft(access: Access, staff: Staff, kind: str, selection: Selection) -> Batch:
    """Record which memories a batch will change: some handles, or all that match a query. Nothing changes yet."""
    if kind not in _OPPOSITES:
        raise Invalid("Choose whether to delete or to tag.")
    stores = Stores(access, _get_permission(kind))
    counted_at = timezone.now()
    if kind == Kind.DELETE:
        handles, held = _select_deletable(stores, selection)
    else:
        handles = _select_taggable(stores, selection)
        held = 0
    total = len(handles) + held
    if not total:
        if kind == Kind.TAG and stores.masking_policy.masked_tenants:
            raise Invalid("Masked memories cannot be tagged. Open their person with a reason, and tick some.")
        raise Invalid("Nothing is selected that you may change. Tick some memories first.")
    if total > limits.BULK_MEMORIES:
        raise TooLarge(f"One bulk act takes up to {limits.BULK_MEMORIES:,} memories. Narrow the filters.")
    counted = {"handles": handles, "held": held, "total": total, "created_at": counted_at}
    return Batch.objects.create(kind=kind, staff=staff, reach=access.paths(_get_permission(kind)), **counted)


def get_batch(access: Access, staff: Staff, pk: int) -> Batch:
    batch = Batch.objects.defer("handles").filter(staff=staff, pk=pk).first()
    if not batch:
        raise NotFound("There is no such bulk act of yours.")
    require_same_reach(access, staff, _get_permission(batch.kind), batch.reach)
    return batch


def list_recent(staff: Staff) -> list[Batch]:
    started = Batch.objects.filter(staff=staff, undoes=None).exclude(state=Batch.State.DRAFT)
    return list(started.select_related("undo").defer("handles", "undo__handles").order_by("-pk")[:SAMPLE_SIZE])


def preview_draft(access: Access, batch: Batch) -> BulkPreview:
    """Say what a draft would do now."""
    _exclude_held(access, batch)
    stores = Stores(access)
    sample = stores.show(stores.get_many(batch.handles[:SAMPLE_SIZE]))
    audit_events.record(stores, Action.MEMORY_LISTED, [shown.memory for shown in sample], batch=batch.pk)
    return BulkPreview(len(batch.handles), sample, min((shown.home.undo_window.days for shown in sample), default=0))


def start_batch(access: Access, batch: Batch, *, tag: str = "", reason: Reason = NO_REASON) -> None:
    """Run a draft, or resume a batch that failed."""
    access.require(_get_permission(batch.kind))
    if Batch.objects.filter(undoes=batch).exists():
        raise Conflict("This bulk act has been undone. Select the memories again to repeat it.")
    if batch.state == Batch.State.DRAFT:
        if not batch.handles:
            raise Conflict("All of these memories are under a legal hold, so none can be deleted.", code="held")
        tag = validation.clean_label(tag, "tag") if batch.kind == Kind.TAG else ""
        drafts = Batch.objects.filter(pk=batch.pk, state=Batch.State.DRAFT)
        drafts.update(tag=tag, reason=reason.code, ticket=reason.ticket, retract=reason.retract)
    _launch(batch)


def undo_batch(access: Access, batch: Batch) -> Batch:
    """Reverse all that a batch changed, and nothing else."""
    access.require(_get_permission(batch.kind))
    if batch.kind not in _OPPOSITES or batch.state not in (Batch.State.DONE, Batch.State.FAILED):
        raise Conflict("Only a bulk delete or tag that has ended can be undone.")
    if batch.pending:  # Those would land after the undo, and stay.
        raise Conflict("Mem0 has yet to confirm some of these changes. Undo them all once it has.")
    with locked():  # `undoes` is unique, so two undos at once get the same batch.
        handles = list(batch.revisions.order_by("pk").values_list("handle", flat=True))
        fields = {"kind": _OPPOSITES[batch.kind], "staff": batch.staff, "tag": batch.tag, "reach": batch.reach}
        fields |= {"handles": handles, "total": batch.revisions.count()}
        opposite, _ = Batch.objects.get_or_create(undoes=batch, defaults=fields)
    _launch(opposite)
    return opposite


@job_handler(Batch)
def run_batch(batch: Batch) -> Iterator[int]:
    act = Act(_ACTIONS[batch.kind], Reason(batch.reason, batch.ticket, retract=batch.retract), batch)
    position = batch.position
    for handles in chunks(batch.handles[position:], _get_chunk_size(batch)):
        # Permissions are read again for each chunk, so that taking a role away stops the work too.
        stores = Stores(get_access(Staff.objects.get(pk=batch.staff_id)), _get_permission(batch.kind))
        if batch.kind == Kind.DELETE:
            parts = chunk_by_app(stores.get_many(handles))
            held = sum(trash.trash_memories(stores, act, memories).held for memories in parts)
            Batch.objects.filter(pk=batch.pk).update(held=F("held") + held)
        elif batch.kind == Kind.RESTORE:
            for rows in chunk_by_app(trash.list_trashed(stores).filter(handle__in=handles, batch=batch.undoes_id)):
                trash.restore_rows(stores, act, rows)
        else:
            for memories in chunk_by_app(stores.get_many(handles)):
                edits.apply_edit(stores, act, memories, lambda memory: _retag(memory, batch))
        position += len(handles)
        yield position


def drop_old_drafts() -> None:
    delete_unlocked(Batch.objects.filter(state=Batch.State.DRAFT, created_at__lt=timezone.now() - DRAFT_LIFETIME))


def _select_taggable(stores: Stores, selection: Selection) -> list[str]:
    if not isinstance(selection, search.SearchQuery):
        return [memory.handle for memory in stores.get_many(selection) if not stores.masking_policy.hides(memory)]
    # Masked memories are left out, since the count of changes would tell which of them had the tag.
    query = replace(selection, where=stores.masking_policy.narrow_to_readable(selection.where, by_words=True))
    return search.find_handles(stores, query, limit=limits.BULK_MEMORIES + 1)


def _select_deletable(stores: Stores, selection: Selection) -> tuple[list[str], int]:
    """Return the handles of the memories that may be deleted, and how many others a legal hold keeps."""
    pages: Iterable[list[Memory]]
    if not isinstance(selection, search.SearchQuery):
        pages = map(stores.get_many, chunks(dict.fromkeys(selection)))
    elif legal_holds.select_active_holds().exists():
        pages = search.walk_matches(stores, selection)
    else:  # Keys alone are much quicker to read.
        return search.find_handles(stores, selection, limit=limits.BULK_MEMORIES + 1), 0
    handles: list[str] = []
    held = 0
    for memories in pages:
        deletable = trash.filter_deletable(stores, memories)
        handles += [memory.handle for memory in deletable]
        held += len(memories) - len(deletable)
        if len(handles) + held > limits.BULK_MEMORIES:
            break
    return handles, held


def _exclude_held(access: Access, batch: Batch) -> None:
    """Remove from a draft the memories that were put on hold after it was counted. A release puts none back."""
    new_holds = legal_holds.select_active_holds().filter(placed_at__gte=batch.created_at - _COMMIT_DELAY)
    if batch.kind != Kind.DELETE or not new_holds.exists():
        return
    handles, newly_held = _select_deletable(Stores(access, Permission.DELETE), batch.handles)
    if newly_held:
        unchanged = Batch.objects.filter(pk=batch.pk, state=Batch.State.DRAFT, held=batch.held)
        unchanged.update(handles=handles, held=batch.held + newly_held)
        batch.refresh_from_db(fields=["handles", "held"])


def _launch(batch: Batch) -> None:
    batch.start()
    if len(batch.handles) <= _get_chunk_size(batch):  # One chunk is quicker to run now than to wait for.
        batch.run()
        batch.refresh_from_db()


def _get_chunk_size(batch: Batch) -> int:
    projects = {handle.partition(".")[0] for handle in batch.handles}
    return limits.REMOTE_CHUNK if Connection.objects.filter(project__in=projects).exists() else limits.CHUNK


def _get_permission(kind: str) -> Permission:
    return Permission.DELETE if kind in (Kind.DELETE, Kind.RESTORE) else Permission.WRITE


def _retag(memory: Memory, batch: Batch) -> Memory:
    if memory.immutable:
        return memory
    if batch.kind == Kind.TAG:
        return edits.with_fields(memory, {"tags": [*memory.tags, batch.tag]})
    return edits.with_fields(memory, {"tags": [tag for tag in memory.tags if tag != batch.tag]})
