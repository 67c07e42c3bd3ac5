"""Notes what one person's delete-all finds in the trash already, so that no restore serves that again either."""

from django.utils import timezone

from memadmin.backends.filter_evaluation import matches
from memadmin.backends.filters import Field, Filter, Op
from memadmin.backends.querysets import in_scopes
from memadmin.memories import hooks
from memadmin.memories.read import scopes
from memadmin.memories.stores import Stores
from memadmin.memories.write import trash
from memadmin.people.models import Person, fold_text
from memadmin.site.backup.ledger import decisions
from memadmin.site.backup.ledger.decisions import DecisionKind


def note_trashed(stores: Stores, where: Filter, narrow: hooks.MemorySelector) -> None:
    owners = scopes.list_owner_conditions(where)
    named = (owner for owner in owners if owner.field is Field.USER_ID and owner.op is Op.IN)
    folded_ids = {fold_text(user_id) for owner in named for user_id in owner.value}
    if not folded_ids:
        return
    people = Person.objects.filter(in_scopes(stores.scopes), folded_id__in=folded_ids)
    rows = trash.list_trashed(stores).filter(person__in=people.values("digest"))
    now = timezone.now()
    handles = [row.handle for row in rows.iterator() if matches(where, row.memory)]
    decisions.store({(DecisionKind.FORGOTTEN, handle): now for handle in handles}, known={})


hooks.DELETE_ALL_HOOKS.append(note_trashed)
