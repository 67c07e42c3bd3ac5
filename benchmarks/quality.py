"""Measures facts that change, and five languages: `python -m benchmarks.quality`.

Each case is added and searched as an agent's, with no language model. Tune only on the tuning set.
"""

import argparse
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from itertools import count

import django

from benchmarks.detectors import examples
from memadmin.backends.inference import catalogue

_people = count()


class Person:
    """Someone new, with these memories, oldest first."""

    def __init__(self, *texts: str) -> None:
        from memadmin.core.access import COMMAND
        from memadmin.memories.write import edits
        from memadmin.tenants import tree
        from memadmin.tenants.models import Tenant

        self.project = Tenant.objects.filter(path="made/up").first() or tree.add_tenant(COMMAND, "made/up")
        self.access, self.user_id = COMMAND.within(self.project.parts), f"user-{next(_people)}"
        edits.add_memories(self.access, self.project, [{"memory": text, "user_id": self.user_id} for text in texts])

    def ask(self, query: str) -> list:
        from memadmin.backends.filters import Field, equals
        from memadmin.memories import agent_memories

        return agent_memories.search(self.access, query, equals(Field.USER_ID, self.user_id), limit=100)


def is_queued(memories: list) -> bool:
    from memadmin.core.access import SYSTEM
    from memadmin.insights.review import detection
    from memadmin.insights.review.models import ReviewItem
    from memadmin.memories.stores import Stores

    detection.examine_memories(Stores(SYSTEM), memories, [])
    return ReviewItem.objects.filter(kind="conflict", handle__in=[memory.handle for memory in memories]).exists()


def measure_changes(part: str) -> Iterator[str]:
    others = [text for [text] in examples("background", "tuning")]
    results = defaultdict(list)
    for label, older, newer, question in examples("changes", part):
        hits = Person(*others[:4], older, *others[4:7], newer, *others[7:10]).ask(question)
        results[label, "the right one first"].append(hits[0].memory.text == (newer if label == "change" else older))
        is_retired = any(not hit.memory.is_current for hit in hits)
        results[label, "retired"].append(is_retired)
        results[label, "left for review"].append(not is_retired and is_queued([hit.memory for hit in hits]))
    yield from (f"{label}, {what}: {share(found)}" for (label, what), found in results.items())


def measure_languages(part: str) -> Iterator[str]:
    by_language = defaultdict(list)
    for language, *case in examples("languages", part):
        by_language[language].append(case)
    results = defaultdict(list)
    for language, cases in by_language.items():
        person = Person(*(memory for memory, *_ in cases))
        for memory, question, in_english in cases:
            hits = person.ask(question)
            results["first, asked in the same language"].append(hits[0].memory.text == memory)
            results["first, asked in English"].append(person.ask(in_english)[0].memory.text == memory)
            results["scores 0.3"].append(any(hit.memory.text == memory and hit.score >= 0.3 for hit in hits))
        for asked_in, query in examples("unrelated", part):
            if asked_in in (language, "en"):
                results["unrelated, and scores 0.3"] += [hit.score >= 0.3 for hit in person.ask(query)]
    yield from (f"languages, {what}: {share(found)}" for what, found in results.items())


def share(found: list[bool]) -> str:
    return f"{sum(found) / len(found):.1%} ({sum(found)}/{len(found)})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", choices=("tuning", "reporting"), default="reporting")
    parser.add_argument("--model", default=catalogue.MULTILINGUAL)
    options = parser.parse_args()
    os.environ["MEMADMIN_EMBEDDING_MODEL"] = options.model
    django.setup()
    from benchmarks import corpus
    from memadmin.core.cli.base import migrate

    corpus.embedder(options.model)
    migrate()
    print(*measure_changes(options.set), *measure_languages(options.set), sep="\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(DJANGO_SETTINGS_MODULE="memadmin.settings", MEMADMIN_DATA_DIR=folder, DATABASE_URL="")
        main()
