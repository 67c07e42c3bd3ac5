import pytest

from memadmin.core.access import COMMAND
from memadmin.privacy.access.models import export_storage
from memadmin.tenants import tree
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


@pytest.fixture
def addresses(project):
    """People's email addresses are read from their memories' metadata."""
    tree.configure(COMMAND, project, {"email_key": "email"})
