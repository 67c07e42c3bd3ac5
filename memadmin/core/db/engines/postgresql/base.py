"""On PostgreSQL, each transaction begins by taking one advisory lock, which ends with it.

Text and JSON are also kept as SQLite keeps them, so that both databases give the same answers.
"""

import json
from collections.abc import Callable
from typing import Any

from django.db import DatabaseError
from django.db.backends.postgresql import base, operations

from memadmin.core.db.engines import WAIT_SECONDS
from memadmin.core.db.engines.postgresql import requirements, schema

_TAKE_LOCK = f"SET LOCAL lock_timeout = '{WAIT_SECONDS}s'; SELECT pg_advisory_xact_lock(hashtext('memadmin'))"


class DatabaseOperations(operations.DatabaseOperations):
    compiler_module = "memadmin.core.db.engines.postgresql.compiler"

    def adapt_json_value(self, value: Any, encoder: type[json.JSONEncoder] | None) -> str:
        return json.dumps(value, cls=encoder)


class DatabaseWrapper(base.DatabaseWrapper):
    # `jsonb` would sort an object's keys and rewrite its numbers, so that a memory came back changed.
    data_types = base.DatabaseWrapper.data_types | {"JSONField": "text"}
    ops_class = DatabaseOperations
    SchemaEditorClass = schema.DatabaseSchemaEditor

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.execute_wrappers.append(_replace_nuls)

    def prepare_database(self) -> None:
        with self.cursor() as cursor:
            requirements.require_supported_server(cursor)

    def set_autocommit(self, autocommit: bool, force_begin_transaction_with_broken_autocommit: bool = False) -> None:
        super().set_autocommit(autocommit, force_begin_transaction_with_broken_autocommit)
        if not autocommit:
            try:
                with self.wrap_database_errors:
                    self.connection.execute(_TAKE_LOCK)
            except DatabaseError:
                self.close()  # Or it would stay in a failed transaction.
                raise


def _replace_nuls(execute: Callable[..., Any], sql: str, params: Any, *args: Any) -> Any:
    """Make a search for a NUL find nothing, since no stored text has one. PostgreSQL would refuse the query."""
    if isinstance(params, list | tuple) and sql.startswith("SELECT"):
        params = [arg.replace("\0", "\uffff") if isinstance(arg, str) and "\0" in arg else arg for arg in params]
    return execute(sql, params, *args)
