"""JSON as Mem0's clients return it: a list of memories, bare or under `results`. It is read a memory at a time."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from typing import IO, Any

import ijson

from memadmin.core import limits
from memadmin.core.errors import Invalid, TooLarge
from memadmin.memories.transfer import openmemory, records
from memadmin.memories.transfer.records import field_name

# The C parser turns half a surrogate pair into "?" unseen, and breaks on a number with thousands of digits.
_parser = ijson.get_backend("python")

_DAMAGE = (ijson.JSONError, ValueError, ArithmeticError)
_HINT = "Look for a stray comma, a comment, a code fence, NaN, or single quotes."
_LISTS = ("results", "memories", "items", "records", "data")
_OWNERS = ("user_id", "agent_id", "run_id")  # Beside a list, they stand for each memory in it.
_LEFT_OUT = ("app_id", "subject", "namespace")
_PIECE = 64 * limits.KIB
_DEEPEST = 5 * limits.JSON_DEPTH  # Short of this, the row's own check names the field that is too deep.


def starts_one(start: str) -> bool:
    """Whether a file that starts like this is a document, as opposed to JSON Lines."""
    first_line = start.partition("\n")[0].strip()
    if first_line.startswith("[") or first_line == "{":
        return True
    has_list = False
    with suppress(*_DAMAGE):
        for prefix, event, value in ijson.parse(start.encode(), buf_size=limits.KIB, use_float=True):
            has_list |= event == "start_array" and prefix.lower() in _LISTS
            if not prefix and event == "map_key" and _is_memory([value]):
                return False
            if not prefix and event == "end_map":
                break
    return has_list


def _is_memory(names: Iterable[str]) -> bool:
    """Only text or content makes an object a memory. A page may well have a `version`, an `id` or a `namespace`."""
    return any(field_name(name) in ("memory", "content") or name == "value" for name in names)


def _find_owners(page: dict[str, Any]) -> dict[str, Any]:
    named = {field_name(name): value for name, value in page.items() if value is not None and value != ""}
    return {name: named[name] for name in _OWNERS if name in named}


def _with_owners(item: Any, page: dict[str, Any]) -> Any:
    owners = _find_owners(page)
    if not (owners and isinstance(item, dict)):
        return item
    return item | {name: owners[name] for name in records.list_missing(item, owners)}


def read(file: IO[str], notes: list[str]) -> Iterator[tuple[int, Any]]:
    """Each item's number, and its value or the `Invalid` that it gives. Pages may follow one another."""
    document = _Document(file)
    try:
        yield from enumerate(document.items(), start=1)
    finally:
        with suppress(*_DAMAGE):  # Left open part-way, the parser would complain on standard error.
            document.parser.close()
    if document.has_next_page:
        notes.append("The file ends with a page that names a next one, so Mem0 has more memories than these.")
    if document.left_out:
        names = ", ".join(sorted(document.left_out))
        notes.append(f"Left out, since it stands beside the list of memories and not in each of them: {names}.")


class _Document:
    def __init__(self, file: IO[str]) -> None:
        self.parsed = ijson.sendable_list()
        self.parser = _parser.basic_parse_coro(self.parsed, multiple_values=True)
        self.events = self._events(file)
        self.room, self.finished = limits.BODY_BYTES, 0
        self.has_next_page = self.repeats_a_key = False
        self.left_out: set[str] = set()

    def items(self) -> Iterator[Any]:
        for event, value in self.events:
            if event == "start_array":
                yield from self._list()
            elif event == "start_map":
                yield from self._page()
            else:
                yield value

    def _list(self) -> Iterator[Any]:
        while (first := next(self.events))[0] != "end_array":
            item = self._value(*first)
            # Someone who pages through Mem0 may well save the list of pages.
            names = item if isinstance(item, dict) and not _is_memory(item) else {}
            if lists := [item[name] for name in names if name.lower() in _LISTS and isinstance(item[name], list)]:
                self._end_page(item)
                for memories in lists:
                    yield from (_with_owners(self._finished(memory), item) for memory in memories)
            else:
                yield self._finished(item)

    def _page(self) -> Iterator[Any]:
        """An object's memories or, if it lists none, the object itself."""
        fields: dict[str, Any] = {}
        is_page = False
        missing: set[str] = set()  # The owners that some memory lacks.
        while (key := next(self.events))[0] != "end_map":
            first = next(self.events)
            if key[1].lower() in _LISTS and first[0] == "start_array" and not _is_memory(fields):
                is_page = True
                for item in map(openmemory.Backup(fields).row, self._list()):
                    row = _with_owners(item, fields)
                    missing.update(records.list_missing(row, _OWNERS) if isinstance(row, dict) else ())
                    yield row
            elif is_page and first[0] == "start_array":
                self._skip_list()
            else:
                self._put(fields, key[1], self._value(*first))
        if late := sorted(missing & _find_owners(fields).keys()):
            raise Invalid(f"`{late[0]}` comes after the list of memories. Put it before the list, or in each memory.")
        if is_page:
            self._end_page(fields)
            if _is_memory(fields):
                yield Invalid("It has both a list of memories and text of its own. Put the text first, or remove it.")
        else:
            yield self._finished(fields)

    def _end_page(self, fields: dict[str, Any]) -> None:
        self.has_next_page = bool(fields.get("next"))
        self.left_out |= {name for name in _LEFT_OUT if name in map(field_name, fields)}

    def _skip_list(self) -> None:
        """Lists such as a backup's history grow with the memories, so the limit holds for each entry."""
        while (first := next(self.events))[0] != "end_array":
            self._value(*first)
            self.room = limits.BODY_BYTES

    def _value(self, event: str, value: Any, depth: int = 0) -> Any:
        if depth > _DEEPEST:
            raise TooLarge(f"The file is nested past the limit of {limits.JSON_DEPTH} levels.")
        if event == "start_array":
            items = []
            while (first := next(self.events))[0] != "end_array":
                items.append(self._value(first[0], first[1], depth + 1))
            return items
        if event == "start_map":
            fields: dict[str, Any] = {}
            while (key := next(self.events))[0] != "end_map":
                first = next(self.events)
                self._put(fields, key[1], self._value(first[0], first[1], depth + 1))
            return fields
        return float(value) if isinstance(value, Decimal) else value

    def _put(self, fields: dict[str, Any], name: str, value: Any) -> None:
        self.repeats_a_key |= fields.setdefault(name, value) != value

    def _finished(self, item: Any) -> Any:
        repeated, self.repeats_a_key, self.room = self.repeats_a_key, False, limits.BODY_BYTES
        self.finished += 1
        return Invalid("It gives a field twice, with different values.") if repeated else item

    def _events(self, file: IO[str]) -> Iterator[tuple[str, Any]]:
        """Feeding the parser by line lets an error name one. Its own messages quote the file, so they are dropped."""
        line = 1
        while piece := file.readline(_PIECE):
            self.room -= len(piece)
            if self.room < 0:
                raise TooLarge(f"Line {line}: a memory is over the limit of 5 MiB.")
            try:
                self.parser.send(piece.encode())
            except _DAMAGE:
                yield from self.parsed  # A whole file is often one line, so count the items up to the damage.
                after = f", after item {self.finished:,}" if self.finished else ""
                raise Invalid(f"Line {line}{after}: the file is not valid JSON. {_HINT}") from None
            yield from self.parsed
            self.parsed.clear()
            line += piece.endswith("\n")
        try:
            self.parser.close()
        except _DAMAGE:
            raise Invalid("The file ends in the middle of its JSON. It may have been cut short.") from None
        yield from self.parsed
