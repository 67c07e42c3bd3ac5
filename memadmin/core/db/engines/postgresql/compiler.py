"""JSON is stored as text, and read as `jsonb` only where a query looks into it."""

from typing import Any

from django.db.backends.postgresql import compiler  # type: ignore[attr-defined]
from django.db.models import JSONField, Lookup, Transform
from django.db.models.expressions import Col


class _CastsJson:
    _looking = False

    def compile(self, node: Any) -> tuple[str, Any]:
        outside = self._looking
        self._looking = outside or isinstance(node, Lookup | Transform)
        try:
            sql, params = super().compile(node)  # type: ignore[misc]
        finally:
            self._looking = outside
        is_json = outside and isinstance(node, Col) and isinstance(node.target, JSONField)
        return f"{sql}::jsonb" if is_json else sql, params


class SQLCompiler(_CastsJson, compiler.SQLCompiler): ...


class SQLDeleteCompiler(_CastsJson, compiler.SQLDeleteCompiler): ...


class SQLUpdateCompiler(_CastsJson, compiler.SQLUpdateCompiler): ...


SQLAggregateCompiler, SQLInsertCompiler = compiler.SQLAggregateCompiler, compiler.SQLInsertCompiler
