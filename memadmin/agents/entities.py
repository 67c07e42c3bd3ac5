"""Mem0's entities: the users, agents, apps and runs that own memories. They are derived, and never stored.

A client's `reset()` needs `allow_wipe`, and the delete of one user does not. A reset, or a delete whose id is blank,
lists the entities and then deletes each in turn until one fails. Where there is any entity but a user, one is listed
first, so the reset is refused at once. Otherwise it is refused at the second user.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.utils import timezone

from memadmin.agents.models import Key
from memadmin.agents.usage.daily_reads import SeenPerson, identify_person
from memadmin.backends.contract import Group
from memadmin.backends.filters import Field, all_of, equals
from memadmin.core.access import Access
from memadmin.core.errors import Forbidden, Invalid
from memadmin.core.secrets import keyed_hash
from memadmin.core.unicode import compose
from memadmin.memories import agent_memories
from memadmin.memories.write.trash import DeleteCounts

# In the order that they are listed in.
ENTITY_TYPES = {"agent": Field.AGENT_ID, "app": Field.APP_ID, "user": Field.USER_ID, "run": Field.RUN_ID}

AFTER_LISTING = timedelta(minutes=10)  # From the listing's start. At Mem0, a large project's takes minutes.
IN_A_ROW = timedelta(seconds=30)


@dataclass(frozen=True, repr=False)
class Entity:
    id: str
    type: str
    name: str
    count: int
    first: datetime
    last: datetime
    people: list[SeenPerson]  # For a user: who has this id, in each app.


def list_entities(access: Access, *, app_id: str | None = None) -> list[Entity]:
    """Return the entities by type, and then by name. If a user would come first, a run does, to stop a reset."""
    entities = [entity for entity_type in ENTITY_TYPES for entity in _list_of_type(access, entity_type, app_id)]
    if entities and entities[0].type == "user" and entities[-1].type == "run":
        entities.insert(0, entities.pop())
    return entities


def compute_entity_id(project_id: int, entity_type: str, name: str) -> str:
    # The JavaScript client takes the id as a number, so it has to fit in 53 bits.
    return str(int(keyed_hash("entity", project_id, entity_type, name)[:13], 16))


def find_entity_name(access: Access, entity_type: str, entity_id: str) -> str | None:
    return next((entity.name for entity in _list_of_type(access, entity_type, None) if entity.id == entity_id), None)


def delete_entity(access: Access, entity_type: str, name: str, *, app_id: str | None = None) -> DeleteCounts:
    """Move an entity's memories to the trash. Any entity but a user may span many people, so it counts as a wipe."""
    in_app = [equals(Field.APP_ID, app_id)] if app_id else []
    where = all_of(equals(_get_field(entity_type), name), *in_app)
    return agent_memories.delete_entity(access, where, wide=entity_type != "user")


def _list_of_type(access: Access, entity_type: str, app_id: str | None) -> list[Entity]:
    by_name: dict[str, list[Group]] = {}
    for group in agent_memories.list_entities(access, _get_field(entity_type)):
        if app_id in (None, group.app_id):
            name = group.value if entity_type == "app" else compose(group.value)
            by_name.setdefault(name, []).append(group)
    return [_build_entity(entity_type, by_name[name]) for name in sorted(by_name)]


def _build_entity(entity_type: str, groups: list[Group]) -> Entity:
    name = min(groups, key=lambda group: group.first).value  # As it was first spelled.
    people = [identify_person(group.project_id, group.app_id, name) for group in groups if entity_type == "user"]
    return Entity(
        id=compute_entity_id(groups[0].project_id, entity_type, name),
        type=entity_type,
        name=name,
        count=sum(group.count for group in groups),
        first=min(group.first for group in groups),
        last=max(group.last for group in groups),
        people=people,
    )


def _get_field(entity_type: str) -> Field:
    if entity_type not in ENTITY_TYPES:
        raise Invalid(f"An entity's type must be one of {', '.join(ENTITY_TYPES)}.", field="entity_type")
    return ENTITY_TYPES[entity_type]


def record_listing(key: Key, at: datetime, *, first_entity: str) -> None:
    if not (key.agent.read_only or key.agent.allow_wipe):
        Key.objects.filter(pk=key.pk).update(listed_entities_at=at, first_entity=first_entity)


def record_entity_delete(key: Key, at: datetime, *, entity: str) -> None:
    """Record the delete if its entity is the one that a reset would begin with."""
    listed = Key.objects.filter(pk=key.pk, first_entity=entity, listed_entities_at__gte=at - AFTER_LISTING)
    listed.update(deleted_first_at=timezone.now())


def require_no_reset(key: Key, at: datetime, *, entity: str) -> None:
    """Refuse to delete another entity straight after the first one of the key's latest listing."""
    if key.agent.allow_wipe or not (key.listed_entities_at and key.deleted_first_at) or entity == key.first_entity:
        return
    if key.deleted_first_at > max(key.listed_entities_at, at - IN_A_ROW):
        raise Forbidden(
            "This key listed the entities and is deleting one after another, as a client's reset() does. The user that "
            "it has just deleted is in the trash, from where staff can restore their memories. To delete users whom "
            "you have chosen, send a delete-all with each one's `user_id`.",
            code="needs_wipe",
        )
