import math

import pytest

from memadmin.agents.keys.api_keys import issue_key
from memadmin.core.access import COMMAND
from memadmin.core.errors import Conflict
from memadmin.people import legal_holds
from memadmin.people.models import Person
from memadmin.privacy.retention import rules
from memadmin.site.tenant_admin import deletion
from memadmin.tenants.models import Connection
from tests.canaries import find_canaries
from tests.factories import MemoryFactory, TenantFactory
from tests.pages import find, stored, url
from tests.privacy.conftest import stored as every_row
from tests.privacy.requests.steps import stop_remembering
from tests.site.tenant_admin.steps import call, delete, fresh, work_off

pytestmark = [
    pytest.mark.django_db(transaction=True),
    pytest.mark.sql,
]  # A clean-up cannot run inside a test's transaction.


def test_deleting_offers_an_export_and_ends_in_a_receipt_that_stays(sign_in, app, other_app, run):
    MemoryFactory(tenant=app, memory="Keeps a zyxquokka", user_id="zyxalice")
    kept, token = MemoryFactory(tenant=other_app), issue_key(COMMAND, app, agent="bot")
    rules.add_rule(COMMAND, app, {"age_days": 30})
    owner, partner, page = sign_in("admin", app.org), sign_in("admin", app), url("delete_tenant", app.pk)
    assert url("export", at=app.path) in owner.get(page).text
    assert b"zyxquokka" in owner.post(url("export", at=app.path), {"format": "jsonl"}).getvalue()
    assert "exactly" in owner.post(page, {"typed": "kiosk"}).text
    assert call(token).status_code == 200

    assert "Erasing" in owner.post(page, {"typed": "web"}, follow=True).text

    assert (call(token).status_code, partner.get(url("memories")).status_code) == (403, 403)
    with pytest.raises(Conflict, match="being deleted"):
        MemoryFactory(tenant=app.project, app_id="web")
    receipt = work_off(app)
    assert (receipt.verified, receipt.document["tenant"], stored(kept)) == (True, app.path, kept)
    assert (find_canaries(every_row()), call(token).status_code, rules.get_active_rules().count()) == ([], 401, 0)
    assert owner.get(url("tenants")).context["deleted"] == [app]
    assert url("receipt", receipt.pk) in owner.get(url("tenant", app.pk)).text
    assert owner.get(url("receipt", receipt.pk)).status_code == 200
    assert "tenant.deleted" in run("audit", "export", fresh(app).path)
    assert "tenant.closed" in run("audit", "export", "acme")
    run("audit", "verify")


@pytest.mark.parametrize("path", ["acme", "acme/bot", "acme/bot/web"])
def test_whoever_takes_the_slug_next_inherits_nothing(sign_in, app, other_app, path):
    delete(other_app)
    TenantFactory(path=app.path, host="web.example.com")
    MemoryFactory(tenant=app)
    stop_remembering(list(Person.objects.all()))
    former = sign_in("admin", app)
    receipt = delete(TenantFactory(path=path))

    again = TenantFactory(path=app.path, host="web.example.com")
    MemoryFactory(tenant=again, memory="Another Alice")
    newcomer = sign_in("admin", TenantFactory(path=path))

    assert find(newcomer) == ["Another Alice"]
    assert newcomer.get(url("receipt", receipt.pk)).status_code == 404
    assert newcomer.get(url("tenant", app.pk)).status_code == 404
    assert app.chain not in newcomer.post(url("audit_export"), {"format": "jsonl"}).getvalue().decode()
    assert former.get(url("memories")).status_code == 302
    assert sign_in().get(url("receipt", receipt.pk)).status_code == 200


@pytest.mark.parametrize("held_at", ["acme", "acme/bot/web"])
def test_a_hold_keeps_a_tenant_as_it_is(sign_in, app, held_at):
    memory = MemoryFactory(tenant=app)
    legal_holds.place_on_id(COMMAND, TenantFactory(path=held_at), "alice", reference="CASE-1")

    assert "legal hold" in sign_in().post(url("delete_tenant", app.pk), {"typed": "web"}).text
    with pytest.raises(Conflict, match="legal hold"):
        deletion.start_deletion(COMMAND, app, typed="web")
    assert (fresh(app).is_inactive, stored(memory)) == (False, memory)


def test_an_empty_org_can_be_deleted():
    assert delete(org := TenantFactory(path="empty")).verified
    assert fresh(org).deleted_at


def test_an_app_at_mem0_takes_only_its_own_memories(app, project, mem0, connect):
    connect(project, mem0)
    mem0.seed("Goes", app_id="web")
    mem0.seed("Stays", app_id="kiosk")

    assert delete(app).verified
    assert list(mem0.texts()) == ["Stays"]


def test_a_project_that_shares_its_mem0_is_not_deleted(project, other_project, platform, connect):
    connect(project, platform)
    connect(other_project, platform)

    with pytest.raises(Conflict, match="Another project reads the same"):
        deletion.start_deletion(COMMAND, project, typed="bot")


def test_a_store_that_does_not_answer_holds_a_deletion_until_staff_finish_it(sign_in, project, platform, connect):
    connect(project, platform)
    platform.fail(401, times=math.inf)
    operator = sign_in()

    assert not delete(project).verified
    assert "Not verified yet" in operator.get(url("tenant", project.pk)).text

    assert "but not verified" in operator.post(url("delete_tenant", project.pk), {"finish": ""}, follow=True).text
    assert not Connection.objects.exists()
