"""Finishes an upgrade: parses older retractions again, and stores the withheld writes that no retraction matches now.

A migration only marks them, since it can call neither Mem0 nor the detectors.
"""

import logging
from contextlib import nullcontext

from django.db.models import Q

from memadmin.backends.filters import Condition, Field, Op, all_of
from memadmin.backends.memory import Memory
from memadmin.core.access import SYSTEM
from memadmin.core.db.locking import locked
from memadmin.core.errors import Conflict, Forbidden, Invalid, Problem
from memadmin.insights.corrections import retractions, withheld_writes
from memadmin.insights.corrections.models import Retraction
from memadmin.insights.detectors import claims, pairs
from memadmin.insights.detectors.restatements import RetractedText
from memadmin.insights.review.models import HAS_WRITE, ReviewItem
from memadmin.memories.models import Lock, Revision
from memadmin.memories.read import search
from memadmin.memories.stores import Stores
from memadmin.people import directory, suppression
from memadmin.people.models import Person
from memadmin.tenants.models import Tenant
from memadmin.trail.actions import Action
from memadmin.trail.mentions import match_mentions
from memadmin.trail.models import Event

logger = logging.getLogger(__name__)

BATCH_SIZE = 50

_AFFIRMING = (Action.MEMORY_ADDED, Action.MEMORY_CORRECTED, Action.MEMORY_REVERTED)


def recheck_due() -> int:
    """Recheck a few writes of each project, and return their number. A suspended tenant's wait for its return."""
    marked = ReviewItem.objects.filter(HAS_WRITE, recheck=True, dismissed=False)
    unread = Retraction.objects.filter(reread=True).order_by("pk")
    count = 0
    for project in Tenant.objects.filter(Q(pk__in=marked.values("project")) | Q(pk__in=unread.values("project"))):
        if project.is_inactive:
            continue
        stores = Stores(SYSTEM.within(project.parts))
        inactive_apps = [app.app_id for app in stores.tenants if app.is_inactive]
        try:
            for row in unread.filter(project=project):
                _reread(stores, row)
            for item in marked.filter(project=project).exclude(app_id__in=inactive_apps).order_by("pk")[:BATCH_SIZE]:
                with nullcontext() if project.remote else locked(project.get_app_lock_path(item.app_id)):
                    _recheck(stores, item)
                count += 1
        except Problem as problem:
            logger.warning("Could not recheck the withheld writes of project %s (%s).", project.pk, problem.code)
    return count


def _reread(stores: Stores, row: Retraction) -> None:
    unchanged = Retraction.objects.filter(pk=row.pk, text=row.text, correction=row.correction)
    if row.correction:
        retracted = retractions.hash_retraction(row.project_id, row.text, row.correction)
    else:
        retracted = retractions.rehash_retraction(row, row.text, "")
    # A row from an earlier release retracts all that the loser of a conflict said, its allergy too.
    for kept in retractions.get_live_or_trashed(stores, [row.rival] if row.rival else []):
        if pairs.find_disputed_claims(row.text, kept.wording):
            retracted = retractions.hash_retraction(row.project_id, row.text, "", kept.wording)
    if row.correction and not row.errors and _has_ended(stores, row, retracted):
        unchanged.delete()
    else:
        unchanged.update(**retractions.to_columns(retracted) if row.text else {}, reread=False, rival="")


def _has_ended(stores: Stores, row: Retraction, retracted: RetractedText) -> bool:
    """Return whether staff have taken back a correction for which the upgrade found no retraction."""
    # The first release stored one whenever a correction dropped a word stem, so only staff can have removed it.
    if _drops_a_stem(row.text, row.correction):
        return True
    person = Person.objects.filter(digest=row.person).select_related("alias_of").first()
    family = [member.digest for member in directory.include_aliases([person.main])] if person else [row.person]
    later = Revision.objects.filter(person__in=family, at__gt=row.at, action__in=_AFFIRMING)
    by_staff = list(later.exclude(actor__startswith="key:"))
    texts = [revision.after.get("memory") or "" for revision in by_staff]
    added = [revision.handle for revision in by_staff if revision.action == Action.MEMORY_ADDED]
    texts += [memory.wording for memory in retractions.get_live_or_trashed(stores, added)]
    return any(retracted.is_in(retractions.hash_text(row.project_id, text)) for text in texts)


def _drops_a_stem(text: str, correction: str) -> bool:
    kept = claims.parse_claims(correction)
    return not all(
        any(new.frame == old.frame and new.bag >= old.bag and new.has_same_order(old) for new in kept)
        for old in claims.parse_claims(text)
    )


def _recheck(stores: Stores, item: ReviewItem) -> None:
    written = item.withheld_memory
    rows = ReviewItem.objects.filter(pk=item.pk, recheck=True)
    if not rows.exists():
        return
    repeated = retractions.find_restated([written])
    if repeated:
        retraction = Retraction.objects.get(pk=repeated[0][0])
        rows.update(recheck=False, retraction=retraction, handle=retraction.handle)
        return
    is_unwanted = suppression.find_refusals([written])[0] or _may_be_deleted(stores, item, written)
    if is_unwanted or not _try_to_store(stores, item, written):
        rows.update(recheck=False)  # It is for staff to decide, or ends with the trash window.
    else:
        with locked(*stores.list_lock_paths([item])):
            rows.delete()
            withheld_writes.record_decision(stores, [written], "released")


def _may_be_deleted(stores: Stores, item: ReviewItem, written: Memory) -> bool:
    """Return whether an agent has since deleted all the person's memories. Earlier releases kept withheld writes."""
    person = directory.find_subjects([written]).get(item.person)
    if not person:
        return False
    family = directory.include_aliases([person.main])
    deletes = Event.objects.filter(action=Action.MEMORY_DELETED, actor__startswith="key:", at__gt=item.at)
    last = deletes.filter(match_mentions(member.digest for member in family)).order_by("at").last()
    if not last:
        return False
    older = all_of(search.build_people_filter(family), Condition(Field.CREATED_AT, Op.LT, last.at))
    return not stores.page(older, limit=1).memories


def _try_to_store(stores: Stores, item: ReviewItem, written: Memory) -> bool:
    """Make the write as the agent meant it, unless that would overwrite something newer, or is refused."""
    targets = stores.get_many(stores.locate_handles([written]) if written.namespace else filter(None, [item.other]))
    is_locked = Lock.objects.filter(handle__in=[target.handle for target in targets]).exists()
    if is_locked or any(target.updated_at > item.at for target in targets) or (item.other and not targets):
        return False
    try:
        with nullcontext() if stores.uses_mem0 else locked(*stores.list_lock_paths([item])):
            withheld_writes.store_write(stores, written, targets)
    except (Conflict, Forbidden, Invalid):
        return False
    return True
