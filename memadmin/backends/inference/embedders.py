"""Turns text into vectors, with a model on this machine or at an OpenAI-compatible endpoint."""

import hashlib
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import NamedTuple

import numpy as np
import regex

from memadmin.backends.inference.calibration import Calibration
from memadmin.backends.inference.model_files import ModelFiles
from memadmin.backends.inference.passages import split_passages
from memadmin.backends.inference.transformer import Transformer
from memadmin.backends.inference.vectors import normalize, pack_vectors
from memadmin.core.db.chunks import chunks
from memadmin.core.errors import Unavailable
from memadmin.core.limits import ID_LENGTH
from memadmin.core.outbound import ExternalService

_PASSAGES = 96  # Their vectors then take about as much room as the longest text does.
_BATCH = 32  # The most that Text Embeddings Inference takes by default.
_QUERY_SECONDS = 3  # An agent waits for one text's vector.
_REFUSALS = (400, 413, 422)
_TRIAL = "A trial"
_OTHER_SCRIPT = regex.compile(r"[\p{L}--\p{Latin}]", regex.VERSION1)

_executor = ThreadPoolExecutor(os.cpu_count(), "embedder")


class PackedText(NamedTuple):
    vector: bytes
    passages: bytes | None  # A long text has a vector for each passage too.


class Embedder(ABC):
    def __init__(self, label: str) -> None:
        self.label = label  # It is stored with each vector.
        self.calibration = Calibration(label, self.embed)

    @abstractmethod
    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """Return a unit vector for each text, which is at most one passage long."""

    def can_read(self, text: str) -> bool:
        """Return whether the model knows the text's script. To an English one, all texts in another look alike."""
        return self.calibration.is_multilingual or 3 * len(_OTHER_SCRIPT.findall(text)) < len(text)

    def start_embedding(self, texts: Sequence[str]) -> Callable[[], np.ndarray]:
        """Return a function that gives the vectors. They may be made while the caller does something else."""
        vectors = self.embed(texts)
        return lambda: vectors

    def pack(self, texts: Sequence[str]) -> list[PackedText]:
        """Return what is stored for these memories. They may be of any length."""
        split_texts = [split_passages(text, about=_PASSAGES) for text in texts]
        vectors = iter(self.embed([passage for passages in split_texts for passage in passages]))
        packed = []
        for passages in split_texts:
            own = np.array(list(islice(vectors, len(passages))))
            packed.append(PackedText(pack_vectors(own.mean(axis=0)), pack_vectors(own) if len(own) > 1 else None))
        return packed


class LocalEmbedder(Embedder):
    def __init__(self, files: ModelFiles) -> None:
        self._transformer = Transformer(files)
        if self._transformer.run("a trial").ndim != 2:
            raise ValueError("The model does not give a vector for each token.")
        super().__init__(files.label)

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        return normalize(np.array([self._transformer.run(text).mean(axis=0) for text in texts]))

    def start_embedding(self, texts: Sequence[str]) -> Callable[[], np.ndarray]:
        if len(texts) > 1:  # A long query would keep others' short ones waiting.
            return super().start_embedding(texts)
        return _executor.submit(self.embed, texts).result


class EndpointEmbedder(Embedder):
    def __init__(self, url: str, model: str, key: str) -> None:
        headers = (("Authorization", f"Bearer {key}"),) if key else ()
        # Only an operator can name it, so it may be on the private network.
        self._service = ExternalService("The embeddings endpoint", url, headers, trusted=True)
        self._model = model
        super().__init__(label_endpoint(url, model))

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        vectors = [vector for batch in chunks(texts, _BATCH) for vector in self._request_vectors(batch)]
        sizes = {*map(len, vectors), *([self.calibration.dimensions] if hasattr(self, "calibration") else [])}
        if len(sizes) > 1:
            raise Unavailable(f"{self._service.name} now gives vectors of another size.", code="backend_garbled")
        return normalize(np.array(vectors))

    def _request_vectors(self, texts: Sequence[str]) -> np.ndarray:
        body = {"model": self._model, "input": [text.strip() or "-" for text in texts]}  # OpenAI refuses a blank.
        seconds = _QUERY_SECONDS if len(texts) == 1 else None
        response = self._service.call("POST", "/embeddings", body=body, seconds=seconds)
        if response.status_code in _REFUSALS and hasattr(self, "calibration") and list(texts) != [_TRIAL]:
            return self._request_around_refusal(texts)
        if response.is_error:
            advice = "Check the model's name, the key, and the URL, which usually ends in /v1."
            raise Unavailable(f"{self._service.name} answered {response.status_code}. {advice}", code="backend_refused")
        try:
            items = sorted(self._service.json(response)["data"], key=lambda item: item.get("index") or 0)
            vectors = np.array([item["embedding"] for item in items], np.float32)
        except (LookupError, TypeError, ValueError, AttributeError):
            raise self._service.make_garbled_error() from None
        if vectors.ndim != 2 or len(vectors) != len(texts) or not vectors.size or not np.isfinite(vectors).all():
            raise self._service.make_garbled_error()
        return vectors

    def _request_around_refusal(self, texts: Sequence[str]) -> np.ndarray:
        """Give zeros for a text that the endpoint will not take, so that it is found by words and stops no other."""
        if len(texts) > 1:
            return np.vstack([self._request_vectors([text]) for text in texts])
        return np.zeros_like(self._request_vectors([_TRIAL]))  # If that is refused too, the endpoint is at fault.


def label_endpoint(url: str, model: str) -> str:
    return f"{model[-ID_LENGTH + 20 :]}@{hashlib.sha256(url.encode()).hexdigest()[:12]}"
