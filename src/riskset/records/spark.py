"""Records on Spark. Importing this needs the extra `spark`."""

from collections.abc import Iterable
from typing import Any

import ibis
from ibis.backends.pyspark import Backend
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from riskset.core.errors import InputError, listing
from riskset.records.folders import table_parts, tables_in
from riskset.records.remote import RemoteStore
from riskset.records.settings import RecordsSettings
from riskset.records.store import named_table, require_schemas


class _ArrowBackend(Backend):
    """Ibis fetches through pandas, which rounds the long integers of a column that has nulls."""

    def to_pyarrow(self, expr: ibis.Expr, /, **how: Any) -> Any:
        table = expr.as_table()
        found = self.raw_sql(self.compile(table)).toArrow()
        return expr.__pyarrow_result__(found.cast(table.schema().to_pyarrow()))


class SparkStore(RemoteStore):
    """The Parquet tables of a folder, or the tables of a schema in Spark's catalog."""

    def __init__(self, settings: RecordsSettings, session: SparkSession | None) -> None:
        try:
            self._session = session or SparkSession.builder.appName("riskset").getOrCreate()
        except PySparkException as error:
            raise InputError(f"Could not start Spark: {error} Is Java installed?") from None
        _ArrowBackend.register_options()
        self._backend = _ArrowBackend().connect(self._session)
        # Or Spark would fill in ${...} inside a code.
        self._session.conf.set("spark.sql.variable.substitute", "false")
        database = settings.database
        self._catalog = database.name or self._backend.current_catalog
        schemas = [
            database.table_schema or self._backend.current_database,
            database.vocabulary_schema,
        ]
        super().__init__(str(settings.path or f"Spark's schema {schemas[0]!r}"))
        self._files = tables_in(settings.path, settings.format) if settings.path else {}
        self._schemas = {} if settings.path else self._catalog_tables(schemas)

    def names(self) -> Iterable[str]:
        return self._files or self._schemas

    def settle(self, table: ibis.Table, *, keep: bool = False) -> ibis.Table:
        frame = self._session.sql(self._backend.compile(table))
        return self._view(frame.cache() if keep else frame, table.schema())

    def _catalog_tables(self, schemas: list[str | None]) -> dict[str, str]:
        require_schemas(schemas, self._backend.list_databases(catalog=self._catalog), self._catalog)
        return {
            name: schema
            for schema in filter(None, schemas)
            for name in self._backend.list_tables(database=(self._catalog, schema))
        }

    def _open(self, name: str) -> ibis.Table:
        if name in self._schemas:
            return self._backend.table(name, database=(self._catalog, self._schemas[name]))
        path, parts = table_parts(self._files[name])
        if others := [part.name for part in parts if part.suffix.lower() != ".parquet"]:
            raise InputError(
                f"Spark is given Parquet only, not {listing(others)}. Convert the files, or "
                'use engine = "duckdb".'
            )
        base = (path if path.is_dir() else path.parent).absolute()
        reader = self._session.read.options(basePath=str(base), mergeSchema=len(parts) > 1)
        return self._view(reader.parquet(*(str(part.absolute()) for part in parts)))

    def _view(self, frame: DataFrame, schema: ibis.Schema | None = None) -> ibis.Table:
        name = ibis.util.gen_name("riskset")
        frame.createOrReplaceTempView(name)
        return named_table(self._backend, name, schema)
