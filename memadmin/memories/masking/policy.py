"""Decides what is masked from whom. Whatever shows a memory's text must ask it, as `Stores.show` does."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from functools import cached_property

from django.db.models import Q
from django.utils import timezone

from memadmin.backends.filters import Field, Filter, Not, all_of, any_of, equals, equals_or_absent, iter_conditions
from memadmin.backends.memory import Memory
from memadmin.core.access import Permission
from memadmin.core.errors import Forbidden
from memadmin.memories.masking.models import Unmasking
from memadmin.people.directory import get_subject_digest
from memadmin.people.models import Person
from memadmin.tenants.permissions import AccessibleTenants

MASK = "Masked"
_CONTENT_FIELDS = (Field.TEXT, Field.METADATA, Field.CATEGORIES, Field.TAGS, Field.SPECIAL_CATEGORIES)


def mask_memory(memory: Memory) -> Memory:
    """Return the memory with only whose it is, where it is stored, and when it was written."""
    return replace(memory, text=MASK, content=None, metadata={}, categories=(), tags=(), source=None, embedding=None)


def get_unmask_target(item: Memory | Person) -> str:
    return item.digest if isinstance(item, Person) else get_subject_digest(item) or item.handle


class MaskingPolicy:
    """What is masked from one actor. Where nothing is masked, it costs no query."""

    def __init__(self, tenants: AccessibleTenants) -> None:
        self._accessible = tenants
        access = tenants.access
        # Whoever may export the memories can read them anyway.
        reads_everything = access.actor.is_outsider or access.allows(Permission.EXPORT, ())
        self.masked_tenants = {
            home
            for home in ([] if reads_everything else tenants.tenants)
            if home.parent and home.policy("masking") == "on" and not access.allows(Permission.EXPORT, home.parts)
        }

    @cached_property
    def unmasked_until(self) -> dict[str, datetime]:
        live = Unmasking.objects.filter(actor=self._accessible.access.actor.ref, lapses_at__gt=timezone.now())
        return dict(live.values_list("target", "lapses_at"))

    def applies_to(self, item: Memory | Person) -> bool:
        """Return whether the item is in a masked tenant, even if the actor has unmasked it for now."""
        return bool(self.masked_tenants) and self._accessible.home(item.project_id, item.app_id) in self.masked_tenants

    def hides(self, item: Memory | Person) -> bool:
        """Return whether the text of this memory, or all text about this person, must be kept from the actor now."""
        return self.applies_to(item) and get_unmask_target(item) not in self.unmasked_until

    def require_unmasked(self, memory: Memory, *, field: str | None = None) -> None:
        if self.hides(memory):
            raise Forbidden("This is masked. Open its person with a reason first.", code="masked", field=field)

    def skips_masked(self, where: Filter, *, by_words: bool = False) -> bool:
        """Return whether a search must leave masked memories out, since finding one would tell what it says."""
        filters_content = (condition.field in _CONTENT_FIELDS for condition, _ in iter_conditions(where))
        return bool(self.masked_tenants) and (by_words or any(filters_content))

    def narrow_to_readable(self, where: Filter, *, by_words: bool = False) -> Filter:
        return all_of(where, self._build_readable_filter()) if self.skips_masked(where, by_words=by_words) else where

    def build_readable_q(self) -> Q:
        """Match the rows that may be searched, in a table with `project_id`, `app_id`, `person` and `handle`."""
        if not self.masked_tenants:
            return Q()
        rows = Q(person__in=list(self.unmasked_until)) | Q(handle__in=list(self.unmasked_until))
        for project_id, is_readable, exceptions in self._find_readable_projects():
            rows |= Q(project_id=project_id) & (~Q(app_id__in=exceptions) if is_readable else Q(app_id__in=exceptions))
        return rows

    def _build_readable_filter(self) -> Filter:
        alternatives: list[Filter] = []
        for project_id, is_readable, exceptions in self._find_readable_projects():
            in_project = equals(Field.PROJECT_ID, project_id)
            in_apps = Not(equals(Field.APP_ID, *exceptions)) if is_readable else equals(Field.APP_ID, *exceptions)
            alternatives.append(all_of(in_project, in_apps) if exceptions else in_project)
        for person in Person.objects.filter(digest__in=list(self.unmasked_until)):
            tenant = equals(Field.PROJECT_ID, person.project_id), equals_or_absent(Field.APP_ID, person.app_id)
            alternatives.append(all_of(*tenant, equals(Field.SUBJECT, person.user_id)))
        return any_of(*alternatives)

    def _find_readable_projects(self) -> Iterator[tuple[int, bool, list[str]]]:
        """Yield each project that is not wholly masked: its id, whether it is readable, and the apps that differ."""
        tenants = self._accessible.tenants
        for project in self._accessible.projects.values():
            is_readable = project in tenants and project not in self.masked_tenants
            apps = [app for app in tenants if app.parent == project]
            exceptions = [app.slug for app in apps if (app in self.masked_tenants) == is_readable]
            if is_readable or exceptions:
                yield project.pk, is_readable, exceptions
