"""Text sorts by code point, as in Python and SQLite, whichever language the database was created for."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from django.db.backends.postgresql import schema

_COLLATIONS = ["pg_c_utf8", "C.utf8", "C.UTF-8", "C"]  # All but the last know the letter case of more than ASCII.


class DatabaseSchemaEditor(schema.DatabaseSchemaEditor):
    def _iter_column_sql(self, kind: str, params: Any, model: Any, field: Any, db: Any, *args: Any) -> Iterator[str]:
        db = db | {"collation": self._collation(kind, db.get("collation"))}
        return super()._iter_column_sql(kind, params, model, field, db, *args)  # type: ignore[misc]

    def _alter_column_type_sql(self, model: Any, old: Any, new: Any, kind: str, was: Any, wanted: Any) -> Any:
        if collation := self._collation(kind, wanted):
            was = was or collation
        return super()._alter_column_type_sql(model, old, new, kind, was, collation)  # type: ignore[misc]

    def _collation(self, kind: str, wanted: str | None) -> str | None:
        return wanted or (self._by_code_point if kind.startswith(("varchar", "text")) else None)

    @cached_property
    def _by_code_point(self) -> str:
        with self.connection.cursor() as cursor:
            cursor.execute("SELECT collname FROM pg_collation WHERE collname = ANY(%s)", [_COLLATIONS])
            return min((name for (name,) in cursor.fetchall()), key=_COLLATIONS.index)
