"""Keeps out what must not be stored about people who were erased, or who asked not to be remembered."""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from itertools import chain

from django.utils import timezone

from memadmin.backends.memory import Memory
from memadmin.core.db.chunks import chunks
from memadmin.core.db.pipelining import Statement
from memadmin.core.db.sql import fetch_ids, select_ids
from memadmin.core.errors import Conflict, Problem, Unavailable
from memadmin.core.secrets import keyed_hash
from memadmin.people import legal_holds
from memadmin.people.models import Person, Suppression, person_digests
from memadmin.tenants.row_locks import lock_project_rows

ERASED = "erased"
STOPPED = "not_remembered"
# A write block expires, so that neither a killed process nor a delete that Mem0 loses blocks an id for good.
_BLOCK_LIFETIME = timedelta(minutes=15)


def find_refusals(memories: Sequence[Memory], undated: Iterable[bool] = ()) -> list[Problem | None]:
    """Return why each memory may not be stored, or None. `undated` flags those whose time came from the clock."""
    digests, blocks = _hash_owners(memories)
    ids = [pk for query in select_suppressions(memories) for pk in fetch_ids(query)]
    stored = {row.digest: row for row in Suppression.objects.in_bulk(ids).values()}
    by_digest = {digest: _find_refusal(stored[digest]) for digest in stored.keys() & set(chain(*digests))}
    flags = iter(undated)
    problems: list[Problem | None] = []
    for memory, spellings, block in zip(memories, digests, blocks, strict=True):
        rows = [stored[digest] for digest in spellings if digest in stored]
        is_undated = next(flags, False)
        if any(row.erased_at and (is_undated or memory.earliest_time < row.erased_at) for row in rows):
            message = "This person has been erased, so data from before then, or with no date, is not stored."
            problems.append(Conflict(message, code=ERASED))
        else:
            problem = next(filter(None, map(by_digest.get, spellings)), None)
            problems.append(problem or _find_block_refusal(stored.get(block)))
    return problems


def select_suppressions(memories: Sequence[Memory]) -> list[Statement]:
    """Return the queries for the suppressions that apply to these memories."""
    digests, blocks = _hash_owners(memories)
    wanted = sorted(set(chain(*digests, blocks)) - {""})
    return [select_ids("people_marker", "digest", chunk) for chunk in chunks(wanted)]


def _hash_owners(memories: Sequence[Memory]) -> tuple[list[list[str]], list[str]]:
    """Return, for each memory, the digests of its person's spellings, and that of a block on its `user_id`."""
    digests = [
        person_digests(memory.project_id, memory.app_id, memory.subject) if memory.subject else []
        for memory in memories
    ]
    blocks = [make_block_digest(memory.project_id, memory.user_id) if memory.user_id else "" for memory in memories]
    return digests, blocks


def require_storable(memories: Sequence[Memory]) -> None:
    for problem in filter(None, find_refusals(memories)):
        raise problem


def require_remembered(memories: Sequence[Memory]) -> None:
    for problem in find_refusals(memories) if memories else []:
        if problem and problem.code == STOPPED:
            raise problem


def find_erasures(memories: Sequence[Memory]) -> list[Problem | None]:
    """Return, for each memory, its refusal if it is older than its person's erasure."""
    return [problem if problem and problem.code == ERASED else None for problem in find_refusals(memories)]


def find_erased_handles(memories: Sequence[Memory]) -> set[str]:
    """Return the handles of the memories that are older than their person's erasure, which will yet remove them."""
    return {memory.handle for memory, problem in zip(memories, find_erasures(memories), strict=True) if problem}


def require_not_suppressed(digests: Iterable[str]) -> None:
    """Refuse to store anything new about people who are being erased, or who asked not to be remembered."""
    for problem in filter(None, map(_find_refusal, Suppression.objects.filter(digest__in=digests))):
        raise problem


def require_not_erasing(digests: Iterable[str]) -> None:
    """Refuse to change which ids are a person's while those are being erased."""
    if Suppression.objects.filter(digest__in=digests, erasing=True).exists():
        raise _make_erasing_error()


def is_stopped(person: Person) -> bool:
    digests = person_digests(person.project_id, person.app_id, person.user_id)
    return Suppression.objects.filter(digest__in=digests, stopped_at__isnull=False).exists()


def update_suppressions(people: Sequence[Person], **fields: object) -> None:
    """Set these fields for each of the people. Call it under the locks of their apps."""
    lock_project_rows(person.project_id for person in people)
    for person in people:
        place = {"project_id": person.project_id, "app_id": person.app_id}
        Suppression.objects.update_or_create(digest=person.digest, defaults=place | fields)


def make_block_digest(project_id: int, user_id: str) -> str:
    return keyed_hash("fence", project_id, user_id)


def block_writes(project_ids: Iterable[int], user_id: str) -> None:
    """Keep writes under an id out of every app of these projects, while Mem0 deletes all that has the id."""
    for project_id in project_ids:
        fields = {"project_id": project_id, "erasing": True, "erased_at": timezone.now()}
        Suppression.objects.update_or_create(digest=make_block_digest(project_id, user_id), defaults=fields)


def unblock_writes(project_ids: Iterable[int], user_id: str) -> None:
    digests = [make_block_digest(project_id, user_id) for project_id in project_ids]
    Suppression.objects.filter(digest__in=digests).delete()


def _find_block_refusal(block: Suppression | None) -> Problem | None:
    if block and block.erasing and block.erased_at and block.erased_at > timezone.now() - _BLOCK_LIFETIME:
        return _make_erasing_error("Nothing can be stored under this id for the moment.")
    return None


def _make_erasing_error(message: str = "This person is being erased.") -> Unavailable:
    return Unavailable(f"{message} Try again shortly.", code="erasing", status=503, retry_after=5)


def _find_refusal(suppression: Suppression) -> Problem | None:
    if suppression.stopped_at:
        return Conflict("This person has asked not to be remembered, so nothing was stored.", code=STOPPED)
    # A hold stops the erasure, perhaps for years.
    if suppression.erasing and not legal_holds.find_held_digests([suppression.digest]):
        return _make_erasing_error()
    return None
