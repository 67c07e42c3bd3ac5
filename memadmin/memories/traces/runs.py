"""Ties a trace that names only a run to the people who spoke in that run, so that their erasure finds it."""

from collections.abc import Sequence
from itertools import chain

from memadmin.backends.filters import Field, all_of, equals, equals_or_absent
from memadmin.core import limits
from memadmin.core.db.chunks import chunks
from memadmin.core.db.locking import locked
from memadmin.core.unicode import compose, list_spellings
from memadmin.memories.models import Trashed
from memadmin.memories.read import search
from memadmin.memories.stores import Stores
from memadmin.memories.traces import participants, storage
from memadmin.memories.traces.models import Trace, TraceRef
from memadmin.people import directory
from memadmin.people.models import Person
from memadmin.tenants.row_locks import lock_project_rows


def attribute_run_traces(stores: Stores, family: Sequence[Person]) -> None:
    """Enter one person in the traces of their runs. Call it outside a transaction, while their memories are there.

    The others in a run are entered too, since a legal hold on one of them keeps the question.
    """
    if not family:
        return
    project_id = family[0].project_id
    app_id = family[0].app_id
    storage.flush(wait_for={stores.get_lock_path(project_id, app_id), stores.get_lock_path(project_id, None)})
    refs = TraceRef.objects.filter(trace__app_id__in={app_id, ""})
    prefix = participants.get_run_ref_prefix(project_id)
    if not TraceRef.objects.filter(ref__range=(prefix, f"{prefix}~")).exists():  # That saves a listing at Mem0.
        return
    trashed = Trashed.objects.filter(project=project_id, app_id=app_id)
    own_trash = Trashed.objects.filter(person__in=[person.digest for person in family])
    own_live = chain.from_iterable(stores.walk(search.build_people_filter(list(family))))
    own_memories = chain(own_live, (row.memory for row in own_trash))
    in_app = all_of(equals(Field.PROJECT_ID, project_id), equals_or_absent(Field.APP_ID, app_id))
    for run_id in {compose(memory.run_id) for memory in own_memories if memory.run_id}:
        traces = list(refs.filter(ref=participants.make_run_ref(project_id, run_id)).values_list("trace", flat=True))
        if not traces:
            continue
        run_memories = chain.from_iterable(stores.walk(all_of(in_app, equals(Field.RUN_ID, run_id))))
        digests = set(filter(None, map(directory.get_subject_digest, run_memories)))
        for spelling in list_spellings(run_id):
            in_run = trashed.filter(run_id=spelling)
            digests.update(in_run.exclude(person="").values_list("person", flat=True))
        for chunk in chunks(traces, limits.WRITE_CHUNK):
            with locked(stores.get_lock_path(project_id, app_id)):
                lock_project_rows([project_id])
                _add_people(chunk, digests, app_id)


def _add_people(pks: Sequence[int], digests: set[str], app_id: str) -> None:
    for trace in Trace.objects.filter(pk__in=pks).only("people"):
        new = sorted(digests - set(trace.people))
        Trace.objects.filter(pk=trace.pk).update(people=trace.people | dict.fromkeys(new, app_id))
        TraceRef.objects.bulk_create(TraceRef(trace=trace, ref=digest) for digest in new)
