"""Tables that stay where they are, in PostgreSQL or on Spark. Nothing is written there."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from importlib.util import find_spec
from typing import Any

import ibis

from riskset.core.cells import EXACT_DIGITS
from riskset.core.errors import InputError, listing, plural
from riskset.records.folders import table_parts, tables_in
from riskset.records.quality import counts_of
from riskset.records.settings import Database, RecordsSettings
from riskset.records.store import WORDS_FOR_NUMBERS, Kind, Store, require_schemas

# Without backslashes, which each engine escapes in its own way.
_ISO_DATE = "^[0-9]{4}-[0-9]{2}-[0-9]{2}($|[T ][0-9]{2}:[0-9]{2}:[0-9]{2})"
_NUMBER = "^[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]{1,2})?$"
_REMEDIES = {
    "time": "is not a date. Store it as a date, or as text such as 2020-04-03",
    "integer": "is not a whole number, as the format requires",
    "id": "cannot be an exact id. Store it as an integer or as text",
    "code": "cannot be an exact code. Store it as an integer or as text",
}


class _RemoteStore(Store):
    """Columns stored in a doubtful type are checked once, and cast in every query."""

    def __init__(self, place: str) -> None:
        super().__init__(place)
        self._opened: dict[str, ibis.Table] = {}

    @abstractmethod
    def _open(self, name: str) -> ibis.Table: ...

    def _table(self, name: str) -> ibis.Table:
        if name not in self._opened:
            self._opened[name] = self._open(name)
        return self._opened[name]

    def columns(self, name: str) -> Sequence[str]:
        return self._table(name).columns

    def _load(self, name: str, wanted: Mapping[str, tuple[str, Kind]]) -> ibis.Table:
        table = self._table(name)
        checked = {key: _checked(table[stored], kind) for key, (stored, kind) in wanted.items()}
        doubts = {key: bad for key, (_, bad) in checked.items() if bad is not None}
        for key, count in (counts_of(table, doubts) if doubts else {}).items():
            stored, kind = wanted[key]
            if kind == "number":
                self.counts[WORDS_FOR_NUMBERS] += count
            elif count:
                raise InputError(
                    f"In {plural(count, 'row')} of table {name!r} in {self.place}, column "
                    f"{stored!r} {_REMEDIES[kind]}. A view can convert it."
                )
        return table.select(**{key: values for key, (values, _) in checked.items()})


def _checked(values: ibis.Column, kind: Kind) -> tuple[ibis.Column, ibis.Column | None]:
    """A column that can be cast to its kind, and the rows for which that would go wrong."""
    stored = values.type()
    if stored.is_string() and kind in ("time", "integer", "number"):
        text = values.strip().nullif("")
        pattern = {"time": _ISO_DATE, "integer": "^-?[0-9]{1,18}$", "number": _NUMBER}[kind]
        plain = text.re_search(pattern)
        return plain.ifelse(text.left(19) if kind == "time" else text, None), ~plain
    if kind == "time" and not stored.is_temporal():
        return values, values.notnull()
    if kind in _REMEDIES and (stored.is_floating() or stored.is_decimal()):
        limit = (
            2**24 if stored.is_float32() else 10 ** (18 if stored.is_decimal() else EXACT_DIGITS)
        )
        return values, (values.abs() >= limit) | (values != values.floor())
    return values, None


def _require_extra(module: str, extra: str) -> None:
    if find_spec(module) is None:
        raise InputError(f'This engine is not installed. Run: pip install "riskset[{extra}]"')


class PostgresStore(_RemoteStore):
    """The tables and views of a schema, in a read-only session."""

    def __init__(self, database: Database) -> None:
        _require_extra("psycopg", "postgres")
        import psycopg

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


class SparkStore(_RemoteStore):
    """The Parquet tables of a folder, or the tables of a schema in Spark's catalog."""

    def __init__(self, settings: RecordsSettings, session: Any) -> None:
        _require_extra("pyspark", "spark")
        from pyspark.errors import PySparkException
        from pyspark.sql import SparkSession

        database = settings.database
        super().__init__(
            str(settings.path or f"Spark's schema {database.table_schema or 'default'!r}")
        )
        try:
            self._session = session or SparkSession.builder.appName("riskset").getOrCreate()
        except PySparkException as error:
            raise InputError(f"Could not start Spark: {error} Is Java installed?") from None
        self._backend = ibis.pyspark.connect(self._session)
        self._catalog = database.name or self._backend.current_catalog
        self._files = tables_in(settings.path, settings.format) if settings.path else {}
        self._schemas: dict[str, str] = {}
        if settings.path is None:
            main = database.table_schema or self._backend.current_database
            schemas = [main, database.vocabulary_schema]
            known = self._backend.list_databases(catalog=self._catalog)
            require_schemas(schemas, known, self._catalog)
            for schema in filter(None, schemas):
                names = self._backend.list_tables(database=(self._catalog, schema))
                self._schemas |= dict.fromkeys(names, schema)

    def names(self) -> Iterable[str]:
        return self._files or self._schemas

    def _open(self, name: str) -> ibis.Table:
        if name in self._schemas:
            return self._backend.table(name, database=(self._catalog, self._schemas[name]))
        path, parts = table_parts(self._files[name])
        if others := [part.name for part in parts if part.suffix.lower() != ".parquet"]:
            raise InputError(
                f"Spark is given Parquet only, not {listing(others)}. Convert the files, or "
                'use engine = "duckdb".'
            )
        reader = self._session.read.option(
            "basePath", str(path.absolute()) if path.is_dir() else str(path.absolute().parent)
        )
        view = ibis.util.gen_name("riskset")
        reader.option("mergeSchema", len(parts) > 1).parquet(
            *(str(part.absolute()) for part in parts)
        ).createOrReplaceTempView(view)
        return self._backend.table(view)
