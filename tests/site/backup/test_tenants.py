import sys

import pytest
from django.conf import settings

from tests.site.backup.test_restore import files, installation

pytestmark = pytest.mark.slow

TENANTS = "SELECT id, path, suspended_at IS NULL, deleted_at IS NULL FROM tenants_tenant ORDER BY id"
RECEIPTS = "SELECT id FROM privacy_receipt ORDER BY id"


@pytest.mark.sqlite
def test_a_restore_suspends_and_deletes_tenants_again(tmp_path):
    live, story = installation(tmp_path / "data"), (sys.executable, "-m", "tests.site.backup.tenant_story")
    teller = installation(
        live.data_dir, command=story, cwd=settings.ROOT_DIR, DJANGO_SETTINGS_MODULE="memadmin.settings"
    )
    teller.run("before")
    live.run("backup", tmp_path / "backup")
    teller.run("after")
    tenants, receipts = live.query(TENANTS), live.query(RECEIPTS)

    live.run("restore", tmp_path / "backup", "--yes")

    assert (live.query(TENANTS), live.query(RECEIPTS), len(receipts)) == (tenants, receipts, 3)
    assert live.query("SELECT text FROM local_row") == [("Likes tea",)]
    assert live.query("SELECT count(*) FROM tenants_membership") == [(0,)]
    assert b"zyxquokka" not in b"".join(files(live.data_dir).values())
    assert "is whole" in live.run("audit", "verify")
