"""Keeps a key or a portal's visit that is confined to one person away from everyone else's memories."""

from collections.abc import Iterable
from functools import cached_property

from django.db.models import QuerySet

from memadmin.backends.filter_evaluation import matches
from memadmin.backends.filters import (
    Field,
    Filter,
    Not,
    Op,
    all_of,
    any_of,
    equals,
    equals_or_absent,
    iter_conditions,
    present,
)
from memadmin.backends.memory import Memory
from memadmin.core.access import Access, Permission
from memadmin.core.errors import Forbidden
from memadmin.core.unicode import list_spellings
from memadmin.memories.hiding import HiddenData, M
from memadmin.people import directory
from memadmin.people.models import Person, fold_text, person_digest
from memadmin.tenants.permissions import AccessibleTenants

_PEOPLE = (Field.USER_ID, Field.SUBJECT)


class ConfinedData(HiddenData):
    """Also hides all that is neither the key's person's nor its agent's own, so that no read can forget to."""

    def __init__(self, tenants: AccessibleTenants) -> None:
        super().__init__(tenants)
        assert tenants.access.confinement
        self._confinement = tenants.access.confinement
        [self._project_id] = tenants.projects

    def __bool__(self) -> bool:
        return True

    def includes(self, memory: Memory) -> bool:
        return not matches(self._readable, memory) or super().includes(memory)

    def narrow_filter(self, where: Filter) -> Filter:
        return all_of(super().narrow_filter(where), self._readable)

    def narrow_rows(self, rows: QuerySet[M]) -> QuerySet[M]:
        return super().narrow_rows(rows).filter(person__in=list(map(self._get_digest, self._ids)))

    def narrow_to_changeable(self, where: Filter) -> Filter:
        return all_of(where, self._own)

    def require_changeable(self, memories: Iterable[Memory]) -> None:
        if not all(matches(self._own, memory) for memory in memories):
            raise _make_error()

    def require_askable(self, where: Filter) -> None:
        for condition, is_negated in iter_conditions(where):
            if condition.field not in (*_PEOPLE, Field.APP_ID) or (condition.op is Op.PRESENT and is_negated):
                continue
            allowed = self._ids if condition.field in _PEOPLE else [self._confinement.app_id]
            if condition.op is not Op.IN or is_negated or not set(condition.value) <= set(allowed):
                raise _make_error(condition.field)

    @cached_property
    def _ids(self) -> list[str]:
        """Return each spelling of each id that the person has now."""
        user_id = self._confinement.user_id
        family = directory.select_families(Person.objects.filter(digest=self._get_digest(user_id)))
        return list(list_spellings(user_id, *family.values_list("user_id", flat=True)))

    @cached_property
    def _own(self) -> Filter:
        return all_of(equals_or_absent(Field.APP_ID, self._confinement.app_id), equals(Field.SUBJECT, *self._ids))

    @cached_property
    def _readable(self) -> Filter:
        if self._confinement.agent_id is None:
            return self._own
        agents_own = all_of(
            equals_or_absent(Field.APP_ID, self._confinement.app_id),
            equals(Field.AGENT_ID, *list_spellings(self._confinement.agent_id)),
            *(Not(present(field)) for field in (*_PEOPLE, Field.RUN_ID)),  # A run is somebody's conversation.
        )
        return any_of(self._own, agents_own)

    def _get_digest(self, user_id: str) -> str:
        return person_digest(self._project_id, self._confinement.app_id, user_id)


def require_own_ids(access: Access, *, user_id: str | None = None, app_id: str | None = None) -> None:
    """Refuse a confined key that names another person. The same id in another app is another person too."""
    named = [equals(field, value) for field, value in ((Field.USER_ID, user_id), (Field.APP_ID, app_id)) if value]
    if access.confinement and named:
        ConfinedData(AccessibleTenants(access, Permission.READ)).require_askable(all_of(*named))


def require_no_new_address(tenants: AccessibleTenants, memory: Memory, *, before: Memory | None = None) -> None:
    """Refuse a confined key's metadata that gives its person an address. Another's requests would then reach them."""
    if not tenants.access.confinement:
        return
    email_key = tenants.home(memory.project_id, memory.app_id).policy("email_key")
    address = memory.metadata.get(email_key)
    if not isinstance(address, str) or not address.strip() or (before and before.metadata.get(email_key) == address):
        return
    family = directory.select_families(Person.objects.filter(digest=directory.get_subject_digest(memory)))
    if not family.filter(folded_email=fold_text(address.strip())).exists():
        require_unconfined(tenants.access, f"set an email address with the metadata key `{email_key}`")


def require_unconfined(access: Access, act: str) -> None:
    if access.confinement:
        raise Forbidden(f"This key is confined to one person, so it cannot {act}.", code="confined")


def _make_error(field: str | None = None) -> Forbidden:
    message = "This key is confined to one person. It can name nobody else, and change only that person's memories."
    return Forbidden(message, code="confined", field=field)
