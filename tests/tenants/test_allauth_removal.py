"""The upgrade of a database that was made while django-allauth was installed."""

import pytest
from django.contrib.auth.models import Permission
from django.contrib.contenttypes.models import ContentType
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder

from memadmin.core.cli.base import is_from_newer_release
from tests.pages import url

MIGRATION = ("tenants", "0011_drop_allauth")
TABLES = {
    "account_emailaddress": "email text, user_id bigint REFERENCES tenants_staff (id)",
    "account_emailconfirmation": "email_address_id integer REFERENCES account_emailaddress (id)",
}

# SQLite's schema editor cannot run inside a test's transaction.
pytestmark = pytest.mark.django_db(transaction=True)


def upgrade():
    loader = MigrationLoader(None)
    with connection.schema_editor() as editor:
        loader.get_migration(*MIGRATION).apply(loader.project_state(MIGRATION, at_end=False), editor)


def test_whoever_was_signed_in_stays_signed_in(support):
    session = support.session
    session["_auth_user_backend"] = "allauth.account.auth_backends.AuthenticationBackend"
    session.save()
    assert support.get(url("security")).status_code == 302

    upgrade()

    assert support.get(url("security")).status_code == 200


def test_its_tables_and_records_go_and_the_staff_stay(support):
    with connection.cursor() as cursor:
        for table, columns in TABLES.items():
            cursor.execute(f"CREATE TABLE {table} (id integer PRIMARY KEY, {columns} DEFERRABLE INITIALLY DEFERRED)")
        cursor.execute("INSERT INTO account_emailaddress VALUES (1, %s, %s)", [support.staff.email, support.staff.pk])
        cursor.execute("INSERT INTO account_emailconfirmation VALUES (1, 1)")
    content_type = ContentType.objects.create(app_label="account", model="emailaddress")
    Permission.objects.create(content_type=content_type, codename="add_emailaddress")
    recorder = MigrationRecorder(connection)
    recorder.record_applied("account", "0001_initial")
    assert not is_from_newer_release(set(recorder.applied_migrations()))

    upgrade()

    assert TABLES.keys().isdisjoint(connection.introspection.table_names())
    assert ("account", "0001_initial") not in recorder.applied_migrations()
    assert not ContentType.objects.filter(app_label="account").exists()
    assert not Permission.objects.filter(codename="add_emailaddress").exists()
    assert support.get(url("security")).status_code == 200
