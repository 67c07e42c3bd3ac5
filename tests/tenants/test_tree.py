import pytest
from django.core.management import CommandError

from memadmin.core.access import COMMAND
from memadmin.core.errors import Forbidden, NotFound
from memadmin.tenants import tree
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import get_tenant, list_accessible_tenants
from tests.factories import TenantFactory
from tests.memories.helpers import as_role
from tests.trail.database import dump


def test_adding_creates_what_is_missing_and_again_changes_nothing(run):
    assert run("tenant", "add", "acme/bot/web", "--set", "name=Web shop") == "acme/bot/web\n"
    before = dump()
    run("tenant", "add", " /acme/bot/web/ ")
    assert dump() == before
    assert run("tenant", "list") == "acme\tacme\nacme/bot\tbot\nacme/bot/web\tWeb shop\n"


@pytest.mark.parametrize("path", ["", "a//b", "a/b/c/d", "a b", "../a", "*", "é", "a" * 65])
def test_a_malformed_path_is_refused(run, path):
    with pytest.raises(CommandError, match="org/project/app"):
        run("tenant", "add", path)


@pytest.mark.parametrize(
    "setting", ["accent=red", "undo_days=0", "undo_days=x", "path=x", "name=", "name", "mem0_id=1"]
)
def test_a_bad_setting_is_named_and_no_tenant_is_created(run, setting):
    with pytest.raises(CommandError, match=setting.partition("=")[0]):
        run("tenant", "add", "acme/bot/web", "--set", setting)
    assert not Tenant.objects.exists()


def test_a_path_that_differs_only_in_letter_case_is_refused(run, app):
    with pytest.raises(CommandError, match="letter case"):
        run("tenant", "add", "acme/Bot/new")


def test_a_policy_is_inherited_until_it_is_overridden(run, app):
    assert app.undo_window.days == 7
    for path, value, days in (("acme", 30, 30), (app.path, 2, 2), (app.path, "", 30)):
        run("tenant", "add", path, "--set", f"undo_days={value}")
        assert get_tenant(COMMAND, app.path).undo_window.days == days


def test_an_admin_builds_only_below_their_tenant(project):
    access = as_role("admin", project)
    assert tree.add_tenant(access, "acme/bot/new").parent == project
    for path in ("acme/other", "rival"):
        with pytest.raises(Forbidden):
            tree.add_tenant(access, path)
    with pytest.raises(Forbidden):
        tree.configure(access, project.org, {"name": "Mine"})


def test_a_role_reaches_down_but_not_up_or_to_a_longer_name(app, project):
    TenantFactory(path="acme/bot-2/web")
    access = as_role("viewer", project)
    assert list_accessible_tenants(access) == [project, app]
    for path in ("acme", "acme/bot-2", "acme/bot/missing"):
        with pytest.raises(NotFound):
            get_tenant(access, path)
