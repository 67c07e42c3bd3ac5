"""Rewrites a PostgreSQL table while it is read and written, as pg_repack does, but with no extension or superuser.

A plain VACUUM leaves deleted rows' bytes in each page's free space, so only a new file is rid of them. The live rows
are copied to a table of the same name in a scratch schema, while a trigger notes which rows change. The copy catches up
with those, and then takes the table's place in one short transaction. Until that commits, the table is as it was.
"""

from dataclasses import KW_ONLY, dataclass

from django.db import connection

from memadmin.core.db import waits
from memadmin.core.db.locking import EVERYTHING, locked
from memadmin.core.db.sql import fetch_rows

_SCRATCH = "memadmin_rewrite"
_CHANGES = f"{_SCRATCH}.changed_keys"
_SWAP_GATE = "django_migrations"  # Any table that is otherwise left alone would do.
_FEW_CHANGES = 200  # So few are copied in a moment, while others wait.

# An operator may have attached things to a table that a copy would lose, such as a view, a trigger or a publication.
_CAN_REPACK_SQL = f"""
    SELECT pg_has_role(relowner, 'USAGE') AND has_database_privilege(current_database(), 'CREATE')
        AND relkind = 'r' AND relreplident = 'd' AND reltablespace = 0 AND NOT relrowsecurity
        AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = class.oid AND attacl IS NOT NULL)
        AND NOT EXISTS (SELECT FROM pg_publication_tables WHERE tablename = relname)
        AND NOT EXISTS (SELECT FROM pg_inherits WHERE class.oid IN (inhrelid, inhparent))
        AND NOT EXISTS (
            SELECT FROM pg_depend WHERE refclassid = 'pg_type'::regclass AND refobjid = reltype AND deptype = 'n')
        AND NOT EXISTS (
            SELECT FROM pg_depend WHERE refclassid = 'pg_class'::regclass AND refobjid = class.oid
            AND classid <> ALL ('{{pg_class, pg_type, pg_constraint, pg_attrdef, pg_trigger}}'::regclass[]))
        AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = class.oid AND NOT tgisinternal
            AND tgname <> '{_SCRATCH}')
    FROM pg_class AS class WHERE oid = %s::regclass"""
_TABLE_SQL = """
    SELECT quote_ident(relname), relnamespace::regnamespace::text, quote_ident(attname),
        pg_get_serial_sequence(class.oid::regclass::text, attname),
        relowner::regrole::text, array_to_string(reloptions, ', '), relfilenode
    FROM pg_class AS class
    JOIN pg_constraint ON conrelid = class.oid AND contype = 'p'
    JOIN pg_attribute ON attrelid = class.oid AND ARRAY[attnum] = conkey
    WHERE class.oid = %s::regclass"""
_COLUMNS_SQL = """
    SELECT quote_ident(attname), nullif(attstattarget, -1), array_to_string(attoptions, ', '),
        ROW(atttypid, atttypmod, attcollation, attnotnull, attidentity, pg_get_expr(adbin, adrelid))::text
    FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""
_INDEXES_SQL = """
    SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = %s::regclass AND indisvalid
    AND NOT EXISTS (SELECT FROM pg_constraint WHERE conindid = indexrelid AND contype <> 'f') ORDER BY 1"""
_CONSTRAINTS_SQL = """
    SELECT quote_ident(conname), pg_get_constraintdef(oid) FROM pg_constraint
    WHERE conrelid = %s::regclass AND contype IN ('p', 'u', 'x', 'c') ORDER BY 1"""
_FOREIGN_KEYS_SQL = """
    SELECT conrelid::regclass::text, confrelid::regclass::text, quote_ident(conname), pg_get_constraintdef(oid)
    FROM pg_constraint WHERE contype = 'f' AND %s::regclass IN (conrelid, confrelid) ORDER BY 1, 3"""
_GRANTS_SQL = """
    SELECT privilege_type, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END, is_grantable
    FROM pg_class, aclexplode(relacl) WHERE oid = %s::regclass ORDER BY 1, 2"""
_NOTE_CHANGES_SQL = """
    CREATE SCHEMA {scratch};
    CREATE TABLE {changes} AS SELECT {key} AS key FROM {table} WITH NO DATA;
    CREATE FUNCTION {scratch}.note_change() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = '' AS $$
        BEGIN INSERT INTO {changes} VALUES (OLD.{key}), (NEW.{key}); RETURN NULL; END $$;
    CREATE TRIGGER {scratch} AFTER INSERT OR UPDATE OR DELETE ON {table}
        FOR EACH ROW EXECUTE FUNCTION {scratch}.note_change()"""


class CannotRepack(Exception):
    """The role does not own the table, or a copy would lack something that the table has."""


@dataclass(frozen=True)
class _Column:
    name: str
    statistics_target: int | None
    options: str | None
    definition: str  # It shows whether the column was migrated meanwhile.


@dataclass(frozen=True)
class _ForeignKey:
    table: str
    target: str
    name: str
    definition: str


@dataclass(frozen=True)
class _Table:
    """A table's definition, with every name quoted as SQL needs it."""

    name: str
    schema: str
    key: str
    sequence: str | None
    owner: str
    options: str | None
    file_node: int  # It shows whether the table was truncated meanwhile.
    _: KW_ONLY
    columns: list[_Column]
    indexes: list[str]
    constraints: list[tuple[str, str]]
    grants: list[tuple[str, str, bool]]
    foreign_keys: list[_ForeignKey]  # From it and to it.

    @property
    def copy(self) -> str:
        return f"{_SCRATCH}.{self.name}"


def repack_table(name: str, patience: float) -> None:
    """Replace a table with a fresh copy. `patience` is how many seconds each step may wait for other connections."""
    table = _describe(name)
    try:
        note_changes = _NOTE_CHANGES_SQL.format(scratch=_SCRATCH, changes=_CHANGES, table=table.name, key=table.key)
        waits.retry_while_locked(lambda: _start_noting_changes(table, note_changes), patience)
        _build_copy(table)
        waits.retry_while_locked(lambda: _catch_up_and_swap(table, patience), patience)
    finally:
        drop_scratch(patience)
    for key in table.foreign_keys:
        _execute(f"ALTER TABLE {key.table} VALIDATE CONSTRAINT {key.name}")  # This holds up no reader or writer.


def drop_scratch(patience: float) -> None:
    """Drop the copy and the trigger, which a process that was killed may have left."""
    waits.execute_exclusively(f"DROP SCHEMA IF EXISTS {_SCRATCH} CASCADE", patience)


def hold_off_swaps() -> None:
    """Keep every table in its place for this transaction. A snapshot from before a swap would see a copy that lags.

    Call it before the first query. Unlike an advisory lock, it takes no snapshot itself.
    """
    _execute(f"LOCK TABLE {_SWAP_GATE} IN ACCESS SHARE MODE")


def _describe(name: str) -> _Table:
    [(can_repack,)] = fetch_rows(_CAN_REPACK_SQL, [name])
    if not can_repack:
        raise CannotRepack
    [facts] = fetch_rows(_TABLE_SQL, [name])
    return _Table(
        *facts,
        columns=[_Column(*row) for row in fetch_rows(_COLUMNS_SQL, [name])],
        indexes=[definition for (definition,) in fetch_rows(_INDEXES_SQL, [name])],
        constraints=fetch_rows(_CONSTRAINTS_SQL, [name]),
        grants=fetch_rows(_GRANTS_SQL, [name]),
        foreign_keys=[_ForeignKey(*row) for row in fetch_rows(_FOREIGN_KEYS_SQL, [name])],
    )


def _require_unchanged(table: _Table) -> None:
    if _describe(table.name) != table:
        raise waits.DatabaseInUse


def _start_noting_changes(table: _Table, sql: str) -> None:
    with locked():
        _interrupt_autovacuum(table.name)
        waits.shorten_lock_waits()
        _execute(sql)


def _build_copy(table: _Table) -> None:
    like = f"LIKE {table.name} INCLUDING ALL EXCLUDING INDEXES EXCLUDING CONSTRAINTS"
    _execute(f"CREATE TABLE {table.copy} ({like}) {f'WITH ({table.options})' if table.options else ''}")
    for column in table.columns:  # LIKE leaves out the planner's settings.
        if column.statistics_target is not None:
            _execute(f"ALTER TABLE {table.copy} ALTER {column.name} SET STATISTICS {column.statistics_target}")
        if column.options:
            _execute(f"ALTER TABLE {table.copy} ALTER {column.name} SET ({column.options})")
    _execute(f"INSERT INTO {table.copy} SELECT * FROM {table.name}")
    for name, definition in table.constraints:
        _execute(f"ALTER TABLE {table.copy} ADD CONSTRAINT {name} {definition}")
    for definition in table.indexes:
        _execute(definition.replace(f" ON {table.schema}.{table.name} ", f" ON {table.copy} ", 1))
    _execute(f"VACUUM (ANALYZE) {table.copy}")


def _catch_up_and_swap(table: _Table, patience: float) -> None:
    waits.wait_for_older_readers(patience)  # To an older snapshot, such as pg_dump's, the copy would look empty.
    _require_unchanged(table)
    waits.wait_until(lambda: _catch_up(table) <= _FEW_CHANGES, patience)
    related = ", ".join({table.name, *(name for key in table.foreign_keys for name in (key.table, key.target))})
    with locked():
        _interrupt_autovacuum(f"{related}, {table.copy}, {_CHANGES}")
        waits.shorten_lock_waits()
        with locked(EVERYTHING):  # Writers take these tables in any order, and would keep one of them from us.
            _execute(f"LOCK TABLE {_SWAP_GATE}, {related} IN ACCESS EXCLUSIVE MODE")
            _require_unchanged(table)
            _copy_changes(table)
            _swap(table)


def _catch_up(table: _Table) -> int:
    with locked():
        # With one snapshot, no change is dropped unseen, and two rows that traded a unique value are copied together.
        _execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        return _copy_changes(table)


def _copy_changes(table: _Table) -> int:
    """Copy again the rows that have changed, and return about how many there were."""
    has_changed = f"{table.key} = ANY (ARRAY(SELECT key FROM {_CHANGES}))"
    deleted = _execute(f"DELETE FROM {table.copy} WHERE {has_changed}")
    inserted = _execute(f"INSERT INTO {table.copy} SELECT * FROM {table.name} WHERE {has_changed}")
    _execute(f"DELETE FROM {_CHANGES}")
    return max(deleted, inserted)


def _swap(table: _Table) -> None:
    if table.sequence:
        position = f"SELECT setval(pg_get_serial_sequence(%s, %s), last_value, is_called) FROM {table.sequence}"
        fetch_rows(position, [table.copy, table.key.strip('"')])
    _execute(f"DROP TABLE {table.name} CASCADE")  # Only foreign keys depend on it.
    _execute(f"ALTER TABLE {table.copy} SET SCHEMA {table.schema}")
    _execute(f"ALTER TABLE {table.name} OWNER TO {table.owner}")
    for privilege, role, may_pass_on in table.grants:
        _execute(f"GRANT {privilege} ON {table.name} TO {role} {'WITH GRANT OPTION' if may_pass_on else ''}")
    for key in table.foreign_keys:
        definition = key.definition.removesuffix(" NOT VALID")
        _execute(f"ALTER TABLE {key.table} ADD CONSTRAINT {key.name} {definition} NOT VALID")


def _interrupt_autovacuum(tables: str) -> None:
    """Take a lock that no reader or writer queues behind. Autovacuum gives way only to one who waits for a second."""
    _execute(f"LOCK TABLE {tables} IN SHARE UPDATE EXCLUSIVE MODE")


def _execute(sql: str) -> int:
    with connection.cursor() as cursor:
        cursor.execute(sql)
        return cursor.rowcount
