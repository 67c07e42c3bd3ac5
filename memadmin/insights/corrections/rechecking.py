"""Stores the held writes that nothing holds since an upgrade. A migration only marks them, as it cannot call Mem0."""

import logging
from contextlib import nullcontext

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from memadmin.backends.contract import Add
from memadmin.backends.filters import Condition, Field, Op, all_of
from memadmin.backends.memory import Memory
from memadmin.backends.rows import to_row
from memadmin.core.access import SYSTEM
from memadmin.core.errors import Conflict, Forbidden, Invalid, Problem
from memadmin.insights.corrections import hashing, held, retractions
from memadmin.insights.corrections.models import Retraction
from memadmin.insights.detectors import pairs
from memadmin.insights.review.models import HAS_WRITE, Item
from memadmin.memories import editing, finding, records, trash
from memadmin.memories.commit import commit
from memadmin.memories.ledger import Act
from memadmin.memories.models import Lock
from memadmin.memories.stores import Stores
from memadmin.people import directory, markers
from memadmin.tenants.models import Tenant
from memadmin.trail.actions import Action
from memadmin.trail.models import Event

logger = logging.getLogger(__name__)

STEP = 50


def recheck_due() -> int:
    """Recheck a few writes of each project, and say how many. A suspended tenant's wait until it is resumed."""
    marked, unread = Item.objects.filter(HAS_WRITE, recheck=True, dismissed=False), Retraction.objects.exclude(rival="")
    count = 0
    for project in Tenant.objects.filter(pk__in={*_projects(marked), *_projects(unread)}):
        if project.stopped:
            continue
        stores = Stores(SYSTEM.within(project.parts))
        shut = [app.app_id for app in stores.tenants if app.stopped]
        try:
            for row in unread.filter(project=project):
                _narrow(stores, row)
            for item in marked.filter(project=project).exclude(app_id__in=shut).order_by("pk")[:STEP]:
                with nullcontext() if project.remote else transaction.atomic():
                    _recheck(stores, item)
                count += 1
        except Problem as problem:
            logger.warning("Could not recheck the held writes of project %s (%s).", project.pk, problem.code)
    return count


def _projects(rows: QuerySet[Item] | QuerySet[Retraction]) -> list[int]:
    return list(rows.values_list("project", flat=True).distinct())


def _narrow(stores: Stores, row: Retraction) -> None:
    """Keeping one of a conflict used to retract all that the other said, its allergy too."""
    trashed = [copy.memory for copy in trash.in_trash(stores).filter(handle=row.rival)]
    same = Retraction.objects.filter(pk=row.pk, text=row.text)
    for kept in trashed or stores.get_many([row.rival]):
        if pairs.disputed(row.text, kept.wording):
            same.update(**hashing.to_columns(hashing.hashed(row.project_id, row.text, "", kept.wording)))
    same.update(rival="")


def _recheck(stores: Stores, item: Item) -> None:
    written, rows = held.written(item), Item.objects.filter(pk=item.pk, recheck=True)
    if not rows.exists():
        return
    if still := retractions.restated([written]):
        retraction = Retraction.objects.get(pk=still[0][0])
        rows.update(recheck=False, retraction=retraction, handle=retraction.handle)
        return
    is_unwanted = markers.refusals([written])[0] or _may_be_forgotten(stores, item, written)
    if is_unwanted or not _store(stores, item, written):
        rows.update(recheck=False)  # It is for staff to decide, or ends with the trash window.
    else:
        with transaction.atomic():
            rows.delete()
            held.record(stores, [written], "released")


def _may_be_forgotten(stores: Stores, item: Item, written: Memory) -> bool:
    """Whether an agent has since deleted all of the person's memories, which used to leave held writes behind."""
    if not (person := directory.people_of([written]).get(item.person)):
        return False
    family = directory.with_aliases([person.main])
    deletes = Event.objects.filter(action=Action.MEMORY_DELETED, actor__startswith="key:", at__gt=item.at)
    if not (last := deletes.filter(mentions__ref__in=[member.digest for member in family]).order_by("at").last()):
        return False
    older = all_of(finding.about(family), Condition(Field.CREATED_AT, Op.LT, last.at))
    return not stores.backend_of(item.project_id).page(older, limit=1).memories


def _store(stores: Stores, item: Item, written: Memory) -> bool:
    """Make the write as the agent meant it, unless that would overwrite something newer, or is refused."""
    targets = stores.get_many(stores.places([written]) if written.namespace else filter(None, [item.other]))
    is_locked = Lock.objects.filter(handle__in=[target.handle for target in targets]).exists()
    if is_locked or any(target.updated_at > item.at for target in targets) or (item.other and not targets):
        return False
    try:
        with nullcontext() if stores.remotes else transaction.atomic():
            if written.namespace:
                records.remember(stores.access, written)
            elif targets:
                fields = to_row(written, ("text", "metadata", "categories"))
                editing.apply(stores, Act(Action.MEMORY_UPDATED), targets, lambda old: editing.edited(old, fields))
            else:
                row = {**to_row(written), "id": None, "updated_at": timezone.now()}
                commit(stores, Act(Action.MEMORY_ADDED), [Add(editing.placed(stores.home_of(written), row), once=True)])
    except (Conflict, Forbidden, Invalid):
        return False
    return True
