"""Reads the database as someone with the file would."""

from django.db import DatabaseError, connection

from memadmin.trail.models import Event


def dump():
    with connection.cursor() as cursor:
        names = connection.introspection.table_names(cursor)
        return {name: cursor.execute(f'SELECT * FROM "{name}"').fetchall() for name in names}


def tables_with(text):
    return {name for name, rows in dump().items() if text.lower() in repr(rows).lower()}


def no_room_for_events():
    """A context in which the database refuses each audit event."""

    def refuse(execute, sql, *rest):
        if f'INSERT INTO "{Event._meta.db_table}"' in sql:
            raise DatabaseError("The disk is full.")
        return execute(sql, *rest)

    return connection.execute_wrapper(refuse)


def hide_from_filters(event):
    """Take an event's people out of SQLite's index, as someone with the file could."""
    sql = "INSERT INTO trail_mention_index (trail_mention_index, rowid, people) VALUES ('delete', %s, %s)"
    connection.cursor().execute(sql, [event.pk, " ".join(event.people)])
