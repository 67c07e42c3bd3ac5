import pytest

from memadmin.agents.deletion import delete_agent
from memadmin.agents.keys.api_keys import issue_key
from memadmin.agents.keys.lookup import find_key
from memadmin.core.access import COMMAND
from memadmin.privacy.retention import rules
from memadmin.tenants.models import Tenant
from tests.factories import TenantFactory
from tests.pages import url


@pytest.fixture
def globex(app):
    TenantFactory(path=app.path, name="Globex", support_url="https://help.globex.test", product_name="Hank Assist")
    return TenantFactory(path=app.path, name_key="globexName", email_key="email")


def start(client, like, **more):
    page = client.post(
        url("new_partner"), {"parent": "acme/bot", "name": "Shop", "like": like.path, **more}, follow=True
    )
    return page, Tenant.objects.get(name="Shop")


def test_a_new_partner_gets_the_others_settings_and_none_of_its_words(sign_in, globex):
    profile = {
        "agent_id": "hank",
        "namespace_mode": "shared",
        "shared_namespace": "cypress-creek",
        "capture_patterns": ["globex.*", "webhook.*"],
        "capture_rules": {"webhook.ping": {"skip": True}, "webhook.sale": {"source": "Scorpio", "class": "episodic"}},
    }
    for name, namespace in (("scorpio", "cypress-creek"), ("homer", "cypress-creek"), ("marge", "springfield")):
        issue_key(COMMAND, globex, agent=name, settings=profile | {"shared_namespace": namespace})
    delete_agent(COMMAND, find_key(issue_key(COMMAND, globex, agent="old")).agent_id, typed="old")
    for category in ("health", "globex-orders"):
        rules.add_rule(COMMAND, globex, {"age_days": 30, "category": category})

    page, shop = start(sign_in(), globex)

    agents = list(shop.agents.order_by("pk"))
    assert [(agent.name, agent.agent_id, agent.shared_namespace) for agent in agents] == [
        *(("assistant", "", "team-1"), ("assistant-2", "", "team-1"), ("assistant-3", "", "team-2"))
    ]
    assert agents[0].capture_patterns == ["webhook.*"]
    assert agents[0].capture_rules == {"webhook.ping": {"skip": True}, "webhook.sale": {"class": "episodic"}}
    assert (shop.name_key, shop.email_key, shop.product_name, shop.support_url) == ("", "email", "", "")
    assert [rule.category for rule in rules.get_active_rules().filter(tenant=shop)] == ["health"]
    assert len(page.context["left_out"]) == 3


def test_a_copied_brand_has_no_support_link(sign_in, globex):
    _, shop = start(sign_in(), globex, with_brand="on")
    assert (shop.product_name, shop.support_url) == ("Hank Assist", "")


def test_a_partner_and_its_agent_can_be_named_in_any_script(sign_in, project):
    operator = sign_in()
    page = operator.post(url("new_partner"), {"parent": project.path, "name": "株式会社"}, follow=True)
    partner = page.context["tenant"]
    token = operator.post(url("partner_key", partner.pk), {"agent": "案内係"}).context["token"]
    added = operator.post(
        "/v3/memories/add/",
        {"messages": "Likes tea", "user_id": "aiko"},
        content_type="application/json",
        headers={"Authorization": f"Token {token}"},
    )
    assert (partner.name, find_key(token).agent.name, added.status_code) == ("株式会社", "案内係", 200)
