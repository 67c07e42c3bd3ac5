"""Follows an exported log, event by event, in constant memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Any, NoReturn

from memadmin.audit.offline import documents
from memadmin.audit.offline.checkpoints import Span
from memadmin.core import signing
from memadmin.core.errors import Conflict
from memadmin.trail.format import GENESIS


@dataclass
class _Place:
    """The last sound event of a chain."""

    seq: int = 0
    hash: str = GENESIS


class Walk:
    """Raises `Conflict` at the first fault. The log must hold all of `spans`, and must not contradict `marks`."""

    def __init__(self, spans: Sequence[Span] = (), marks: Sequence[Span] = ()) -> None:
        self.spans = {span.chain: span for span in spans}
        self.marks = {span.chain: span for span in marks}
        self.places: dict[str, _Place] = {}
        self.events = self.covered = self.marks_met = 0
        self._chain: str | None = None
        self._awaited = iter(self.spans)

    def follow(self, file: IO[bytes]) -> Iterator[dict[str, Any]]:
        for number, line in documents.lines(documents.as_text(file)):
            event = documents.parse(line)
            if event is None or not isinstance(event.get("chain"), str) or type(event.get("seq")) is not int:
                self._unreadable(number)
            if not _is_as_hashed(event):
                self._changed(event, number)
            if event["chain"] != self._chain:
                self._enter(event, number)
            self._step(event, number)
            yield event
        self._leave()
        for chain in self._awaited:
            self._fail(chain, self.spans[chain].first, "is missing, with the whole of its chain")

    def _enter(self, event: dict[str, Any], number: int) -> None:
        chain = event["chain"]
        if chain in self.places:
            self._fail(chain, event["seq"], "is out of place", number)
        self._leave(number)
        self._chain, self.places[chain] = chain, _Place()
        if span := self.spans.get(chain):
            if (awaited := next(self._awaited)) != chain:
                self._fail(awaited, self.spans[awaited].first, "is missing or out of place, with its chain", number)
            if event["seq"] >= span.first:
                self.places[chain] = _Place(span.first - 1, span.prev)

    def _step(self, event: dict[str, Any], number: int) -> None:
        chain, seq, place = event["chain"], event["seq"], self.places[event["chain"]]
        if seq <= place.seq:
            self._fail(chain, seq, "is repeated or out of place", number)
        if seq > place.seq + 1:
            self._fail(chain, place.seq + 1, "is missing or out of place", number)
        if event.get("prev") != place.hash:
            self._fail(chain, seq, "does not follow the event before it, so one of the two was rewritten", number)
        span, mark = self.spans.get(chain), self.marks.get(chain)
        if any(each and each.length == seq and each.head != event["hash"] for each in (span, mark)):
            self._fail(chain, seq, "is not the one that was signed, so it or an earlier one was rewritten", number)
        place.seq, place.hash = seq, event["hash"]
        self.events += 1
        self.covered += bool(span and seq <= span.length)
        self.marks_met += bool(mark and seq == mark.length)

    def _leave(self, number: int | None = None) -> None:
        if self._chain and self._is_short(self._chain):
            fault = "is missing or out of place" if number else "is missing, since the log is cut off"
            self._fail(self._chain, self.places[self._chain].seq + 1, fault, number)

    def _is_short(self, chain: str) -> bool:
        return chain in self.spans and self.places[chain].seq < self.spans[chain].length

    def _changed(self, event: dict[str, Any], number: int) -> NoReturn:
        """Its own `chain` and `seq` may be what was changed, so it is named by its place where that is known."""
        chain = self._chain
        if chain and (event["chain"] == chain or event.get("prev") == self.places[chain].hash):
            self._fail(chain, self.places[chain].seq + 1, "was changed", number)
        self._fail(event["chain"], event["seq"], "was changed", number)

    def _unreadable(self, number: int) -> NoReturn:
        if self._chain and self._is_short(self._chain):
            self._fail(self._chain, self.places[self._chain].seq + 1, "is damaged", number)
        after = self._chain and f", after event {self.places[self._chain].seq} of chain {self._chain},"
        form = "Each line of an export is one JSON object, with a `chain` and a `seq`."
        raise Conflict(
            f"The audit log is not whole: line {number}{documents.shown(after or '')} is not an event. {form}"
        )

    def _fail(self, chain: str, seq: int, fault: str, number: int | None = None) -> NoReturn:
        span = self.spans.get(chain)
        name = documents.shown(f"{chain} ({span.tenant})" if span and span.tenant else chain)
        where = f" (line {number})" if number else ""
        raise Conflict(f"The audit log is not whole: event {seq} of chain {name} {fault}{where}.")


def _is_as_hashed(event: dict[str, Any]) -> bool:
    try:
        return event.get("hash") == signing.digest({name: value for name, value in event.items() if name != "hash"})
    except (ValueError, RecursionError):  # Something that canonical JSON cannot hold.
        return False
