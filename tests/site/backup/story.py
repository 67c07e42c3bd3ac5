"""What happens before and after the tests' backup. `python -m tests.site.backup.story STEP` does one step."""

import json
import sys
from pathlib import Path

import django

django.setup()

from django.core.files.base import ContentFile  # noqa: E402

from memadmin.agents import keys  # noqa: E402
from memadmin.core.access import COMMAND  # noqa: E402
from memadmin.core.commands import migrate  # noqa: E402
from memadmin.memories import finding, redaction  # noqa: E402
from memadmin.memories.stores import Stores  # noqa: E402
from memadmin.memories.transfer import uploads  # noqa: E402
from memadmin.people import aliases, directory, holds  # noqa: E402
from memadmin.people.models import Person  # noqa: E402
from memadmin.privacy.erasure import starting  # noqa: E402
from memadmin.tenants import staff  # noqa: E402
from memadmin.tenants.reach import get_tenant  # noqa: E402
from tests.factories import MemoryFactory, StaffFactory, TenantFactory  # noqa: E402


def person(user_id):
    return Person.objects.get(user_id=user_id)


def erase(tenant, someone, **options):
    return starting.finish(starting.erase(COMMAND, tenant, [someone], **options)).document


def before():
    migrate()
    app, operator = TenantFactory(path="acme/bot/web"), StaffFactory()
    StaffFactory(email="leaver@example.com", role="support", tenant=app)
    for user_id, text in [("erased-1", "Keeps a zyxquokka"), ("bob", "Sister of Zyxname"), ("carol", "Likes tea")]:
        MemoryFactory(tenant=app, user_id=user_id, memory=text)
    aliases.link(COMMAND, person("erased-1").digest, "carol")  # By mistake.
    holds.place_on_id(COMMAND, app, "erased-1", reference="CASE-1")
    keys.issue_key(COMMAND, app, agent="bot", settings={"user_id": "erased-2"})
    uploads.receive(COMMAND, operator, app, ContentFile("memory,user_id\nzyxquokka,erased-3"))
    uploads.receive(COMMAND, operator, TenantFactory(path="rival/bot"), ContentFile("memory,user_id\nWaits,dan"))


def after():
    app, late = get_tenant(COMMAND, "acme/bot/web"), TenantFactory(path="late/bot")
    TenantFactory(path="later")
    MemoryFactory(tenant=app, user_id="bob", memory="Stored since")
    holds.release_id(COMMAND, app, "erased-1", reference="CASE-1")
    aliases.unlink(COMMAND, person("erased-1").digest, person("carol").digest)
    [[sister, _]] = finding.walk(Stores(COMMAND), finding.about([person("bob")]))
    redaction.redact(COMMAND, sister.handle, ["zyxname"])
    receipts = [
        erase(app, person("erased-1"), stop=True),
        *(erase(app, directory.draft(app.project.pk, "web", user_id)) for user_id in ("erased-2", "erased-3")),
        erase(late, directory.draft(late.pk, None, "erased-4")),
    ]
    holds.place_on_id(COMMAND, app, "bob", reference="CASE-2")
    keys.revoke_key(COMMAND, keys.list_keys(COMMAND)[0].prefix)
    staff.remove_roles(COMMAND, staff.get_staff(COMMAND, "leaver@example.com"), tenant=None)
    Path(sys.argv[2]).write_text(json.dumps(receipts))


{"before": before, "after": after}[sys.argv[1]]()
