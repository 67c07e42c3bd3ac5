"""What happens around the tests' backup. `python -m tests.site.backup.story FOLDER` leaves its files there."""

import json
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import django

django.setup()

from django.conf import settings  # noqa: E402
from django.core.files.base import ContentFile  # noqa: E402
from django.core.management import call_command  # noqa: E402
from django.db import connection  # noqa: E402

from memadmin.agents.keys import api_keys  # noqa: E402
from memadmin.core.access import COMMAND  # noqa: E402
from memadmin.core.cli.base import migrate  # noqa: E402
from memadmin.memories.read import search  # noqa: E402
from memadmin.memories.stores import Stores  # noqa: E402
from memadmin.memories.transfer import uploads  # noqa: E402
from memadmin.memories.write import redaction, trash  # noqa: E402
from memadmin.people import aliases, directory, legal_holds  # noqa: E402
from memadmin.people.models import Person  # noqa: E402
from memadmin.privacy.erasure import jobs  # noqa: E402
from memadmin.site.backup import backups  # noqa: E402
from memadmin.tenants import tree  # noqa: E402
from memadmin.tenants.models import Staff  # noqa: E402
from memadmin.tenants.permissions import get_tenant  # noqa: E402
from memadmin.tenants.signin import passwords, totp  # noqa: E402
from memadmin.tenants.team import members  # noqa: E402
from tests.factories import MemoryFactory, StaffFactory, TenantFactory  # noqa: E402
from tests.privacy.requests.steps import raised  # noqa: E402
from tests.site.backup.steps import delete_all, delete_for_good  # noqa: E402
from tests.tenants.steps import code_for  # noqa: E402


def person(user_id):
    return Person.objects.get(user_id=user_id)


def erase(tenant, someone, **options):
    return jobs.run_to_receipt(jobs.erase_people(COMMAND, tenant, [someone], allow_unknown=True, **options)).document


def before():
    app, operator = TenantFactory(path="acme/bot/web"), StaffFactory()
    StaffFactory(email="leaver@example.com", role="support", tenant=app)
    for user_id, text in [("erased-1", "Keeps a zyxquokka"), ("bob", "Sister of Zyxname"), ("carol", "Likes tea")]:
        MemoryFactory(tenant=app, user_id=user_id, memory=text)
    for text in ("Pays with zyxcard", "Deleted by mistake"):
        MemoryFactory(tenant=app, user_id="dora", memory=text)
    MemoryFactory(tenant=app, user_id="finn", memory="Forget me")
    aliases.link_alias(COMMAND, person("erased-1").digest, "carol")  # By mistake.
    legal_holds.place_on_id(COMMAND, app, "erased-1", reference="CASE-1")
    api_keys.issue_key(COMMAND, app, agent="bot", settings={"user_id": "erased-2"})
    uploads.receive_file(COMMAND, operator, app, ContentFile("memory,user_id\nzyxquokka,erased-3"))
    uploads.receive_file(COMMAND, operator, TenantFactory(path="rival/bot"), ContentFile("memory,user_id\nWaits,dan"))


def after():
    app, late = get_tenant(COMMAND, "acme/bot/web"), TenantFactory(path="late/bot")
    TenantFactory(path="later")
    MemoryFactory(tenant=app, user_id="bob", memory="Stored since")
    legal_holds.release_by_id(COMMAND, app, "erased-1", reference="CASE-1")
    aliases.unlink_alias(COMMAND, person("erased-1").digest, person("carol").digest)
    [[sister, _]] = search.walk_chunks(Stores(COMMAND), search.build_people_filter([person("bob")]))
    redaction.redact_memory(COMMAND, sister.handle, ["zyxname"])
    receipts = [
        erase(app, person("erased-1"), stop=True),
        *(erase(app, directory.draft_person(app.project.pk, "web", user_id)) for user_id in ("erased-2", "erased-3")),
        erase(late, directory.draft_person(late.pk, None, "erased-4")),
    ]
    legal_holds.place_on_id(COMMAND, app, "bob", reference="CASE-2")
    api_keys.revoke_key(COMMAND, api_keys.list_keys(COMMAND)[0].prefix)
    members.remove_roles(COMMAND, members.get_staff(COMMAND, "leaver@example.com"), tenant=None)
    [[card, mistake]] = search.walk_chunks(Stores(COMMAND), search.build_people_filter([person("dora")]))
    delete_for_good(card)
    trash.delete_memory(COMMAND, mistake.handle)
    delete_all(app, "finn")
    operator, secret = Staff.objects.get(memberships__role="operator"), totp.generate_secret()
    passwords.set_password(operator, "a password chosen since")
    settings.ENCRYPTION_SECRET = "changed since"
    (settings.DATA_DIR / "secrets/encryption").write_text(settings.ENCRYPTION_SECRET)
    totp.turn_on(operator, secret, code_for(secret))
    tree.configure(COMMAND, app.org, {"masking": "on", "require_totp": True})
    raised(app, "access", "dora", note="Asked by zyxphone")
    return receipts


def tell(folder):
    """In one process, since starting one takes longer than any step."""
    migrate()
    connection.close()
    shutil.copy(database := settings.DATABASES["default"]["NAME"], folder / "empty")
    before()
    with closing(sqlite3.connect(database)) as reader:
        reader.execute("SELECT * FROM trail_chain").fetchall()  # It keeps what follows in the write-ahead log.
        TenantFactory(path="recent")
        call_command("backup", str(folder / "backup"))
    call_command("migrate", "privacy", "0002")
    backups.back_up(COMMAND, folder / "older")
    migrate()
    (folder / "receipts").write_text(json.dumps(after()))
    with (folder / "ledger").open("w") as file:
        call_command("ledger", stdout=file)


tell(Path(sys.argv[1]))
