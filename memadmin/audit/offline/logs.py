"""Verifies an exported log, event by event, in constant memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Any, NoReturn

from memadmin.audit.offline import documents
from memadmin.audit.offline.documents import ChainSpan, make_printable
from memadmin.core import signatures
from memadmin.core.errors import Conflict
from memadmin.trail.format import GENESIS


@dataclass
class _ChainPosition:
    """The last sound event of a chain."""

    seq: int = 0
    hash: str = GENESIS


class LogVerifier:
    """Checks a log's events, and raises `Conflict` at the first fault.

    The log must contain all of `spans`, and must not contradict `earlier_spans`.
    """

    def __init__(self, spans: Sequence[ChainSpan] = (), earlier_spans: Sequence[ChainSpan] = ()) -> None:
        self.spans = {span.chain: span for span in spans}
        self.earlier_spans = {span.chain: span for span in earlier_spans}
        self.positions: dict[str, _ChainPosition] = {}
        self.events = self.covered = self.earlier_matched = 0
        self._chain: str | None = None
        self._expected_chains = iter(self.spans)

    def follow(self, file: IO[bytes]) -> Iterator[dict[str, Any]]:
        for number, line in documents.read_lines(documents.decode_file(file)):
            event = documents.parse_object(line)
            if event is None or not isinstance(event.get("chain"), str) or type(event.get("seq")) is not int:
                self._fail_unreadable(number)
            if not _matches_hash(event):
                self._fail_changed(event, number)
            if event["chain"] != self._chain:
                self._begin_chain(event, number)
            self._check_event(event, number)
            yield event
        self._end_chain()
        for chain in self._expected_chains:
            self._fail(chain, self.spans[chain].first, "is missing, with the whole of its chain")

    def _begin_chain(self, event: dict[str, Any], number: int) -> None:
        chain = event["chain"]
        if chain in self.positions:
            self._fail(chain, event["seq"], "is out of place", number)
        self._end_chain(number)
        self._chain = chain
        self.positions[chain] = _ChainPosition()
        span = self.spans.get(chain)
        if span:
            expected = next(self._expected_chains)
            if expected != chain:
                self._fail(expected, self.spans[expected].first, "is missing or out of place, with its chain", number)
            if event["seq"] >= span.first:
                self.positions[chain] = _ChainPosition(span.first - 1, span.prev)

    def _check_event(self, event: dict[str, Any], number: int) -> None:
        chain, seq = event["chain"], event["seq"]
        position = self.positions[chain]
        if seq <= position.seq:
            self._fail(chain, seq, "is repeated or out of place", number)
        if seq > position.seq + 1:
            self._fail(chain, position.seq + 1, "is missing or out of place", number)
        if event.get("prev") != position.hash:
            self._fail(chain, seq, "does not follow the event before it, so one of the two was rewritten", number)
        span = self.spans.get(chain)
        earlier = self.earlier_spans.get(chain)
        if any(signed and signed.length == seq and signed.head != event["hash"] for signed in (span, earlier)):
            self._fail(chain, seq, "is not the one that was signed, so it or an earlier one was rewritten", number)
        position.seq, position.hash = seq, event["hash"]
        self.events += 1
        self.covered += bool(span and seq <= span.length)
        self.earlier_matched += bool(earlier and seq == earlier.length)

    def _end_chain(self, number: int | None = None) -> None:
        if self._chain and self._is_short(self._chain):
            fault = "is missing or out of place" if number else "is missing, since the log is cut off"
            self._fail(self._chain, self.positions[self._chain].seq + 1, fault, number)

    def _is_short(self, chain: str) -> bool:
        return chain in self.spans and self.positions[chain].seq < self.spans[chain].length

    def _fail_changed(self, event: dict[str, Any], number: int) -> NoReturn:
        """Report a changed event by its position where known, since its own `chain` or `seq` may be what changed."""
        chain = self._chain
        if chain and (event["chain"] == chain or event.get("prev") == self.positions[chain].hash):
            self._fail(chain, self.positions[chain].seq + 1, "was changed", number)
        self._fail(event["chain"], event["seq"], "was changed", number)

    def _fail_unreadable(self, number: int) -> NoReturn:
        if self._chain and self._is_short(self._chain):
            self._fail(self._chain, self.positions[self._chain].seq + 1, "is damaged", number)
        after = f", after event {self.positions[self._chain].seq} of chain {self._chain}," if self._chain else ""
        form = "Each line of an export is one JSON object, with a `chain` and a `seq`."
        raise Conflict(f"The audit log is not whole: line {number}{make_printable(after)} is not an event. {form}")

    def _fail(self, chain: str, seq: int, fault: str, number: int | None = None) -> NoReturn:
        span = self.spans.get(chain)
        name = make_printable(f"{chain} ({span.tenant})" if span and span.tenant else chain)
        where = f" (line {number})" if number else ""
        raise Conflict(f"The audit log is not whole: event {seq} of chain {name} {fault}{where}.")


def _matches_hash(event: dict[str, Any]) -> bool:
    body = {name: value for name, value in event.items() if name != "hash"}
    try:
        return event.get("hash") == signatures.hash_document(body)
    except (ValueError, RecursionError):  # Something that canonical JSON cannot represent.
        return False
