"""Runs a data migration's function again, on the models as that migration knows them."""

from importlib import import_module
from types import SimpleNamespace

from django.apps import apps
from django.db import connection
from django.db.migrations.loader import MigrationLoader


def run_data_migration(app_label, name, function):
    module = import_module(f"{apps.get_app_config(app_label).name}.migrations.{name}")
    state = MigrationLoader(None).project_state((app_label, name))
    getattr(module, function)(state.apps, SimpleNamespace(connection=connection))
