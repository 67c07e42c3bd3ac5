"""Lists a project at Mem0, and hands each page to every reader. After a kill, it starts over."""

from collections.abc import Iterator

from django.db import transaction
from django.utils import timezone

from memadmin.backends.filters import EVERYTHING
from memadmin.backends.memory import Memory
from memadmin.core.access import SYSTEM
from memadmin.core.errors import Problem, Unavailable
from memadmin.core.jobs import job_handler
from memadmin.insights.surveys.models import Survey
from memadmin.memories.remote.survey_readers import READER_FACTORIES
from memadmin.memories.stores import Stores


@job_handler(Survey)
def run_survey(survey: Survey) -> Iterator[int]:
    stores = Stores(SYSTEM.within(survey.project.parts))
    if not stores.uses_mem0:
        return
    project = stores.projects[survey.project_id]
    readers = [reader for opener in READER_FACTORIES for reader in opener(stores, project)]
    # A change of backend deletes the row, and what was read until then must not be stored.
    is_still_wanted = Survey.objects.filter(pk=survey.pk).exists
    pages = position = 0
    read_at = timezone.now()
    try:
        for memories in list_pages(stores):
            pages += 1
            position += len(memories)
            yield position  # Before the readers, so that they get nothing once the survey has been dropped.
            for reader in readers:
                reader.read(memories, read_at)
            read_at = timezone.now()
        for reader in readers:
            yield survey.position  # A survey that was dropped with its tenant ends here.
            for _ in reader.work():
                yield survey.position
    except Problem as problem:
        with transaction.atomic():
            for reader in readers if is_still_wanted() else ():
                reader.fail(problem)
        raise
    with transaction.atomic():
        Survey.objects.filter(pk=survey.pk).update(pages=pages)
        for reader in readers if is_still_wanted() else ():
            reader.finish(whole=not stores.gaps)


def list_pages(stores: Stores) -> Iterator[list[Memory]]:
    """Yield every page of memories. A listing that Mem0 cuts short just ends, and leaves `stores.gaps` to say so."""
    try:
        yield from stores.walk(EVERYTHING, with_states=False)
    except Unavailable as failure:
        if failure.code != "incomplete":
            raise
