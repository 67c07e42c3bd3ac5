"""Tells a database that this release can upgrade from one that a newer release wrote."""

from django.db.migrations.loader import MigrationLoader

REMOVED_APPS = {"account"}  # django-allauth's. Older databases still list its migrations.


def is_from_newer_release(applied: set[tuple[str, str]]) -> bool:
    """Return whether any of a database's applied migrations, given as (app, name), is unknown here."""
    on_disk = MigrationLoader(None).disk_migrations
    replaced = {key for migration in on_disk.values() for key in migration.replaces}
    return any(app not in REMOVED_APPS for app, _ in applied - set(on_disk) - replaced)
