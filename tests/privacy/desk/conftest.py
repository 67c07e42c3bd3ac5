import pytest

from memadmin.privacy.access.models import export_storage
from tests.factories import MemoryFactory


@pytest.fixture(autouse=True)
def exports_folder(monkeypatch, tmp_path):
    monkeypatch.setitem(vars(export_storage()), "location", str(tmp_path))
    return tmp_path


@pytest.fixture
def officer(sign_in, app):
    return sign_in("privacy", app.org)


@pytest.fixture
def alice(app):
    return MemoryFactory(tenant=app, memory="Keeps a quokka")
