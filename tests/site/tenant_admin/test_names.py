import re

import pytest

from memadmin.core.access import COMMAND
from memadmin.tenants.brands import appearance
from memadmin.tenants.models import Tenant
from tests.pages import url
from tests.site.tenant_admin.steps import delete


@pytest.mark.parametrize(
    ("route", "parent"), [("new_tenant", "/"), ("new_tenant", "acme"), ("new_partner", "acme/bot")]
)
def test_a_name_needs_no_latin_letter(sign_in, project, route, parent):
    operator = sign_in()

    for name in ("株式会社", "有限会社"):
        assert name in operator.post(url(route), {"name": name, "parent": parent}, follow=True).text
        assert re.fullmatch(r"id-\w{8}", Tenant.objects.get(name=name).slug)
    assert "already has the id" in operator.post(url(route), {"name": "株式会社", "parent": parent}).text


def test_a_deleted_partners_receipt_keeps_its_brand(transactional_db, sign_in, app):
    brand = {"product_name": "Globex Assist", "accent": "#0f766e", "host": "globex.example.com", "logo": b"png"}
    appearance.save_brand(COMMAND, app, brand)
    operator = sign_in()

    page = operator.get(url("receipt", delete(app).pk)).text

    assert ("Globex Assist" in page, app.logo in page) == (True, True)
    assert appearance.get_png(app.logo) == b"png"
    assert not Tenant.objects.filter(host="globex.example.com").exists()
