"""Reads the database as someone with the file would."""

from django.db import connection


def dump():
    with connection.cursor() as cursor:
        names = connection.introspection.table_names(cursor)
        return {name: cursor.execute(f'SELECT * FROM "{name}"').fetchall() for name in names}


def tables_with(text):
    return {name for name, rows in dump().items() if text.lower() in repr(rows).lower()}
