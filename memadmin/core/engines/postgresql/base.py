"""On PostgreSQL, each transaction begins by taking one advisory lock, which ends with it."""

from django.db import DatabaseError
from django.db.backends.postgresql import base

from memadmin.core.engines import WAIT_SECONDS

_TURN = f"SET LOCAL lock_timeout = '{WAIT_SECONDS}s'; SELECT pg_advisory_xact_lock(hashtext('memadmin'))"


class DatabaseWrapper(base.DatabaseWrapper):
    def set_autocommit(self, autocommit: bool, force_begin_transaction_with_broken_autocommit: bool = False) -> None:
        super().set_autocommit(autocommit, force_begin_transaction_with_broken_autocommit)
        if not autocommit:
            try:
                with self.wrap_database_errors:
                    self.connection.execute(_TURN)
            except DatabaseError:
                self.close()  # Or it would stay in a failed transaction.
                raise
