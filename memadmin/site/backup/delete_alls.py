"""Notes what one person's delete-all finds in the trash already, so that no restore serves that again either."""

from django.utils import timezone

from memadmin.backends.filters import Field, Filter, Op
from memadmin.backends.matching import matches
from memadmin.backends.querysets import in_scopes
from memadmin.memories import listeners, scoping, trash
from memadmin.memories.stores import Stores
from memadmin.people.models import Person, fold
from memadmin.site.backup import decisions
from memadmin.site.backup.decisions import Decisions, Kind


def note_trashed(stores: Stores, where: Filter, narrow: listeners.Narrow) -> None:
    named = (owner for owner in scoping.stated(where) if owner.field is Field.USER_ID and owner.op is Op.IN)
    if not (folded := {fold(user_id) for owner in named for user_id in owner.value}):
        return
    people = Person.objects.filter(in_scopes(stores.scopes), folded_id__in=folded)
    rows, now = trash.in_trash(stores).filter(person__in=people.values("digest")), timezone.now()
    forgotten: Decisions = {(Kind.FORGOTTEN, row.handle): now for row in rows.iterator() if matches(where, row.memory)}
    decisions.store(forgotten, known={})


listeners.SWEEPERS.append(note_trashed)
