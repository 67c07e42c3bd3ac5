"""Signs JSON documents with Ed25519. Each carries the public key, so checking one needs none of our secrets."""

import hashlib
from collections.abc import Mapping
from typing import Any

import rfc8785
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from django.conf import settings

from memadmin.core.errors import Invalid


def sign(kind: str, body: Mapping[str, Any]) -> dict[str, Any]:
    """Return a document signed as canonical JSON. `kind` is signed too, so that no kind passes for another."""
    document = {"kind": kind, **body, "public_key": get_public_key()}
    return document | {"signature": _get_private_key().sign(rfc8785.dumps(document)).hex()}


def verify(kind: str, document: object) -> dict[str, Any]:
    """Return the document if its own key signed it. Only that key's fingerprint can tell whose it is."""
    if not isinstance(document, dict) or document.get("kind") != kind:
        raise Invalid(f"This is not a {kind} of memadmin's.", code="not_signed")
    body = {name: value for name, value in document.items() if name != "signature"}
    try:
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(body["public_key"]))
        key.verify(bytes.fromhex(document["signature"]), rfc8785.dumps(body))
    except (InvalidSignature, KeyError, TypeError, ValueError):
        raise Invalid(f"The {kind}'s signature does not match, so it has been changed.", code="bad_signature") from None
    return document


def get_public_key() -> str:
    return _get_private_key().public_key().public_bytes_raw().hex()


def get_fingerprint(key: str) -> str:
    """Return the SHA-256 of a public key's 32 bytes."""
    return hashlib.sha256(bytes.fromhex(key)).hexdigest()


def hash_document(document: Mapping[str, Any]) -> str:
    return hashlib.sha256(rfc8785.dumps(dict(document))).hexdigest()


def _get_private_key() -> Ed25519PrivateKey:
    return Ed25519PrivateKey.from_private_bytes(hashlib.sha256(settings.SIGNING_SECRET.encode()).digest())
