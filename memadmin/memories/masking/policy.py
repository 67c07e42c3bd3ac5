"""Decides what is masked from whom. `Stores.show` and the search box ask it, and so must whatever else shows text."""

from dataclasses import replace
from datetime import datetime
from functools import cached_property

from django.db.models import Q
from django.utils import timezone

from memadmin.backends.filters import And, Condition, Field, Filter, Not, Or, all_of, any_of, equals, exactly
from memadmin.backends.memory import Memory
from memadmin.core.access import Permission
from memadmin.core.errors import Forbidden
from memadmin.memories.masking.models import Opening
from memadmin.people.directory import digest_of
from memadmin.people.models import Person
from memadmin.tenants.permissions import Reach

MASK = "Masked"
_TELLING = (Field.TEXT, Field.METADATA, Field.CATEGORIES, Field.TAGS)


def masked(memory: Memory) -> Memory:
    """Only whose it is, where it is kept, and when it was written."""
    return replace(memory, text=MASK, content=None, metadata={}, categories=(), tags=(), source=None, embedding=None)


def target_of(thing: Memory | Person) -> str:
    return thing.digest if isinstance(thing, Person) else digest_of(thing) or thing.handle


class Veil:
    """Where nothing is masked, it costs no query."""

    def __init__(self, reach: Reach) -> None:
        self.reach, access = reach, reach.access
        # Whoever may export the memories can read them anyway.
        self.homes = {
            home
            for home in ([] if access.actor.is_agent else reach.tenants)
            if home.parent and home.policy("masking") == "on" and not access.allows(Permission.EXPORT, home.parts)
        }

    @cached_property
    def opened(self) -> dict[str, datetime]:
        live = Opening.objects.filter(actor=self.reach.access.actor.ref, lapses_at__gt=timezone.now())
        return dict(live.values_list("target", "lapses_at"))

    def covers(self, thing: Memory | Person) -> bool:
        """Whether it has to be opened, be it open now or not."""
        return bool(self.homes) and self.reach.home(thing.project_id, thing.app_id) in self.homes

    def hides(self, thing: Memory | Person) -> bool:
        """Whether the text of this memory, or all text about this person, must be kept from the actor now."""
        return self.covers(thing) and target_of(thing) not in self.opened

    def require_open(self, memory: Memory, *, field: str | None = None) -> None:
        if self.hides(memory):
            raise Forbidden("This is masked. Open its person with a reason first.", code="masked", field=field)

    def skips(self, where: Filter, *, by_words: bool = False) -> bool:
        """Whether a search must pass masked memories by, since finding one would tell what it says."""
        return bool(self.homes) and (by_words or _tells(where))

    def narrowed(self, where: Filter, *, by_words: bool = False) -> Filter:
        return all_of(where, self._readable()) if self.skips(where, by_words=by_words) else where

    def readable_rows(self) -> Q:
        """What may be searched, in a table with `project_id`, `app_id`, `person` and `handle`."""
        if not self.homes:
            return Q()
        rows = Q(person__in=list(self.opened)) | Q(handle__in=list(self.opened))
        for project_id, all_but, apps in self._in_the_clear():
            rows |= Q(project_id=project_id) & (~Q(app_id__in=apps) if all_but else Q(app_id__in=apps))
        return rows

    def _readable(self) -> Filter:
        places: list[Filter] = []
        for project_id, all_but, apps in self._in_the_clear():
            listed = [Not(equals(Field.APP_ID, *apps)) if all_but else equals(Field.APP_ID, *apps)] if apps else []
            places.append(all_of(equals(Field.PROJECT_ID, project_id), *listed))
        for each in Person.objects.filter(digest__in=list(self.opened)):
            place = equals(Field.PROJECT_ID, each.project_id), exactly(Field.APP_ID, each.app_id)
            places.append(all_of(*place, equals(Field.SUBJECT, each.user_id)))
        return any_of(*places)

    def _in_the_clear(self) -> list[tuple[int, bool, list[str]]]:
        """For each project that is not wholly masked: its id, whether all but some apps are clear, and those apps."""
        found = []
        for project in self.reach.projects.values():
            all_but = project in self.reach.tenants and project not in self.homes
            apps = [app.slug for app in self.reach.tenants if app.parent == project and (app in self.homes) == all_but]
            if all_but or apps:
                found.append((project.pk, all_but, apps))
        return found


def _tells(where: Filter) -> bool:
    match where:
        case Condition(field):
            return field in _TELLING
        case Not(item):
            return _tells(item)
        case And(items) | Or(items):
            return any(map(_tells, items))
