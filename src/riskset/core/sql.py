"""A DuckDB connection, and quoting for it."""

import glob
from collections.abc import Iterable
from pathlib import Path

import duckdb


def connect(**config: str) -> duckdb.DuckDBPyConnection:
    """An in-memory DuckDB that never fetches an extension."""
    offline = {"autoinstall_known_extensions": "false", "autoload_known_extensions": "false"}
    connection = duckdb.connect(config={**offline, **config})
    connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
    return connection


def sql_name(name: str) -> str:
    """A column or table name, quoted for DuckDB."""
    return '"' + name.replace('"', '""') + '"'


def sql_text(text: object) -> str:
    """A string, quoted for DuckDB."""
    return "'" + str(text).replace("'", "''") + "'"


def sql_paths(paths: Iterable[Path]) -> str:
    """A list of local files for DuckDB, which would otherwise expand `*` and `[`."""
    return f"[{', '.join(sql_text(glob.escape(str(path.absolute()))) for path in paths)}]"
