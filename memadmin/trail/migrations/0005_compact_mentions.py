"""Lets each database index the people and memories that events name, in place of a table with a wide row for each."""

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

STATEMENTS = {
    "sqlite": [
        """CREATE TABLE trail_mention_index (
            ending TEXT NOT NULL, event_id INTEGER NOT NULL, PRIMARY KEY (ending, event_id)) WITHOUT ROWID""",
        # From the old table, so that an event that was hidden from it is still found to be.
        "INSERT OR IGNORE INTO trail_mention_index SELECT substr(ref, -8), event_id FROM trail_mention ORDER BY 1, 2",
        """CREATE TRIGGER trail_event_added AFTER INSERT ON trail_event BEGIN
            INSERT OR IGNORE INTO trail_mention_index
            SELECT substr(value, -8), new.id FROM json_each(new.people)
            UNION SELECT substr(value, -8), new.id FROM json_each(new.memories); END""",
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
