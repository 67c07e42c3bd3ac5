"""What the two fakes of Mem0 share: rows, their history, and a crude stand-in for search and extraction."""

import re
import secrets
import uuid
from collections import defaultdict
from datetime import UTC, date, datetime
from urllib.parse import unquote

from tests.fakes.service import FakeService, Reply

UNRELATED = 0.05  # The score of a text that shares no word with the query.


def now():
    return datetime.now(UTC).isoformat()


def moment(value):
    parsed = value if isinstance(value, datetime) else datetime.fromisoformat(value)
    return parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)


def is_uuid(text):
    return bool(re.fullmatch(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", text, re.IGNORECASE))


def is_day(text):
    try:
        return date.fromisoformat(text).isoformat() == text
    except (TypeError, ValueError):
        return False


def is_expired(row):
    return bool(row["expiration_date"]) and row["expiration_date"] < now()[:10]


def has_id(row, name, value):
    return row[name] is not None if value == "*" else row[name] == value


class FakeMem0(FakeService):
    ROUTES = ()  # Method, path and the name of what answers.

    def __init__(self):
        super().__init__()
        self.key = f"m0-{secrets.token_hex(12)}"
        self.rows, self.ghosts, self.history = {}, {}, defaultdict(list)
        self.lingering = self.leaky = False

    def seed(self, text, **fields):
        """Store a memory directly, and return its row. With no owner given, it is Alice's."""
        owned = fields.keys() & {"user_id", "agent_id", "run_id"}
        with self._lock:
            return self.store(text, **fields, **({} if owned else {"user_id": "alice"}))

    def texts(self):
        return sorted(row["memory"] for row in self.rows.values())

    def extract(self, text):
        return [sentence.strip() for sentence in text.split(".") if sentence.strip()]

    def answer(self, request):
        for method, pattern, name in self.ROUTES:
            if method == request.method and (found := re.fullmatch(pattern, request.path)):
                self.check_key(request.headers)
                return getattr(self, name)(request, *map(unquote, found.groups()))
        raise Reply(404, {"detail": "Not Found"})

    def store(self, text, *, created_at=None, **fields):
        created_at = moment(created_at or now()).isoformat()
        row = dict.fromkeys(["user_id", "agent_id", "run_id", "app_id", "metadata", "categories", "expiration_date"])
        row |= {"id": str(uuid.uuid4()), "memory": text, "created_at": created_at, "updated_at": created_at} | fields
        self.rows[row["id"]] = row
        self.note(row, "ADD", None, text)
        return row

    def change(self, row, **fields):
        old = row["memory"]
        row.update(fields, updated_at=now())
        self.note(row, "UPDATE", old, row["memory"])

    def remove(self, *rows):
        for row in rows:
            if self.rows.pop(row["id"], None):
                self.note(row, "DELETE", row["memory"], None)
                if self.lingering:
                    self.ghosts[row["id"]] = row

    def note(self, row, event, old, new):
        entry = {"id": str(uuid.uuid4()), "memory_id": row["id"], "event": event, "old_memory": old, "new_memory": new}
        self.history[row["id"]].append(entry | self.history_fields(row, event))

    def select(self, wanted, *, show_expired, ghosts=False):
        """In the order of their random ids, since Mem0 promises none."""
        rows = sorted((self.rows | self.ghosts if ghosts else self.rows).items())
        return [row for _, row in rows if (self.leaky or wanted(row)) and (show_expired or not is_expired(row))]

    def rank(self, rows, query, top_k, threshold):
        """Like a search by meaning, it gives even unrelated text a small score."""

        def score(row):
            asked, held = (set(re.findall(r"\w+", text.lower())) for text in (query, row["memory"]))
            shared = len(asked & held)
            return round(UNRELATED + 0.6 * shared / (len(asked) or 1) + 0.3 * shared / (len(held) or 1), 4)

        scored = sorted(((score(row), row) for row in rows), key=lambda pair: -pair[0])
        return [(score, row) for score, row in scored if score >= threshold][:top_k]
