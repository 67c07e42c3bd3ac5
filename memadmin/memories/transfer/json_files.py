"""Reads and writes JSON Lines, and reads the JSON documents of Mem0's clients and OpenMemory, a memory at a time."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from typing import IO, Any

import ijson

from memadmin.core import limits
from memadmin.core.errors import Invalid, TooLarge
from memadmin.core.validation import load_json
from memadmin.memories.transfer import row_fields
from memadmin.memories.transfer.row_fields import get_field_name

# The C parser turns half a surrogate pair into "?" unseen, and breaks on a number with thousands of digits.
_parser = ijson.get_backend("python")

_DAMAGE = (ijson.JSONError, ValueError, ArithmeticError)
_HINT = "Look for a stray comma, a comment, a code fence, NaN, or single quotes."
_LISTS = ("results", "memories", "items", "records", "data")
_OWNERS = ("user_id", "agent_id", "run_id")  # Beside a list, they apply to each memory in it.
_LEFT_OUT = ("app_id", "subject", "namespace")
_PIECE = 64 * limits.KIB
_DEEPEST = 5 * limits.JSON_DEPTH  # Short of this, the row's own check names the field that is too deep.
_BACKUP = "memories.json"  # An OpenMemory backup's other file repeats the memories, without saying whose they are.
# Some readers split lines at these, which JSON leaves bare.
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


def read_lines(file: IO[str]) -> Iterator[tuple[int, Any]]:
    """Yield each line's number, and its value or the `Invalid` that it gives."""
    for number, line in enumerate(iter(lambda: file.readline(limits.BODY_BYTES + 1), ""), start=1):
        if len(line) > limits.BODY_BYTES:
            raise TooLarge(f"Line {number} is over the limit of 5 MiB.")
        if line.strip():
            try:
                yield number, load_json(line, "The line")
            except Invalid as problem:
                yield number, problem


def write_lines(rows: Iterable[dict[str, Any]]) -> Iterator[str]:
    for row in rows:
        yield json.dumps(row, ensure_ascii=False).translate(_LINE_BREAKS) + "\n"


def is_document(start: str) -> bool:
    """Return whether a file that starts like this is a JSON document, and not JSON Lines."""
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
    """Return whether an object with these keys is a memory.

    Only text or content makes it one, since a page may well have a `version`, an `id` or a `namespace`.
    """
    return any(get_field_name(name) in ("memory", "content") or name == "value" for name in names)


def _find_owners(page: dict[str, Any]) -> dict[str, Any]:
    named = {get_field_name(name): value for name, value in page.items() if value is not None and value != ""}
    return {name: named[name] for name in _OWNERS if name in named}


def _add_owners(item: Any, page: dict[str, Any]) -> Any:
    owners = _find_owners(page)
    if not (owners and isinstance(item, dict)):
        return item
    return item | {name: owners[name] for name in row_fields.list_missing(item, owners)}


def read_document(file: IO[str], notes: list[str]) -> Iterator[tuple[int, Any]]:
    """Yield each item's number, and its value or the `Invalid` that it gives.

    The list of memories is bare or under `results`. Pages may follow one another.
    """
    document = _JsonDocument(file)
    try:
        yield from enumerate(document.read_items(), start=1)
    finally:
        with suppress(*_DAMAGE):  # Left open part-way, the parser would complain on standard error.
            document.parser.close()
    if document.has_next_page:
        notes.append("The file ends with a page that names a next one, so Mem0 has more memories than these.")
    if document.left_out:
        names = ", ".join(sorted(document.left_out))
        notes.append(f"Left out, since it stands beside the list of memories and not in each of them: {names}.")


class _JsonDocument:
    def __init__(self, file: IO[str]) -> None:
        self.parsed = ijson.sendable_list()
        self.parser = _parser.basic_parse_coro(self.parsed, multiple_values=True)
        self.events = self._parse_events(file)
        self.remaining_size = limits.BODY_BYTES
        self.items_read = 0
        self.has_next_page = False
        self.repeats_a_key = False
        self.left_out: set[str] = set()

    def read_items(self) -> Iterator[Any]:
        for event, value in self.events:
            if event == "start_array":
                yield from self._read_list()
            elif event == "start_map":
                yield from self._read_page()
            else:
                yield value

    def _read_until(self, end: str) -> Iterator[tuple[str, Any]]:
        while (event := next(self.events))[0] != end:
            yield event

    def _read_list(self) -> Iterator[Any]:
        for event, value in self._read_until("end_array"):
            item = self._read_value(event, value)
            # Someone who pages through Mem0 may well save the list of pages.
            page = item if isinstance(item, dict) and not _is_memory(item) else {}
            lists = [value for name, value in page.items() if name.lower() in _LISTS and isinstance(value, list)]
            if lists:
                self._end_page(item)
                for memories in lists:
                    yield from (_add_owners(self._finish_item(memory), item) for memory in memories)
            else:
                yield self._finish_item(item)

    def _read_page(self) -> Iterator[Any]:
        """Yield an object's memories or, if it lists none, the object itself."""
        fields: dict[str, Any] = {}
        is_page = False
        missing: set[str] = set()  # The owners that some memory lacks.
        for _, key in self._read_until("end_map"):
            event, value = next(self.events)
            if key.lower() in _LISTS and event == "start_array" and not _is_memory(fields):
                is_page = True
                for item in map(OpenMemoryBackup(fields).convert_row, self._read_list()):
                    row = _add_owners(item, fields)
                    missing.update(row_fields.list_missing(row, _OWNERS) if isinstance(row, dict) else ())
                    yield row
            elif is_page and event == "start_array":
                self._skip_list()
            else:
                self._set_field(fields, key, self._read_value(event, value))
        late = sorted(missing & _find_owners(fields).keys())
        if late:
            raise Invalid(f"`{late[0]}` comes after the list of memories. Put it before the list, or in each memory.")
        if is_page:
            self._end_page(fields)
            if _is_memory(fields):
                yield Invalid("It has both a list of memories and text of its own. Put the text first, or remove it.")
        else:
            yield self._finish_item(fields)

    def _end_page(self, fields: dict[str, Any]) -> None:
        self.has_next_page = bool(fields.get("next"))
        self.left_out |= {name for name in _LEFT_OUT if name in map(get_field_name, fields)}

    def _skip_list(self) -> None:
        """Skip a list, such as a backup's history. It grows with the memories, so the limit is for each entry."""
        for event, value in self._read_until("end_array"):
            self._read_value(event, value)
            self.remaining_size = limits.BODY_BYTES

    def _read_value(self, event: str, value: Any, depth: int = 0) -> Any:
        if depth > _DEEPEST:
            raise TooLarge(f"The file is nested past the limit of {limits.JSON_DEPTH} levels.")
        if event == "start_array":
            items = []
            for inner_event, inner_value in self._read_until("end_array"):
                items.append(self._read_value(inner_event, inner_value, depth + 1))
            return items
        if event == "start_map":
            fields: dict[str, Any] = {}
            for _, key in self._read_until("end_map"):
                inner_event, inner_value = next(self.events)
                self._set_field(fields, key, self._read_value(inner_event, inner_value, depth + 1))
            return fields
        return float(value) if isinstance(value, Decimal) else value

    def _set_field(self, fields: dict[str, Any], name: str, value: Any) -> None:
        self.repeats_a_key |= fields.setdefault(name, value) != value

    def _finish_item(self, item: Any) -> Any:
        repeated = self.repeats_a_key
        self.repeats_a_key = False
        self.remaining_size = limits.BODY_BYTES
        self.items_read += 1
        return Invalid("It gives a field twice, with different values.") if repeated else item

    def _parse_events(self, file: IO[str]) -> Iterator[tuple[str, Any]]:
        """Yield the parser's events.

        It is fed by line, so that an error can name one. Its own messages quote the file, so they are dropped.
        """
        line = 1
        while piece := file.readline(_PIECE):
            self.remaining_size -= len(piece)
            if self.remaining_size < 0:
                raise TooLarge(f"Line {line}: a memory is over the limit of 5 MiB.")
            try:
                self.parser.send(piece.encode())
            except _DAMAGE:
                yield from self.parsed  # A whole file is often one line, so count the items up to the damage.
                after = f", after item {self.items_read:,}" if self.items_read else ""
                raise Invalid(f"Line {line}{after}: the file is not valid JSON. {_HINT}") from None
            yield from self.parsed
            self.parsed.clear()
            line += piece.endswith("\n")
        try:
            self.parser.close()
        except _DAMAGE:
            raise Invalid("The file ends in the middle of its JSON. It may have been cut short.") from None
        yield from self.parsed


def find_backup(names: list[str]) -> str | None:
    """Return an OpenMemory backup's one `memories.json`. One that was unpacked and packed again has it in a folder."""
    found = [name for name in names if name.rpartition("/")[2] == _BACKUP]
    return found[0] if len(found) == 1 else None


class OpenMemoryBackup:
    """The user, apps and categories that a backup's memories point at, by ids that mean nothing elsewhere."""

    def __init__(self, fields: dict[str, Any]) -> None:
        self.users = _index_by_id([fields.get("user")], "user_id")
        self.apps = _index_by_id(fields.get("apps"), "name")
        self.categories = _index_by_id(fields.get("categories"), "name")

    def convert_row(self, item: Any) -> Any:
        """Return one of OpenMemory's memories in our fields, and anything else as it is."""
        if not (isinstance(item, dict) and {"content", "state", "category_ids"} <= item.keys()):
            return item
        row = dict(item)
        try:
            row["user_id"] = self.users[row["user_id"]]
            row["categories"] = [self.categories[category] for category in row.pop("category_ids")]
            app = row.pop("app_id", None)
            if app:  # A client such as Cursor, and no app of ours.
                row["app"] = self.apps[app]
        except (KeyError, TypeError):
            return Invalid("Its user, app or category is not listed above it. Import the backup as OpenMemory made it.")
        row["text"] = row.pop("content")
        if row["state"] == "active":
            for name in ("state", "archived_at", "deleted_at"):  # The times stay when a memory is made active again.
                row.pop(name, None)
        return row


def _index_by_id(entries: Any, name: str) -> dict[str, Any]:
    if not isinstance(entries, list):
        return {}
    return {str(entry.get("id")): entry[name] for entry in entries if isinstance(entry, dict) and name in entry}
