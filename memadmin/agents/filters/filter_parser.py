"""Parses Mem0's filter grammar into the tree that backends compile. What cannot be applied is refused by name."""

from collections.abc import Collection, Iterator
from typing import Any

from memadmin.agents.filters import conditions
from memadmin.agents.filters.conditions import quote_name
from memadmin.backends import filters
from memadmin.backends.filters import Field, Filter, Not, Op, all_of, any_of, equals, present
from memadmin.core import limits
from memadmin.core.errors import Forbidden, Invalid
from memadmin.core.validation import WILDCARD, clean_label
from memadmin.memories.read.scopes import OWNER_FIELDS
from memadmin.tenants.models import Tenant

_GROUPS = ("AND", "OR", "NOT")
_FROM_THE_KEY = ("org_id", "project_id")

TENANT_IDS = ("org_id", "project_id", "app_id")


def parse_filters(tenant: Tenant, *sources: dict[str, Any]) -> Filter:
    """Return one filter that requires all that the sources ask for."""
    parser = _FilterParser(tenant)
    return all_of(*(part for source in sources for part in parser.parse(source, depth=0, negated=False)))


def mentions_any_key(source: dict[str, Any], keys: Collection[str]) -> bool:
    """Say whether a valid filter, as its sender wrote it, has one of these keys anywhere."""
    groups = (source[key] for key in _GROUPS if key in source)
    nested = (item for group in groups for item in (group if isinstance(group, list) else [group]))
    return any(key in source for key in keys) or any(mentions_any_key(item, keys) for item in nested)


class _FilterParser:
    def __init__(self, tenant: Tenant) -> None:
        self.tenant = tenant
        self.conditions = self.values = 0

    def parse(self, source: dict[str, Any], *, depth: int, negated: bool) -> Iterator[Filter]:
        """Yield a filter for each key of an object. The org and the project yield none, so they cannot widen an OR."""
        for key, value in source.items():
            if key in _GROUPS:
                yield from self._parse_group(key, value, depth=depth + 1, negated=negated or key == "NOT")
            elif key in _FROM_THE_KEY:
                self._check_tenant_key(key, value, negated=negated)
            elif key in conditions.FILTER_KEYS:
                yield from map(self._check_filter, conditions.parse_condition(key, value))
            else:
                known = ", ".join([*_GROUPS, *conditions.FILTER_KEYS])
                raise Invalid(f"Filters have no key {quote_name(key)}. The keys are {known}.", code="bad_filter")

    def _parse_group(self, key: str, value: object, *, depth: int, negated: bool) -> Iterator[Filter]:
        if depth > limits.FILTER_DEPTH:
            raise Invalid(f"The filter is nested past the limit of {limits.FILTER_DEPTH} levels.", code="too_large")
        sources = [value] if key == "NOT" and isinstance(value, dict) else value
        if not (isinstance(sources, list) and sources and all(isinstance(item, dict) and item for item in sources)):
            raise Invalid(f"`{key}` takes a list of filters, and neither it nor they may be empty.", code="bad_filter")
        parsed = (list(self.parse(source, depth=depth, negated=negated)) for source in sources)
        items = [all_of(*parts) for parts in parsed if parts]
        if key == "AND":
            yield from items
        elif key == "NOT":
            yield Not(any_of(*items))
        elif items:
            yield any_of(*(items if negated or len(items) == 1 else map(self._narrow_alternative, items)))

    def _narrow_alternative(self, item: Filter) -> Filter:
        """Narrow an app's own id in an OR to what nobody else owns. It is true of all that the app's key sees."""
        if item != equals(Field.APP_ID, self.tenant.app_id):
            return item
        return all_of(item, *(Not(present(owner)) for owner in OWNER_FIELDS if owner is not Field.APP_ID))

    def _check_tenant_key(self, key: str, value: object, *, negated: bool) -> None:
        if negated:
            raise Invalid(f"`{key}` comes from the key, so it cannot stand under NOT.", code="bad_filter")
        for tenant_id in conditions.parse_equal_values(key, value):
            self._count(1)
            check_tenant_id(self.tenant, key, tenant_id)

    def _check_filter(self, part: Filter) -> Filter:
        for condition, _ in filters.iter_conditions(part):
            self._count(len(condition.value) if condition.op is Op.IN else 1)
            if condition.field is Field.APP_ID and condition.op is Op.IN:
                for app_id in condition.value:
                    check_tenant_id(self.tenant, "app_id", app_id)
        return part

    def _count(self, values: int) -> None:
        self.conditions += 1
        self.values += values
        if self.conditions > limits.FILTER_CONDITIONS:
            raise Invalid(f"The filter is over the limit of {limits.FILTER_CONDITIONS} conditions.", code="too_large")
        if self.values > limits.FILTER_VALUES:
            raise Invalid(f"The filter is over the limit of {limits.FILTER_VALUES:,} values.", code="too_large")


def check_tenant_id(tenant: Tenant, name: str, value: object) -> None:
    """Check a tenant id that a request repeats. The tenant itself always comes from the key."""
    tenant_id = clean_label(value, name)
    if name == "app_id":
        own = tenant
        allowed = tenant.app_id is None or tenant_id in (tenant.app_id, WILDCARD)
    else:
        own = tenant.org if name == "org_id" else tenant.project
        allowed = tenant_id in (own.slug, own.mem0_id)
    if not allowed:
        message = f"`{name}` names another {own.level} than this key's, which is “{own.slug}”."
        if name != "app_id":
            message += f" If it is the {own.level}'s id at Mem0, set that as its `mem0_id`."
        raise Forbidden(message, code=f"other_{own.level}", field=name)
