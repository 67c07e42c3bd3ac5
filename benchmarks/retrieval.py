"""Measures how often a search finds the memory that answers a question. `docs/search.md` has the figures."""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import django

TENANT = "benchmark/retrieval"
TOP = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="Holds one *memories.jsonl and one *questions.jsonl.")
    folder = parser.parse_args().folder
    memories, asked = (sorted(folder.glob(f"*{name}.jsonl")) for name in ("memories", "questions"))
    if len(memories) != 1 or len(asked) != 1:
        parser.error(f"{folder} must hold exactly one *memories.jsonl and one *questions.jsonl.")
    with asked[0].open(encoding="utf-8-sig") as file:
        questions = [json.loads(line) for line in file if line.strip()]
    with tempfile.TemporaryDirectory() as data_dir:
        os.environ.pop("DATABASE_URL", None)
        os.environ.update(DJANGO_SETTINGS_MODULE="memadmin.settings", MEMADMIN_DATA_DIR=data_dir, MEMADMIN_ENV_FILE="")
        django.setup()
        compare(memories[0], questions)


def compare(memories: Path, questions: list[dict[str, Any]]) -> None:
    from django.core.management import CommandError, call_command
    from django.test import override_settings

    from memadmin.backends.local.embedder import has_model

    try:
        call_command("tenant", "add", TENANT, stdout=sys.stderr)
        call_command("import", TENANT, str(memories), stdout=sys.stderr)
    except CommandError as error:
        sys.exit(str(error))
    if not has_model():
        sys.exit("There is no embedding model, so the default search cannot be measured.")
    print(f"{len(questions):,} questions\n{'':<18} hit@{TOP}  MRR@{TOP}")
    report("meaning and words", questions)
    with override_settings(EMBEDDING_MODEL=""):
        report("words alone", questions)


def report(method: str, questions: list[dict[str, Any]]) -> None:
    from memadmin.backends.filters import Field, equals
    from memadmin.core.access import COMMAND
    from memadmin.memories import serving

    ranks = []
    for asked in questions:
        hits = serving.search(COMMAND, asked["question"], equals(Field.USER_ID, asked["user_id"]), limit=TOP)
        refs = (hit.memory.metadata.get("ref") for hit in hits)
        ranks += [rank for rank, ref in enumerate(refs, start=1) if ref in asked["relevant"]][:1]
    print(f"{method:<18} {len(ranks) / len(questions):6.3f}  {sum(1 / rank for rank in ranks) / len(questions):6.3f}")


if __name__ == "__main__":
    main()
