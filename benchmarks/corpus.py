"""Texts and vectors for large stores: each text joins the start of one real memory to the end of another."""

import json
import random
from pathlib import Path
from typing import Any

import numpy as np

from memadmin.backends.embedder import Embedder, download_model, get_embedder

DISTINCT = 100_000
A_PERSON = 250


def read(folder: Path, name: str) -> list[dict[str, Any]]:
    [path] = folder.glob(f"*{name}.jsonl")
    return [json.loads(line) for line in path.read_text("utf-8-sig").splitlines() if line.strip()]


def texts(folder: Path, count: int, *, seed: int = 1) -> list[str]:
    dice, real = random.Random(seed), [row["memory"].split() for row in read(folder, "memories")]
    made: dict[str, None] = {}
    while len(made) < count:
        first, second = dice.sample(real, 2)
        made[" ".join(first[: len(first) // 2] + second[len(second) // 2 :])] = None
    return list(made)


def embedder() -> Embedder:
    download_model()
    model = get_embedder()
    assert model, "There is no embedding model."
    return model


def vectors(some: list[str], cache: Path) -> np.ndarray:
    """The real model's vectors of the first texts. They are kept, since 100,000 take minutes."""
    known = list(np.load(cache)) if cache.exists() else []
    if len(known) < len(some):
        model = embedder()
        known += [np.frombuffer(model.pack(text), np.int8) for text in some[len(known) :]]
        np.save(cache, np.array(known))
    return np.array(known[: len(some)])


def person(number: int, size: int) -> str:
    """Whose memory it is. People's memories are interleaved, as they are when they arrive over time."""
    return f"user-{(number + 37 * (number // DISTINCT)) % (size // A_PERSON)}"


def agent(number: int) -> str:
    return f"bot-{number // DISTINCT}"
