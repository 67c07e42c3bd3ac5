"""Measures the review queue's detectors: `python -m benchmarks.detectors [FOLDER]`.

It prints precision and recall on the model-labelled sets and, for the JSON Lines exports in a folder, the flags per
1,000 memories. Tune the detectors only on the tuning set.
"""

import argparse
import json
import os
import random
import re
import string
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import django

LABELLED = Path(__file__).with_name("labelled")
Judge = Callable[..., set[str]]


def examples(name: str, part: str) -> Iterator[list[str]]:
    chance = random.Random(7)

    def filled(blank: re.Match[str]) -> str:
        letters = string.ascii_uppercase if blank[2] else string.ascii_letters
        return "".join(chance.choices(letters + string.digits, k=int(blank[1])))

    for line in (LABELLED / part / f"{name}.txt").read_text().splitlines():
        if not line.startswith("#"):
            yield [cell.strip() for cell in re.sub(r"\{(\d+)(!?)\}", filled, line).split("|")]


def score(name: str, judge: Judge, part: str, *, show: bool) -> Iterator[str]:
    right, flagged, labelled = Counter[str](), Counter[str](), Counter[str]()
    for label, *texts in examples(name, part):
        found = judge(*texts)
        flagged.update(found)
        right.update(found & {label})
        labelled.update({label} - {"none"})
        if show and found != {label} - {"none"}:
            yield f"    {label}, found as {sorted(found)}: {texts}"
    for kind, count in labelled.items():
        yield f"{kind:12} precision {right[kind]}/{flagged[kind]}  recall {right[kind]}/{count}"


def baseline(text: str) -> set[str]:
    """What OWASP's Agent Memory Guard finds with its rules for text. It has none for junk or special categories."""
    from agent_memory_guard import detectors

    by_label = {
        "injection": (
            detectors.PromptInjectionDetector,
            detectors.MemoryPersistenceInjectionDetector,
            detectors.PrivilegeEscalationDetector,
        ),
        "password": (detectors.SensitiveDataDetector,),
    }
    return {
        label
        for label, classes in by_label.items()
        if any(detector().inspect("memory", text, operation="write").matched for detector in classes)
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--misses", action="store_true", help="Print what the tuning set gets wrong.")
    parser.add_argument("--flags", action="store_true", help="Print what is flagged in the folder.")
    parser.add_argument("--baseline", action="store_true", help="Also score the package agent-memory-guard.")
    options = parser.parse_args()
    django.setup()

    from benchmarks import corpus
    from memadmin.backends.special_categories import find_special_categories
    from memadmin.insights.detectors import injection, junk, pairs, passwords, restatements, sensitive
    from memadmin.insights.review.scans import WINDOW

    def compare(text: str) -> pairs.ComparedText:
        return pairs.ComparedText(text, corpus.embedder().pack([text])[0].vector)

    def pair(*texts: str) -> set[str]:
        return {kind for kind, *_ in pairs.find_pairs([*map(compare, texts)], [1])}

    def guard(text: str) -> set[str]:
        found = {"injection": injection.is_injection(text), "junk": junk.is_junk(text)}
        found["password"] = any(passwords.find_passwords(text))
        return {*(name for name in found if found[name]), *find_special_categories(text)}

    def relearned(before: str, after: str, said: str) -> set[str]:
        return {"held"} if restatements.find_retracted(before, after).is_in(restatements.parse_text(said)) else set()

    judges: dict[str, Judge] = {
        "pairs": pair,
        "relearned": relearned,
        "sensitive": lambda text: set(sensitive.find_sensitive_data(text, sensitive.DETECTORS)),
        "guard": guard,
    }
    for part in ("tuning", "reporting", "hard"):
        print(f"\nThe {part} set")
        for name in filter(lambda name: (LABELLED / part / f"{name}.txt").exists(), judges):
            print(*score(name, judges[name], part, show=options.misses and part == "tuning"), sep="\n")
    if options.baseline:
        print("\nThe reporting set, by OWASP's Agent Memory Guard")
        print(*(line for line in score("guard", baseline, "reporting", show=False) if "/0 " not in line), sep="\n")
    if not options.folder:
        return
    people = defaultdict(list)
    for path in sorted(options.folder.glob("*.jsonl")):
        for row in map(json.loads, filter(str.strip, path.read_text().splitlines())):
            if text := row.get("memory"):
                people[row.get("user_id")].append(compare(text))
    if not (total := sum(map(len, people.values()))):
        parser.error("No .jsonl file in that folder has a row with `memory`.")
    flags, began = [], time.perf_counter()
    for facts in people.values():
        flags += [
            (kind, fact.text)
            for fact in facts
            for kind in {*sensitive.find_sensitive_data(fact.text, sensitive.DETECTORS), *guard(fact.text)}
        ]
        for start in range(0, len(facts), WINDOW):
            some = facts[max(0, start - WINDOW) : start + WINDOW]
            found = set(pairs.find_pairs(some, range(min(start, WINDOW), len(some))))
            flags += [(kind, f"{some[older].text} | {some[newer].text}") for kind, older, newer in found]
    print(f"\nFlags per 1,000, of {total:,} memories, in {time.perf_counter() - began:.1f} s")
    for kind in (pairs.DUPLICATE, pairs.CONFLICT, *sensitive.DETECTORS, "injection", "junk"):
        theirs = [text for flag, text in flags if flag == kind]
        print(f"{kind:12} {1000 * len(theirs) / total:.1f}", *(theirs if options.flags else []), sep="\n    ")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(DJANGO_SETTINGS_MODULE="memadmin.settings", MEMADMIN_DATA_DIR=folder)
        main()
