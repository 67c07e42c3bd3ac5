"""Lists a project at Mem0, and hands each page to every reader. After a kill, it starts over."""

from collections.abc import Iterator

from django.db import transaction
from django.utils import timezone

from memadmin.backends.filters import EVERYTHING
from memadmin.core.access import SYSTEM
from memadmin.core.errors import Problem, Unavailable
from memadmin.core.jobs import job_handler
from memadmin.insights.surveys.models import Survey
from memadmin.memories.remote.survey_readers import OPENERS, ListingReader
from memadmin.memories.stores import Stores


@job_handler(Survey)
def run_survey(survey: Survey) -> Iterator[int]:
    stores = Stores(SYSTEM.within(survey.project.parts))
    if not stores.uses_mem0:
        return
    project = stores.projects[survey.project_id]
    readers = [reader for opener in OPENERS for reader in opener(stores, project)]
    # A change of backend deletes the row, and what was read until then must not be stored.
    still_wanted = Survey.objects.filter(pk=survey.pk).exists
    try:
        pages = 0
        for position in _list(stores, readers):
            pages += 1
            yield position
        for reader in readers:
            yield survey.position  # A survey that was dropped with its tenant ends here.
            for _ in reader.work():
                yield survey.position
    except Problem as problem:
        with transaction.atomic():
            for reader in readers if still_wanted() else ():
                reader.fail(problem)
        raise
    with transaction.atomic():
        Survey.objects.filter(pk=survey.pk).update(pages=pages)
        for reader in readers if still_wanted() else ():
            reader.finish(whole=not stores.gaps)


def _list(stores: Stores, readers: list[ListingReader]) -> Iterator[int]:
    position, read_at = 0, timezone.now()
    try:
        for memories in stores.walk(EVERYTHING, with_states=False):
            position += len(memories)
            yield position  # Before the readers, so that they get nothing once the survey has been dropped.
            for reader in readers:
                reader.read(memories, read_at)
            read_at = timezone.now()
    except Unavailable as failure:
        if failure.code != "incomplete":
            raise
