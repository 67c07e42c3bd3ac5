"""Reads OpenMemory's backup. Its memories point at a user, apps and categories by ids that mean nothing elsewhere."""

from typing import Any

from memadmin.core.errors import Invalid

MEMBER = "memories.json"  # The archive's other file repeats the memories, without saying whose they are.


def find_member(names: list[str]) -> str | None:
    """Return the archive's one `memories.json`. A backup that was unpacked and packed again has it in a folder."""
    found = [name for name in names if name.rpartition("/")[2] == MEMBER]
    return found[0] if len(found) == 1 else None


class OpenMemoryBackup:
    """The user, apps and categories that a backup lists ahead of its memories."""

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
