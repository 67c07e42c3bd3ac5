"""Tenants that are suspended and deleted after a backup. `python -m tests.site.backup.tenant_story STEP`."""

import sys

import django

django.setup()

from memadmin.core.access import COMMAND  # noqa: E402
from memadmin.core.cli.base import migrate  # noqa: E402
from memadmin.people import legal_holds  # noqa: E402
from memadmin.tenants import tree  # noqa: E402
from tests.factories import MemoryFactory, StaffFactory, TenantFactory  # noqa: E402
from tests.site.tenant_admin.steps import delete  # noqa: E402


def at(path):
    return TenantFactory(path=path)


def before():
    migrate()
    for path in ("acme/bot/web", "gone/bot/web"):
        MemoryFactory(tenant=at(path), memory="Keeps a zyxquokka")
        StaffFactory(role="admin", tenant=at(path))
    MemoryFactory(tenant=at("acme/bot"), app_id="stray", memory="Keeps a zyxquokka")
    MemoryFactory(tenant=at("acme/bot/paused"), memory="Likes tea")
    legal_holds.place_on_id(COMMAND, at("acme/bot/web"), "alice", reference="CASE-1")
    tree.suspend(COMMAND, at("acme/bot/resumed"))


def after():
    legal_holds.release_by_id(COMMAND, at("acme/bot/web"), "alice", reference="CASE-1")
    tree.suspend(COMMAND, at("acme/bot/paused"))
    tree.suspend(COMMAND, at("acme/bot/resumed"), suspended=False)
    delete(at("acme/bot/web"))
    for path in ("acme/bot/web", "gone/bot/late"):  # Two newcomers, which the ledger must make for their holds.
        legal_holds.place_on_id(COMMAND, at(path), "bob", reference="CASE-2")
        legal_holds.release_by_id(COMMAND, at(path), "bob", reference="CASE-2")
    delete(at("gone"))
    delete(at("acme/bot/stray"))


{"before": before, "after": after}[sys.argv[1]]()
