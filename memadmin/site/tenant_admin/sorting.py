"""Sorts tenants in the database by the figures that `summaries` shows, so that only one page of them is loaded."""

from collections.abc import Callable
from typing import Any

from django.db.models import (
    Case,
    Expression,
    F,
    FloatField,
    Func,
    OuterRef,
    Q,
    QuerySet,
    Subquery,
    TextField,
    Value,
    When,
)
from django.db.models.functions import Cast, Coalesce, Concat, Greatest, Length, Lower, NullIf, Substr
from django.utils import timezone

from memadmin.agents.models import Key, Usage
from memadmin.agents.usage import monthly_usage
from memadmin.site.tenant_admin.models import TenantCount
from memadmin.site.tenant_admin.summaries import match_expiring
from memadmin.tenants.models import Tenant, match_levels
from memadmin.tenants.search import TREE_ORDER

TEXT_COLUMNS = ("name", "backend")


class JsonNumber(Func):
    """The number under some keys of a JSON column. Unlike in Django's lookups, a key may be an expression."""

    output_field = FloatField()

    def as_sqlite(self, compiler: Any, connection: Any, **context: Any) -> Any:
        column, *keys = self.get_source_expressions()
        path = Concat(Value("$"), *(part for key in keys for part in (Value('."'), key, Value('"'))))
        return compiler.compile(Func(column, path, function="json_extract", output_field=FloatField()))

    def as_postgresql(self, compiler: Any, connection: Any, **context: Any) -> Any:
        column, *keys = self.get_source_expressions()
        document = Func(column, template="%(expressions)s::jsonb")
        text = Func(document, *keys, function="jsonb_extract_path_text", output_field=TextField())
        return compiler.compile(Cast(text, FloatField()))


class Timestamp(Func):
    """A time in seconds since 1970."""

    template = "extract(epoch FROM %(expressions)s)"
    output_field = FloatField()

    def as_sqlite(self, compiler: Any, connection: Any, **context: Any) -> Any:
        return self.as_sql(
            compiler, connection, template="(julianday(%(expressions)s) - julianday('1970-01-01')) * 86400"
        )


def sort_tenants(tenants: QuerySet[Tenant], order: str) -> QuerySet[Tenant]:
    """Sort by one of `ORDERS`, which a leading "-" reverses. Any other order gives the tree.

    Text goes up, and figures go down. A tenant that has no value comes last either way.
    """
    column = order.removeprefix("-")
    if column not in ORDERS:
        return tenants.order_by(TREE_ORDER)
    value = ORDERS[column]()
    ascends = (column in TEXT_COLUMNS) != order.startswith("-")
    return tenants.order_by(value.asc(nulls_last=True) if ascends else value.desc(nulls_last=True), TREE_ORDER)


def _build_backend() -> Expression:
    kind = Coalesce("connection__kind", "parent__connection__kind", Value(""))
    return Case(When(parent__isnull=False, then=kind))


def _build_count(name: str, function: str = "SUM") -> Expression:
    """Return a field of each tenant's `AppCounts`. An org's is the SQL function of its projects'."""
    projects = TenantCount.objects.filter(project__parent=OuterRef("pk"), project__deleted_at=None)
    return Case(
        When(match_levels("org"), then=_aggregate(projects, function, JsonNumber("total", Value(name)))),
        When(match_levels("project"), then=JsonNumber("tenantcount__total", Value(name))),
        When(parent__tenantcount__counted_at__isnull=False, then=_build_app_count(name)),
    )


def _build_app_count(name: str) -> Expression:
    slug = Substr("path", Length("parent__path") + 2)
    return Coalesce(JsonNumber("parent__tenantcount__apps", slug, Value(name)), 0.0)


def _build_last_active() -> Expression:
    used = _aggregate(Key.objects.filter(_match_subtree("agent__tenant")), "MAX", Timestamp("last_used_at"))
    return NullIf(_pick_greatest(_build_count("written", "MAX"), used), 0.0)


def _build_errors() -> Expression:
    return Coalesce(_aggregate(_select_usage().filter(_match_subtree("tenant")), "SUM", F("errors")), 0.0)


def _build_expiring() -> Subquery:
    return _aggregate(Key.objects.filter(_match_subtree("agent__tenant"), match_expiring()), "COUNT", F("pk"))


def _build_quota_use() -> Expression:
    """Return the share that a project or an app has used of its fullest quota. What its apps use does not count."""
    apps = Tenant.objects.filter(parent=OuterRef("pk"), deleted_at=None)
    memories = _build_count("memories") - Coalesce(_aggregate(apps, "SUM", _build_app_count("memories")), 0.0)
    calls = Coalesce(_aggregate(_select_usage().filter(tenant=OuterRef("pk")), "SUM", F("calls")), 0.0)
    shares = memories / _build_policy("memory_quota"), calls / _build_policy("call_quota")
    return Case(When(parent__isnull=False, then=_pick_greatest(*shares)))


def _build_policy(name: str) -> Expression:
    return Cast(Coalesce(name, f"parent__{name}", f"parent__parent__{name}"), FloatField())


def _select_usage() -> QuerySet[Usage]:
    return Usage.objects.filter(month=monthly_usage.get_month(timezone.now()))


def _match_subtree(field: str) -> Q:
    """Return the condition for rows whose tenant is the outer query's, or lies below it."""
    path = OuterRef(OuterRef("path"))
    below = Q(path__gt=Concat(path, Value("/")), path__lt=Concat(path, Value("0")))  # "0" follows "/".
    return Q((f"{field}__in", Tenant.objects.filter(Q(path=path) | below, deleted_at=None)))


def _aggregate(rows: QuerySet[Any], function: str, value: Any) -> Subquery:
    return Subquery(rows.order_by().values(result=Func(value, function=function, output_field=FloatField())))


def _pick_greatest(*values: Any) -> Expression:
    """Return the greatest of those that are not null, which SQLite's own function does not. None may be negative."""
    return NullIf(Greatest(*(Coalesce(value, -1.0) for value in values)), -1.0)


ORDERS: dict[str, Callable[[], Expression | Subquery]] = {
    "name": lambda: Lower("name"),
    "backend": _build_backend,
    "memories": lambda: _build_count("memories"),
    "people": lambda: _build_count("people"),
    "active": _build_last_active,
    "errors": _build_errors,
    "expiring": _build_expiring,
    "quota": _build_quota_use,
}
