from django.apps import apps
from django.conf import settings

from memadmin.people import data_registry


def test_every_table_and_file_store_says_how_erasure_treats_it():
    """A new one needs a line in its package's `personal` module."""
    declared = [
        *data_registry.list_exempt_stores(),
        *(store for holding in data_registry.list_data_sources() for store in holding.stores),
    ]

    assert set(declared) == {*apps.get_models(include_auto_created=True), *settings.STORAGES}
    assert len(declared) == len(set(declared))
