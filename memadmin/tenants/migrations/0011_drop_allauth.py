"""Removes what django-allauth left in the database, and keeps the sessions that it opened."""

from django.apps.registry import Apps
from django.contrib.sessions.backends.db import SessionStore
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.utils import timezone

BACKEND_KEY = "_auth_user_backend"


def keep_sessions(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    """Django ignores a session that names an authentication backend which is not installed."""
    store = SessionStore()
    for session in apps.get_model("sessions", "Session").objects.filter(expire_date__gt=timezone.now()):
        data = store.decode(session.session_data)
        if BACKEND_KEY in data:
            data[BACKEND_KEY] = "django.contrib.auth.backends.ModelBackend"
            session.session_data = store.encode(data)
            session.save()


def delete_content_types(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    """Their permissions go with them."""
    apps.get_model("contenttypes", "ContentType").objects.filter(app_label="account").delete()


class Migration(migrations.Migration):
    dependencies = [
        ("auth", "0012_alter_user_first_name_max_length"),
        ("contenttypes", "0002_remove_content_type_name"),
        ("sessions", "0001_initial"),
        ("tenants", "0010_who_set_protections"),
    ]

    operations = [
        migrations.RunSQL(
            [
                "DROP TABLE IF EXISTS account_emailconfirmation",
                "DROP TABLE IF EXISTS account_emailaddress",
                "DELETE FROM django_migrations WHERE app = 'account'",
            ],
            migrations.RunSQL.noop,
        ),
        migrations.RunPython(delete_content_types, migrations.RunPython.noop),
        migrations.RunPython(keep_sessions, migrations.RunPython.noop),
    ]
