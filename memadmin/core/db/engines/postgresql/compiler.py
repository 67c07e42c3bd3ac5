"""JSON is stored as text, and read as `jsonb` only where a query looks into it."""

from typing import Any

from django.db.backends.postgresql import compiler  # type: ignore[attr-defined]
from django.db.models import JSONField, Lookup, Transform
from django.db.models.expressions import Col


class _JsonCastMixin:
    _in_lookup = False

    def compile(self, node: Any) -> tuple[str, Any]:
        was_in_lookup = self._in_lookup
        self._in_lookup = was_in_lookup or isinstance(node, Lookup | Transform)
        try:
            sql, params = super().compile(node)  # type: ignore[misc]
        finally:
            self._in_lookup = was_in_lookup
        is_json = was_in_lookup and isinstance(node, Col) and isinstance(node.target, JSONField)
        return f"{sql}::jsonb" if is_json else sql, params


class SQLCompiler(_JsonCastMixin, compiler.SQLCompiler): ...


class SQLDeleteCompiler(_JsonCastMixin, compiler.SQLDeleteCompiler): ...


class SQLUpdateCompiler(_JsonCastMixin, compiler.SQLUpdateCompiler): ...


SQLAggregateCompiler = compiler.SQLAggregateCompiler
SQLInsertCompiler = compiler.SQLInsertCompiler
