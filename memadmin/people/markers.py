"""Keeps out what must not be stored about people who were erased, or who asked not to be remembered."""

from collections.abc import Iterable, Sequence

from django.db.models import QuerySet

from memadmin.backends.memory import Memory
from memadmin.core.chunks import chunks
from memadmin.core.errors import Conflict, Problem, Unavailable
from memadmin.core.prepared import prepared
from memadmin.people import directory
from memadmin.people.models import Marker, Person

ERASED, STOPPED = "erased", "not_remembered"


def refusals(memories: Sequence[Memory], undated: Iterable[bool] = ()) -> list[Problem | None]:
    """For each memory, why it may not be stored. `undated` marks those whose time was filled in from the clock."""
    digests, flags = list(map(directory.digest_of, memories)), iter(undated)
    markers = {marker.digest: marker for some in chunks(set(filter(None, digests))) for marker in _with_digests(some)}
    found: list[Problem | None] = []
    for memory, digest in zip(memories, digests, strict=True):
        marker, no_date = markers.get(digest or ""), next(flags, False)
        if marker and marker.erased_at and (no_date or memory.dated < marker.erased_at):
            message = "This person has been erased, so data from before then, or with no date, is not stored."
            found.append(Conflict(message, code=ERASED))
        else:
            found.append(_closed(marker) if marker else None)
    return found


@prepared
def _with_digests(digests: Sequence[str]) -> QuerySet[Marker]:
    return Marker.objects.filter(digest__in=digests)


def require_storable(memories: Sequence[Memory]) -> None:
    for problem in filter(None, refusals(memories)):
        raise problem


def require_open(digests: Iterable[str]) -> None:
    """Refuse to store anything new about people who are being erased, or who asked not to be remembered."""
    for problem in filter(None, map(_closed, Marker.objects.filter(digest__in=digests))):
        raise problem


def is_stopped(person: Person) -> bool:
    return Marker.objects.filter(digest=person.digest, stopped_at__isnull=False).exists()


def mark(people: Iterable[Person], **fields: object) -> None:
    for person in people:
        place = {"project_id": person.project_id, "app_id": person.app_id}
        Marker.objects.update_or_create(digest=person.digest, defaults=place | fields)


def _closed(marker: Marker) -> Problem | None:
    if marker.stopped_at:
        return Conflict("This person has asked not to be remembered, so nothing was stored.", code=STOPPED)
    if marker.erasing:
        return Unavailable("This person is being erased. Try again shortly.", code="erasing", status=503, retry_after=5)
    return None
