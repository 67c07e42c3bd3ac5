"""Texts and vectors for large stores: each text joins the start of one real memory to the end of another."""

import json
import random
from functools import cache as cached
from pathlib import Path
from typing import Any

import numpy as np

from memadmin.backends.inference import catalogue, model_files
from memadmin.backends.inference.downloads import download_model
from memadmin.backends.inference.embedders import Embedder, LocalEmbedder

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


@cached
def embedder(name: str = catalogue.MULTILINGUAL) -> Embedder:
    """The model that a new installation gets, unless another is named."""
    files = download_model(name) and model_files.find_files(name)
    assert files, f"The model {name} could not be downloaded."
    return LocalEmbedder(files)


def vectors(some: list[str], cache: Path) -> np.ndarray:
    """The real model's vectors of the first texts. They are kept, since 100,000 take minutes."""
    known = list(np.load(cache)) if cache.exists() else []
    if len(known) < len(some):
        known += [np.frombuffer(embedder().pack([text])[0].vector, np.int8) for text in some[len(known) :]]
        np.save(cache, np.array(known))
    return np.array(known[: len(some)])


def person(number: int, size: int) -> str:
    """Whose memory it is. People's memories are interleaved, as they are when they arrive over time."""
    return f"user-{(number + 37 * (number // DISTINCT)) % (size // A_PERSON)}"


def agent(number: int) -> str:
    return f"bot-{number // DISTINCT}"
