"""Measures a model on made-up texts, so that a score means the same whichever model made it."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from memadmin.backends.inference import model_files
from memadmin.backends.inference.vectors import normalize

Embed = Callable[[Sequence[str]], np.ndarray]

_UNRELATED_PERCENTILE = 99.7  # Of unrelated pairs, this many in a hundred stay below the line.
# Two texts in one language are close for that reason alone, above all in one that the model does not know.
_LANGUAGE_WEIGHT = 1.5
# "Her" in a question would favour whichever memory has "she" in it.
_PRONOUN_WEIGHT = 0.8
_SUBJECTS = ("I", "she", "he", "the user", "the customer", "they")
_POSSESSIVES = ("my", "her", "his", "the user's", "the customer's", "their")
_FRAMES = ("What {} {} have?", "What {} {} like?", "Which one {} {} use?", "What {} {} do?")
_TOPIC_COSINES = (0.45, 0.7)  # From a question that may be about a topic, to one that surely is.
_ANSWER_WEIGHT = 0.8
_MULTILINGUAL = 0.75  # The share of translations that a multilingual model recognises.


@dataclass(frozen=True)
class Topic:
    name: str
    has_one_value: bool
    questions: list[str]
    answers: list[str]


def _read_table(name: str) -> list[list[str]]:
    lines = Path(__file__).with_name(name).read_text("utf-8").splitlines()
    return [line.split(" | ") for line in lines if not line.startswith("#")]


@cache
def list_topics() -> list[Topic]:
    rows = _read_table("topics.txt")
    return [Topic(name, count == "one", asked.split("; "), said.split("; ")) for name, count, asked, said in rows]


class Calibration:
    """Its methods take and return vectors that `standardize` has made."""

    def __init__(self, label: str, embed: Embed) -> None:
        topics = list_topics()
        translations = _read_table("unrelated.txt")
        groups = [
            [question for topic in topics for question in topic.questions],
            [answer for topic in topics for answer in topic.answers],
            [text for row in translations for text in row],
            _list_pronoun_probes(),
        ]
        vectors = _embed_once(label, embed, [text for group in groups for text in group])
        self.dimensions = vectors.shape[1]
        questions, answers, unrelated, pronouns = np.split(vectors, np.cumsum([*map(len, groups[:-1])]))
        unrelated = unrelated.reshape(len(translations), -1, self.dimensions)
        self._mean = np.vstack([answers, unrelated[:, 0]]).mean(axis=0)
        questions, answers, unrelated, pronouns = map(self.standardize, (questions, answers, unrelated, pronouns))

        by_subject = pronouns.reshape(-1, len(_SUBJECTS), self.dimensions).mean(axis=0)
        self._pronouns = np.linalg.svd(by_subject - by_subject.mean(axis=0), full_matrices=False)[2][:-1]
        self._languages = normalize(unrelated.mean(axis=0))
        self._questions = normalize(self._drop_pronouns(questions, 1))
        self._question_topics = np.repeat(range(len(topics)), [len(topic.questions) for topic in topics])
        ends = np.cumsum([len(topic.answers) for topic in topics])
        self._typical_answers = normalize(np.array([part.mean(axis=0) for part in np.split(answers, ends[:-1])]))

        closeness = [self.measure_closeness(answers, self.refine_query(query)) for query in unrelated[:, 0]]
        self.relevant_closeness = max(float(np.percentile(closeness, _UNRELATED_PERCENTILE)), 0.05)
        nearest = (unrelated[:, 1:] @ unrelated[:, 0].T).argmax(axis=-1)
        self.is_multilingual = bool((nearest == np.arange(len(unrelated))[:, None]).mean() >= _MULTILINGUAL)

    def standardize(self, vectors: np.ndarray) -> np.ndarray:
        """Return unit vectors without what all the model's vectors have in common. Zeros stay zeros."""
        return normalize(vectors - self._mean * vectors.any(axis=-1, keepdims=True))

    def refine_query(self, query: np.ndarray) -> np.ndarray:
        """Move a query away from its pronouns and, if it asks about a common topic, towards typical answers."""
        topic, certainty = self.find_asked_topic(query)
        typical_answer = _ANSWER_WEIGHT * certainty * self._typical_answers[topic]
        return normalize(self._drop_pronouns(query, _PRONOUN_WEIGHT) + typical_answer)

    def find_asked_topic(self, query: np.ndarray) -> tuple[int, float]:
        """Return the index of the nearest topic, and from 0 to 1 how surely the query asks about it."""
        cosines = self._questions @ normalize(self._drop_pronouns(query, 1))
        return int(self._question_topics[cosines.argmax()]), float(np.interp(cosines.max(), _TOPIC_COSINES, (0, 1)))

    def measure_topics(self, vectors: np.ndarray) -> np.ndarray:
        """Return each text's cosine with each topic's typical answer."""
        return vectors @ self._typical_answers.T

    def measure_closeness(self, vectors: np.ndarray, query: np.ndarray) -> np.ndarray:
        """Return each vector's cosine with the query, less what they owe to being in the same language."""
        shared = np.maximum(vectors @ self._languages.T, 0) * np.maximum(self._languages @ query, 0)
        return vectors @ query - _LANGUAGE_WEIGHT * shared.max(axis=-1)

    def _drop_pronouns(self, vectors: np.ndarray, weight: float) -> np.ndarray:
        return vectors - weight * vectors @ self._pronouns.T @ self._pronouns


def _list_pronoun_probes() -> list[str]:
    verbs = ["do" if subject in ("I", "they") else "does" for subject in _SUBJECTS]
    questions = [frame.format(*words) for frame in _FRAMES for words in zip(verbs, _SUBJECTS, strict=True)]
    return [*questions, *(f"What is {possessive} thing?" for possessive in _POSSESSIVES)]


def _embed_once(label: str, embed: Embed, texts: list[str]) -> np.ndarray:
    """Return the texts' vectors, which take seconds to make, and so are kept in the models' cache."""
    digest = hashlib.sha256("\n".join(texts).encode()).hexdigest()
    path = model_files.get_cache_path("calibration", f"{label} {digest}")
    with suppress(OSError, ValueError, EOFError):  # It is missing, or is being written.
        return np.load(path)
    vectors = embed(texts)
    with suppress(OSError):  # The cache may be read-only.
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            np.save(file, vectors)
    return vectors
