"""Makes text sort by code point, as in Python and SQLite, whichever language the database was created for."""

from typing import Any

from django.db.backends.postgresql import schema
from django.db.models import Model

_COLLATIONS = ["pg_c_utf8", "C.utf8", "C.UTF-8", "C"]  # All but the last know the letter case of more than ASCII.
_COLUMNS_WITH_DEFAULT_COLLATION = """
    SELECT attrelid::regclass::text, quote_ident(attname), format_type(atttypid, atttypmod)
    FROM pg_attribute
    JOIN pg_class ON pg_class.oid = attrelid
    JOIN pg_collation ON pg_collation.oid = attcollation
    WHERE relname = ANY(%s) AND pg_table_is_visible(attrelid) AND NOT attisdropped AND collname = 'default'"""


class DatabaseSchemaEditor(schema.DatabaseSchemaEditor):
    """Sets the collation after each operation that can make a text column, in the same transaction."""

    def create_model(self, model: type[Model]) -> None:
        super().create_model(model)
        self._set_collation(model)

    def add_field(self, model: type[Model], field: Any) -> None:
        super().add_field(model, field)
        self._set_collation(model)

    def alter_field(self, model: type[Model], old_field: Any, new_field: Any, strict: bool = False) -> None:
        super().alter_field(model, old_field, new_field, strict)
        # A new type resets the column's collation, and that of each foreign key to it.
        relations = model._meta.get_fields(include_hidden=True)
        self._set_collation(model, *(field.related_model for field in relations if field.related_model))

    def _set_collation(self, *models: Any) -> None:
        with self.connection.cursor() as cursor:
            cursor.execute("SELECT collname FROM pg_collation WHERE collname = ANY(%s)", [_COLLATIONS])
            collation = min((name for (name,) in cursor.fetchall()), key=_COLLATIONS.index)
            cursor.execute(_COLUMNS_WITH_DEFAULT_COLLATION, [[model._meta.db_table for model in models]])
            columns = cursor.fetchall()
        for table, column, column_type in columns:
            self.execute(f'ALTER TABLE {table} ALTER {column} TYPE {column_type} COLLATE "{collation}"')
