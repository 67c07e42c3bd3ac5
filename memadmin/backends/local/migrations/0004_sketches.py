"""Sketches, and each database's own indexes on them."""

import django.db.models.deletion
from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

OWNERS = ", ".join(f"'{n}' || substr(encode(owners, 'hex'), {8 * n + 1}, 8)" for n in range(6))
INDEXES = {
    "sqlite": [
        """CREATE VIRTUAL TABLE local_tokens USING fts5(
            tokens, content=local_sketch, content_rowid=id, tokenize=ascii, detail=none, columnsize=0)""",
        """CREATE TRIGGER local_sketch_added AFTER INSERT ON local_sketch BEGIN
            INSERT INTO local_tokens(rowid, tokens) VALUES (new.id, new.tokens); END""",
        """CREATE TRIGGER local_sketch_removed AFTER DELETE ON local_sketch BEGIN
            INSERT INTO local_tokens(local_tokens, rowid, tokens) VALUES ('delete', old.id, old.tokens); END""",
    ],
    "postgresql": [
        "CREATE EXTENSION IF NOT EXISTS vector",
        f"""CREATE INDEX sketch_by_tokens ON local_sketch
            USING gin (array_to_tsvector(string_to_array(tokens, ' ') || ARRAY[{OWNERS}]))""",
        """CREATE INDEX sketch_by_signs ON local_sketch
            USING hnsw ((('x' || encode(signs, 'hex'))::bit(384)) bit_hamming_ops)""",
    ],
}


def index(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    for statement in INDEXES[editor.connection.vendor]:
        editor.execute(statement)


def drop_index(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    editor.execute("DROP TABLE IF EXISTS local_tokens")


class Migration(migrations.Migration):
    dependencies = [("local", "0003_record_indexes")]

    operations = [
        migrations.CreateModel(
            name="Sketch",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("project_id", models.PositiveBigIntegerField(db_index=True)),
                ("owners", models.BinaryField()),
                ("signs", models.BinaryField(null=True)),
                ("tokens", models.TextField()),
                (
                    "row",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="sketch", to="local.row"
                    ),
                ),
            ],
        ),
        migrations.RunPython(index, drop_index),
    ]
