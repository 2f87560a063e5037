"""Records in PostgreSQL. Importing this needs the extra `postgres`."""

from collections.abc import Iterable

import ibis
import psycopg

from riskset.core.errors import InputError
from riskset.records.remote import RemoteStore
from riskset.records.settings import Database
from riskset.records.store import require_schemas


class PostgresStore(RemoteStore):
    """The tables and views of a schema, in a read-only session."""

    def __init__(self, database: Database) -> None:
        self._schemas = [database.table_schema or "public", database.vocabulary_schema]
        super().__init__(f"schema {self._schemas[0]!r} of database {database.name!r}")
        try:
            # The client library takes the password from the environment: riskset never holds it.
            self._backend = ibis.postgres.connect(
                host=database.host, port=database.port, user=database.user, database=database.name
            )
        except psycopg.Error as error:
            raise InputError(
                f"Could not connect to PostgreSQL: {str(error).splitlines()[0]}. Check "
                "[records.database], and the password in the variable PGPASSWORD."
            ) from None
        connection = self._backend.con
        connection.execute("SET default_transaction_read_only = on")
        # The standard listing omits what this account may not read, as if it did not exist.
        found = connection.execute(
            "SELECT relname, nspname, has_schema_privilege(n.oid, 'USAGE') "
            "AND has_table_privilege(c.oid, 'SELECT') "
            "FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace "
            "WHERE relkind IN ('r', 'v', 'm', 'p', 'f') AND nspname = ANY(%(schemas)s) "
            "ORDER BY array_position(%(schemas)s, nspname::text)",
            {"schemas": self._schemas},
        ).fetchall()
        self._listing = {name: (schema, allowed) for name, schema, allowed in found}
        require_schemas(self._schemas, [schema for _, schema, _ in found], database.name)

    def names(self) -> Iterable[str]:
        return self._listing

    def _open(self, name: str) -> ibis.Table:
        schema, allowed = self._listing[name]
        if not allowed:
            raise InputError(
                f"This account may not read table {name!r} in {self.place}, and a study without "
                "it would be wrong. Ask for the SELECT privilege."
            )
        return self._backend.table(name, database=(self._backend.current_catalog, schema))
