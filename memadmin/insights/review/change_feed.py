"""Follows new revisions and feedback from a bookmark, so that a write never waits for the detectors."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence

from django.db.models import Q

from memadmin.backends.filters import Field, Filter, Not, all_of, equals, equals_or_absent, present
from memadmin.backends.memory import Memory
from memadmin.core import limits
from memadmin.core.access import SYSTEM
from memadmin.core.errors import Problem
from memadmin.insights.review import detection, queue
from memadmin.insights.review.models import Bookmark, ReviewItem, Scan
from memadmin.memories.models import Feedback, Revision
from memadmin.memories.read import search
from memadmin.memories.stores import Stores
from memadmin.people import directory
from memadmin.tenants.models import Tenant
from memadmin.trail.actions import Action

logger = logging.getLogger(__name__)

WINDOW = 500  # How many of a person's memories one is compared with.
BATCH_SIZE = 50


def follow_changes() -> int:
    """Examine a few changes, and return their number. Transactions take turns, so no row appears behind a bookmark."""
    return _follow_table(Revision) + _follow_table(Feedback)


def _follow_table(model: type[Revision | Feedback]) -> int:
    table = model._meta.db_table
    bookmark = Bookmark.objects.filter(table=table).first()
    if not bookmark:  # What came before is for the first scan.
        last = model.objects.order_by("pk").values_list("pk", flat=True).last() or 0
        bookmark, _ = Bookmark.objects.get_or_create(table=table, defaults={"last": last})
    column = "action" if model is Revision else "rating"
    rows = model.objects.filter(pk__gt=bookmark.last).order_by("pk").values_list("pk", "project", "handle", column)
    handles: dict[int, list[str]] = defaultdict(list)
    imported = set()
    count = 0
    for pk, project_id, handle, action in rows[: 10 * limits.CHUNK]:
        bookmark.last = pk
        count += 1
        if action == Action.MEMORY_IMPORTED:  # A file's people come in any order, and a scan reads each of them once.
            imported.add(project_id)
            continue
        handles[project_id].append(handle)
        if sum(map(len, handles.values())) == BATCH_SIZE:
            break
    for project in Tenant.objects.filter(pk__in={*handles, *imported}, deleted_at=None):
        if not _examine_changes(project, handles[project.pk]) or project.pk in imported:
            Scan.objects.get_or_create(project=project, state=Scan.State.DRAFT)
    if count:
        bookmark.save()
    return count


def _examine_changes(project: Tenant, handles: list[str]) -> bool:
    """Examine changed memories. Return False if the backend failed, which must not delay other projects."""
    stores = Stores(SYSTEM.within(project.parts))
    touched = Q(handle__in=handles) | Q(other__in=handles)
    items = list(ReviewItem.objects.filter(touched, dismissed=False).exclude(kind=ReviewItem.Kind.RELEARNED))
    try:
        # A memory that has lost its partner may have another.
        memories = stores.get_many([*handles, *(handle for item in items for handle in item.handles)])
        queue.validate_items(stores, items, memories)
        for where, fresh in group_by_owner(memories):
            detection.examine_memories(stores, fresh, stores.page(where, limit=WINDOW).memories)
    except Problem as problem:
        logger.warning("The review queue could not read project %s (%s), and will scan it.", project.pk, problem.code)
        return False
    return True


def group_by_owner(memories: Sequence[Memory]) -> Iterable[tuple[Filter, list[Memory]]]:
    """Yield the memories of each person or, where there is none, each scope, after a filter for all of that owner's."""
    people = directory.find_subjects(memories)
    groups = defaultdict(list)
    for memory in memories:
        person = people.get(directory.get_subject_digest(memory))
        groups[person.main if person else _build_scope_filter(memory)].append(memory)
    for owner, group in groups.items():
        where = owner if isinstance(owner, Filter) else search.build_people_filter(directory.include_aliases([owner]))
        yield where, group


def _build_scope_filter(memory: Memory) -> Filter:
    ids = {Field.APP_ID: memory.app_id, Field.AGENT_ID: memory.agent_id, Field.RUN_ID: memory.run_id}
    subject = equals(Field.SUBJECT, memory.subject) if memory.subject else Not(present(Field.SUBJECT))
    return all_of(subject, *(equals_or_absent(field, value) for field, value in ids.items()))
