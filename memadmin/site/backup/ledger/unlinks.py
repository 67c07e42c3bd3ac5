"""Keeps apart the ids that were unlinked. Joined again, one person's memories would be served to the other."""

from collections import defaultdict
from contextlib import suppress

from memadmin.core.access import Permission
from memadmin.core.db.chunks import chunks
from memadmin.core.db.locking import EVERYTHING, locked
from memadmin.core.errors import Conflict
from memadmin.people import aliases
from memadmin.people.models import Person
from memadmin.site.backup.ledger.events import select_unseen_events
from memadmin.site.backup.ledger.replay import Replay
from memadmin.tenants.permissions import AccessibleTenants
from memadmin.trail.actions import Action


def keep_unlinks(replay: Replay) -> None:
    """Unlink each alias that the ledger has under another person, unless it was linked after the ledger was made."""
    main_digests: dict[str, str] = replay.ledger.get("unlinked", {})
    later_links = select_unseen_events(replay.ledger).filter(action=Action.PERSON_LINKED)
    linked_later = {digest for people in later_links.values_list("people", flat=True) for digest in people}
    # Aliases leave in the groups that they ended in, since one may have been unlinked from another afterwards.
    leaving: dict[tuple[Person, str], list[Person]] = defaultdict(list)
    for digests in chunks(digest for digest in main_digests if digest not in linked_later):
        linked = Person.objects.filter(digest__in=digests, alias_of__isnull=False).select_related("alias_of")
        for alias in linked:
            if main_digests[alias.digest] != main_digests.get(alias.main.digest):
                leaving[alias.main, main_digests[alias.digest]].append(alias)
    for (person, _), former_aliases in leaving.items():
        # A hold or an erasure that is under way covers all the ids, and none may slip out of it.
        with suppress(Conflict), locked(EVERYTHING):
            tenant = AccessibleTenants(replay.access, Permission.WRITE).home(person.project_id, person.app_id)
            aliases.unlink_exactly(replay.access, tenant, person, former_aliases)
            replay.record(tenant.chain, "unlink", [alias.digest for alias in former_aliases])
