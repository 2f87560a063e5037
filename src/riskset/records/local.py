"""Tables on this machine, in a folder of files or a DuckDB file, queried by DuckDB.

Typed tables are scanned where they lie. Text is parsed once, into a table that spills to disk.
"""

import shutil
import tempfile
import weakref
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import count
from pathlib import Path

import duckdb
import ibis
import polars as pl

from riskset.core.errors import InputError, listing
from riskset.core.sql import connect, sql_name, sql_text
from riskset.core.table_files import Delimited, Parquet, TableFile, open_table, reading, suffix_of
from riskset.core.table_options import TableOptions
from riskset.records.folders import table_parts, tables_in
from riskset.records.parsing import Parser
from riskset.records.settings import RecordsSettings
from riskset.records.store import Kind, Store, named_table, require_schemas


class LocalStore(Store):
    """The tables of a folder: a file each, or a subfolder of parts. Or those of a DuckDB file."""

    def __init__(self, settings: RecordsSettings, path: Path) -> None:
        super().__init__(str(path))
        self.path, self._settings = path, settings
        with reading(settings.temp_folder or path):
            self._scratch = Path(tempfile.mkdtemp(prefix="riskset-", dir=settings.temp_folder))
        limit = {"memory_limit": settings.memory_limit} if settings.memory_limit else {}
        self.duckdb = connect(temp_directory=str(self._scratch / "spill"), **limit)
        self.backend = ibis.duckdb.from_connection(self.duckdb)
        weakref.finalize(self.duckdb, shutil.rmtree, self._scratch, ignore_errors=True)
        self._serial = count()
        self._opened: dict[str, list[TableFile]] = {}

    def names(self) -> Iterable[str]:
        return self._attached if self.path.is_file() else self._listing

    def columns(self, name: str) -> Sequence[str]:
        return self._files(name)[0].columns

    def settle(self, table: ibis.Table, *, keep: bool = False) -> ibis.Table:
        # One view spares every later query the building and compiling of all its parts.
        return self.define("TABLE" if keep else "VIEW", self.backend.compile(table), table.schema())

    def define(self, kind: str, query: str, schema: ibis.Schema | None = None) -> ibis.Table:
        """A query's result as a new "TABLE" or "VIEW"."""
        name = self._new_name()
        with reading(self.path):
            self.duckdb.execute(f"CREATE {kind} {name} AS {query}")
        return named_table(self.backend, name, schema)

    def hold(self, frame: pl.DataFrame) -> ibis.Table:
        """A frame as a table on this connection."""
        self.duckdb.register("held", frame.to_arrow())
        table = self.define("TABLE", "FROM held")
        self.duckdb.unregister("held")
        return table

    def _new_name(self) -> str:
        return f"records_{next(self._serial)}"

    def _load(self, name: str, wanted: Mapping[str, tuple[str, Kind]]) -> ibis.Table:
        parts = []
        for file in self._files(name):
            if absent := [stored for stored, _ in wanted.values() if stored not in file.columns]:
                raise InputError(f"{file.path} lacks {listing(absent)}, unlike the other parts.")
            parser = Parser(self.duckdb, file, wanted, self.counts)
            with reading(file.path):
                if any(kind == "static" for _, kind in wanted.values()):
                    parts.append(self.hold(parser.frame()))
                else:
                    parts.append(self.define("VIEW", parser.query(self._new_name())))
        return ibis.union(*parts)

    def _files(self, name: str) -> list[TableFile]:
        if name not in self._opened:
            self._opened[name] = self._open(name)
        return self._opened[name]

    def _open(self, name: str) -> list[TableFile]:
        options = self._settings
        if self.path.is_file():
            return [_Attached(self.path, options, self.duckdb, self._attached[name])]
        path, parts = table_parts(self._listing[name])
        if path.is_dir() and all(part.suffix.lower() == ".parquet" for part in parts):
            return [Parquet(path, options, parts)]
        files = [open_table(part, options, self._scratch) for part in parts]
        for file in files:
            # OHDSI distributes its vocabularies with tabs, and with quotes that mean nothing.
            if isinstance(file, Delimited) and options.format == "omop":
                file.quoted = file.delimiter != "\t" or not name.startswith("concept")
        return files

    @cached_property
    def _listing(self) -> dict[str, list[Path]]:
        return tables_in(self.path, self._settings.format)

    @cached_property
    def _attached(self) -> dict[str, str]:
        """The tables of a DuckDB file, with their full names."""
        if suffix_of(self.path):
            raise InputError(f"path names the file {self.path}. Give the folder that holds it.")
        with reading(self.path):
            self.duckdb.execute(
                f"ATTACH {sql_text(self.path.absolute())} AS stored (TYPE duckdb, READ_ONLY)"
            )
        database = self._settings.database
        schemas = [database.table_schema or "main", database.vocabulary_schema]
        found = self.duckdb.execute(
            "SELECT table_schema, table_name FROM information_schema.tables "
            "WHERE table_catalog = 'stored' AND list_contains(?, table_schema) "
            "ORDER BY list_position(?, table_schema)",
            [schemas, schemas],
        ).fetchall()
        require_schemas(schemas, [schema for schema, _ in found], self.path)
        return {name: f"stored.{sql_name(schema)}.{sql_name(name)}" for schema, name in found}


class _Attached(TableFile):
    """A table of a DuckDB file."""

    typed = True

    def __init__(
        self, path: Path, options: TableOptions, connection: duckdb.DuckDBPyConnection, name: str
    ) -> None:
        super().__init__(path, options)
        self._connection, self._name = connection, name
        self.columns = connection.sql(f"FROM {name}").columns

    def sql(self, connection: duckdb.DuckDBPyConnection, columns: Sequence[str]) -> str:
        return self._name

    def frame(self, columns: Sequence[str]) -> pl.DataFrame:
        names = ", ".join(map(sql_name, columns))
        return self._connection.sql(f"SELECT {names} FROM {self._name}").pl()
