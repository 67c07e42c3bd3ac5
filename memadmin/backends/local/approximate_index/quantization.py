"""Quantizes a memory's vector and hashes its words into a `Sketch`, its small entry in the approximate index."""

from collections.abc import Iterable
from zlib import crc32

import numpy as np

from memadmin.backends.filters import Field
from memadmin.backends.local.models import Sketch, StoredMemory

SIGN_BITS = 384
OWNER_FIELDS = (Field.APP_ID, Field.USER_ID, Field.SUBJECT, Field.AGENT_ID, Field.RUN_ID, Field.NAMESPACE)
PREFIX_LENGTH = 4  # A word that is still being typed is looked up by this many of its first letters.
_NO_SIGNS = b"\x55" * (SIGN_BITS // 8)  # As far from any query as an unrelated text is.
_MOST_TOKENS = 50_000  # PostgreSQL's tsvector is limited to a megabyte.


def build_sketches(row: StoredMemory) -> list[Sketch]:
    """Return a row's sketch and, if its text is long, one for each passage."""
    fields = fields_of(row)
    passages = np.frombuffer(row.passages or b"", np.int8).reshape(-1, len(row.vector or b" "))
    others = (fields | {"signs": quantize_vector(passage), "tokens": ""} for passage in passages)
    return [Sketch(row_id=row.pk, **own) for own in (fields, *others)]


def fields_of(row: StoredMemory) -> dict[str, object]:
    """Return the fields of a row's sketch. The released migration `sketch_stored_rows` relies on exactly these."""
    stems = dict.fromkeys(row.terms.split())
    tokens = dict.fromkeys(hash_word(row.project_id, word) for word in [*stems, *list_prefixes(stems)])
    return {
        "project_id": row.project_id,
        "owners": np.array([hash_owner(getattr(row, field)) for field in OWNER_FIELDS], "<u4").tobytes(),
        "signs": quantize_vector(np.frombuffer(row.vector, np.int8)) if row.vector else None,
        "tokens": " ".join(list(tokens)[:_MOST_TOKENS]),
    }


def quantize_vector(vector: np.ndarray) -> bytes:
    """Return a bit for each sign. The wider the angle between two vectors, the more of their signs differ."""
    return np.packbits(vector[:SIGN_BITS] > 0).tobytes().ljust(SIGN_BITS // 8, b"\0")


def stack_signs(vectors: Iterable[bytes | None]) -> np.ndarray:
    """Return an array with a column of 64-bit words for each quantized vector."""
    joined = b"".join(signs or _NO_SIGNS for signs in vectors)
    return np.frombuffer(joined, np.uint64).reshape(-1, SIGN_BITS // 64).T.copy()


def count_differing_signs(columns: np.ndarray, query: bytes | None) -> np.ndarray:
    """Return how many of each column's signs differ from the query's. Without a query, none do."""
    counts = np.zeros(columns.shape[1], np.uint16)
    if query:
        for words, word in zip(columns, np.frombuffer(query, np.uint64), strict=True):
            counts += np.bitwise_count(words ^ word)
    return counts


def hash_owner(value: str) -> int:
    return crc32(value.encode())


def list_prefixes(words: Iterable[str]) -> list[str]:
    return [f"{word[:PREFIX_LENGTH]}*" for word in words if len(word) >= PREFIX_LENGTH]


def hash_word(project_id: int, word: str) -> str:
    """Return a short hash that many words share. Text indexes get no words, since deleted entries linger there."""
    return f"{crc32(f'{project_id} {word}'.encode()) & 0xFFFFFF:x}"
