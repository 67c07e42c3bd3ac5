import pytest

from tests.factories import MemoryFactory


@pytest.fixture(autouse=True)
def exports_folder(settings, tmp_path):
    storage = settings.STORAGES["exports"] | {"OPTIONS": {"location": tmp_path}}
    settings.STORAGES = settings.STORAGES | {"exports": storage}
    return tmp_path


@pytest.fixture
def officer(sign_in, app):
    return sign_in("privacy", app.org)


@pytest.fixture
def alice(app):
    return MemoryFactory(tenant=app, memory="Keeps a quokka")
