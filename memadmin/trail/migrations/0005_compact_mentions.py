"""Lets each database index the people and memories that events name, in place of a table with a wide row for each."""

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

STATEMENTS = {
    "sqlite": [
        """CREATE VIRTUAL TABLE trail_mention_index USING fts5(
            people, memories, content=trail_event, content_rowid=id,
            tokenize="ascii tokenchars '_.:#/-'", detail=none, columnsize=0)""",
        # From the old table, so that an event that was hidden from it is still found to be.
        """INSERT INTO trail_mention_index (rowid, people)
            SELECT event_id, group_concat(ref, ' ') FROM trail_mention GROUP BY event_id ORDER BY event_id""",
        """CREATE TRIGGER trail_event_added AFTER INSERT ON trail_event BEGIN
            INSERT INTO trail_mention_index (rowid, people, memories) VALUES (new.id, new.people, new.memories); END""",
    ],
    # With `fastupdate`, one append in thousands would do the work of all before it, while its chain is locked.
    "postgresql": [
        """CREATE INDEX event_by_mentions ON trail_event
            USING gin ((people::jsonb || memories::jsonb)) WITH (fastupdate = off)"""
    ],
}


def index_mentions(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    for statement in STATEMENTS[editor.connection.vendor]:
        editor.execute(statement)


class Migration(migrations.Migration):
    dependencies = [
        ("trail", "0004_outcome_index"),
        ("insights", "0007_mend_retractions"),  # It reads the old table.
    ]

    operations = [migrations.RunPython(index_mentions), migrations.DeleteModel("Mention")]
