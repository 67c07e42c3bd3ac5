"""Fills an empty SQLite installation straight through SQL, with a revision and an audit event for each memory.

Past 100,000 memories the texts and vectors repeat. It runs in a process of its own, in the installation's environment.
"""

import hashlib
import sys
from datetime import timedelta
from pathlib import Path
from typing import Any

import django
import rfc8785

django.setup()

from django.db import connection, models  # noqa: E402
from django.utils import timezone  # noqa: E402

from benchmarks import corpus  # noqa: E402
from memadmin.backends.local.approximate_index import quantization  # noqa: E402
from memadmin.backends.local.conversion import to_facets, to_stored_memory  # noqa: E402
from memadmin.backends.local.models import Facet, Sketch, StoredMemory  # noqa: E402
from memadmin.backends.memory import Memory, derive_key  # noqa: E402
from memadmin.core.db.chunks import chunks  # noqa: E402
from memadmin.core.db.locking import locked  # noqa: E402
from memadmin.insights.review.models import Scan  # noqa: E402
from memadmin.memories.models import Revision  # noqa: E402
from memadmin.people import directory  # noqa: E402
from memadmin.people.models import Person  # noqa: E402
from memadmin.tenants.models import Tenant  # noqa: E402
from memadmin.trail.actions import Action  # noqa: E402
from memadmin.trail.models import Chain, Event  # noqa: E402

CATEGORIES = ("family", "hobbies", "work", "health", "travel")


def fill(path: str, size: int, folder: Path, cache: Path) -> None:
    app, embedder = Tenant.objects.get(path=path), corpus.embedder()
    texts = corpus.texts(folder, min(size, corpus.DISTINCT))
    vectors, tip = corpus.vectors(texts, cache), Chain.objects.get(name=app.chain)
    last_event, people = Event.objects.latest("pk").pk, {}
    start, step = timezone.now() - timedelta(days=365), timedelta(days=365) / size
    connection.cursor().execute("PRAGMA cache_size = -1000000")
    for numbers in chunks(range(size), 5000):
        made: list[models.Model] = []
        for n in numbers:
            user_id, at = corpus.person(n, size), start + n * step
            if user_id not in people:
                made.append(people.setdefault(user_id, directory.draft_person(app.project.pk, app.slug, user_id)))
            memory = Memory(
                key=derive_key(app.project.pk, app.slug, None, f"m-{n}"),
                id=f"m-{n}",
                project_id=app.project.pk,
                text=texts[n % len(texts)],
                user_id=user_id,
                subject=user_id,
                agent_id=corpus.agent(n),
                app_id=app.slug,
                categories=(CATEGORIES[n % 7 % 5],),
                created_at=at,
                updated_at=at,
            )
            row = to_stored_memory(memory)
            row.pk, row.vector, row.vector_model = n + 1, vectors[n % len(texts)].tobytes(), embedder.label
            made += [row, *quantization.build_sketches(row), *to_facets(row, memory)]
            made += history(memory, people[user_id].digest, tip, last_event + 1 + n)
        with locked():
            for model in (Person, StoredMemory, Sketch, Facet, Revision, Event):
                insert(model, [each for each in made if type(each) is model])
            tip.save()
    Scan.objects.create(project=app.project, state=Scan.State.DONE)  # Else `serve` would begin to review them all.


def history(memory: Memory, person: str, tip: Chain, pk: int) -> list[models.Model]:
    made = {"actor": "command", "action": Action.MEMORY_ADDED.value, "at": memory.created_at}
    event = Event(pk=pk, chain=tip, seq=tip.length + 1, prev=tip.head, outcome="done", **made)
    event.people, event.memories = [person], [memory.handle]
    tip.length, tip.head = event.seq, hashlib.sha256(rfc8785.dumps(event.body())).hexdigest()
    event.hash = tip.head
    revision = Revision(handle=memory.handle, project_id=memory.project_id, app_id=memory.app_id, person=person, **made)
    return [revision, event]


def insert(model: type[models.Model], objects: list[Any]) -> None:
    """As `bulk_create`, in a fraction of its time."""
    fields = [f for f in model._meta.concrete_fields if not f.primary_key or model in (StoredMemory, Event)]
    columns = ", ".join(connection.ops.quote_name(field.column) for field in fields)
    with connection.cursor() as cursor:
        cursor.executemany(
            f"INSERT INTO {model._meta.db_table} ({columns}) VALUES ({', '.join(['%s'] * len(fields))})",
            [[f.get_db_prep_save(getattr(each, f.attname), cursor.db) for f in fields] for each in objects],
        )


if __name__ == "__main__":
    fill(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]), Path(sys.argv[4]))
