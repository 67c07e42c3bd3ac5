"""Reads a checkpoint: a signed statement of how long some chains were, and how each ended."""

from dataclasses import dataclass

from pydantic import TypeAdapter, ValidationError

from memadmin.audit.offline import documents
from memadmin.core.errors import Invalid
from memadmin.trail.format import GENESIS

KIND = "checkpoint"


@dataclass(frozen=True)
class ChainSpan:
    """The part of one chain that a checkpoint covers. Only in an evidence pack does it begin after the first event."""

    chain: str
    length: int  # The `seq` of its last event.
    head: str  # That event's hash.
    tenant: str | None = None
    first: int = 1
    prev: str = GENESIS  # What its first event follows.


@dataclass(frozen=True)
class Checkpoint:
    tenant: str | None
    at: str
    public_key: str
    chains: list[ChainSpan]

    @property
    def title(self) -> str:
        return documents.make_printable(f"the checkpoint of {self.tenant or 'the installation'}, made at {self.at}")


def load_checkpoint(document: object) -> Checkpoint:
    try:
        return TypeAdapter(Checkpoint).validate_python(documents.verify_document(KIND, document))
    except ValidationError:
        raise Invalid("The checkpoint is signed, but lacks some of a checkpoint's fields.") from None
