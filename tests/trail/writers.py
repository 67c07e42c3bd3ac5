"""A script in which four processes edit one memory at once. It prints what is left."""

import json
import multiprocessing
from contextlib import suppress

import django

django.setup()

from django.db import connection  # noqa: E402

from memadmin.backends.filters import EVERYTHING  # noqa: E402
from memadmin.core.access import COMMAND  # noqa: E402
from memadmin.core.cli.base import migrate  # noqa: E402
from memadmin.core.errors import Conflict  # noqa: E402
from memadmin.memories.read import history  # noqa: E402
from memadmin.memories.stores import Stores  # noqa: E402
from memadmin.memories.write import edits  # noqa: E402
from memadmin.memories.write.reasons import Reason  # noqa: E402
from memadmin.trail import chains  # noqa: E402
from tests.factories import MemoryFactory, TenantFactory  # noqa: E402

WRITERS, EDITS = 4, 10


def write(app, handle, start, writer):
    start.wait()
    MemoryFactory(tenant=app, memory="Added by everyone, and stored once")
    waiting = [f"{writer}-{n}" for n in range(EDITS)]
    while waiting:
        memory = Stores(COMMAND).get(handle)
        with suppress(Conflict):
            tags = [*memory.tags, waiting[-1]]
            edits.correct_memory(COMMAND, handle, {"tags": tags}, reason=Reason("other"), seen=memory.fingerprint)
            waiting.pop()


def main():
    migrate()
    app = TenantFactory(path="acme/bot/web")
    handle = MemoryFactory(tenant=app).handle
    connection.close()
    forking = multiprocessing.get_context("fork")
    start = forking.Barrier(WRITERS)
    writers = [forking.Process(target=write, args=(app, handle, start, n)) for n in range(WRITERS)]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    memory, verdict = Stores(COMMAND).get(handle), chains.verify_chain(app.chain)
    left = {
        "tags": len(memory.tags),
        "revisions": len(history.list_versions(memory)),
        "corrections": sum(
            each.action == "memory.corrected" for each in chains.iter_events(app.chain, until=verdict.whole)
        ),
        "memories": Stores(COMMAND).count(EVERYTHING).value,
        "fault": verdict.fault,
    }
    print(json.dumps(left))


if __name__ == "__main__":
    main()
