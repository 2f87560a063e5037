"""Applies the rules for cells to a table that may be larger than memory.

DuckDB reads the cells that are plainly spelled, such as ISO dates. Only the distinct spellings
that are left come into Python, to go through the rules that every table shares.
"""

from collections import Counter
from collections.abc import Mapping

import duckdb
import polars as pl

from riskset.core import cells
from riskset.core.sql import sql_name, sql_text
from riskset.core.table_files import TableFile
from riskset.core.tables import parse_columns
from riskset.records.store import WORDS_FOR_NUMBERS, Kind

_ISO = "({0} LIKE '____-__-__' OR {0} LIKE '____-__-_____:__:__%' AND {0} NOT ILIKE '%m')"
_INTEGERS = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT")


class Parser:
    """Reads the wanted columns of one file: `{new name: (stored name, kind)}`."""

    def __init__(
        self,
        connection: duckdb.DuckDBPyConnection,
        file: TableFile,
        wanted: Mapping[str, tuple[str, Kind]],
        counts: Counter[str],
    ) -> None:
        self._connection, self._file, self._counts = connection, file, counts
        # Inside, the columns go by keys that need no quoting.
        self._names = {f"c{number}": name for number, name in enumerate(wanted)}
        self._stored = {key: wanted[name][0] for key, name in self._names.items()}
        self._kinds = {key: wanted[name][1] for key, name in self._names.items()}

    def frame(self) -> pl.DataFrame:
        """The columns in memory, for a table of one row a patient whose types are unknown."""

        def of(*kinds: Kind) -> list[str]:
            return [self._stored[key] for key, kind in self._kinds.items() if kind in kinds]

        kinds = {"text": of("code", "text"), "ids": of("id"), "dates": of("time")}
        frame = parse_columns(self._file, self._stored.values(), **kinds)
        return pl.DataFrame({name: frame[self._stored[key]] for key, name in self._names.items()})

    def query(self, table: str) -> str:
        """SQL for the columns. If any needs parsing, they are first loaded into `table`."""
        source = self._file.sql(self._connection, list(dict.fromkeys(self._stored.values())))
        query = f"SELECT {', '.join(map(self._selected, self._stored))} FROM {source}"
        types = dict(zip(self._stored, map(str, self._connection.sql(query).types), strict=True))
        unready = {
            key: stored
            for key, stored in types.items()
            if not _ready(stored, self._kinds[key])
            or (stored == "VARCHAR" and not self._file.typed)
        }
        names = ", ".join(f"{key} AS {sql_name(name)}" for key, name in self._names.items())
        if not unready:
            return f"SELECT {names} FROM ({query})"

        self._load(table, query, unready)
        odd = {key: self._leftovers(table, key) for key in self._unread(table)}
        for key, spellings in odd.items():
            self._correct(table, key, spellings, odd)
        empty = " AND ".join(f"{key} IS NULL" for key in self._kinds)
        self._connection.execute(f"DELETE FROM {table} WHERE {empty}")
        return f"SELECT {names} FROM {table}"

    def _selected(self, key: str) -> str:
        """The user's words for a missing value apply to stored numbers and dates as well."""
        stored, declared = sql_name(self._stored[key]), self._file.options.missing
        if declared and self._kinds[key] != "code":
            stored = _blanked(stored, cells.missing_words(declared))
        return f"{stored} AS {key}"

    def _load(self, table: str, query: str, unready: Mapping[str, str]) -> None:
        """Beside each column goes `odd_<key>`, with the text that DuckDB left unread."""
        words = cells.missing_words(self._file.options.missing)
        trimmed, blanked, read, kept = [], [], [], []
        for key, kind in self._kinds.items():
            steps = key, key, key
            if key in unready:
                missing = [""] if kind == "code" else words
                steps = _trimmed(key), _blanked(key, missing), _plain(key, kind, unready[key])
            trimmed.append(f"{steps[0]} AS {key}")
            blanked.append(f"{steps[1]} AS {key}")
            read.append(f"{steps[2]} AS read_{key}")
            kept.append(f"read_{key} AS {key}")
            kept.append(f"CASE WHEN read_{key} IS NULL THEN {key}::VARCHAR END AS odd_{key}")
        # A query for each step, so that no step's expression is worked out twice.
        for step in trimmed, blanked, ["*", *read]:
            query = f"SELECT {', '.join(step)} FROM ({query})"
        self._connection.execute(f"CREATE TABLE {table} AS SELECT {', '.join(kept)} FROM ({query})")

    def _unread(self, table: str) -> list[str]:
        """The columns that have cells left to read."""
        counts = ", ".join(f"count(odd_{key})" for key in self._kinds)
        (found,) = self._connection.sql(f"SELECT {counts} FROM {table}").fetchall()
        return [key for key, count in zip(self._kinds, found, strict=True) if count]

    def _leftovers(self, table: str, key: str) -> pl.DataFrame:
        return self._connection.sql(
            f"SELECT odd_{key} AS cell, count(*) AS n FROM {table} WHERE odd_{key} IS NOT NULL "
            "GROUP BY ALL ORDER BY min(rowid)"
        ).pl()

    def _correct(
        self, table: str, key: str, spellings: pl.DataFrame, odd: Mapping[str, pl.DataFrame]
    ) -> None:
        try:
            values = self._parse(table, key, spellings["cell"], odd)
        except cells.BadCells as bad:
            count = int(spellings.filter(pl.col("cell").is_in(bad.values))["n"].sum())
            raise self._file.refusal(self._stored[key], bad, count) from None
        if words := int(spellings["n"].filter(values.is_null()).sum()):
            self._counts[WORDS_FOR_NUMBERS] += words
        self._connection.register("spellings", spellings.with_columns(parsed=values).to_arrow())
        self._connection.execute(
            f"UPDATE {table} SET {key} = spellings.parsed FROM spellings "
            f"WHERE odd_{key} = spellings.cell AND spellings.parsed IS NOT NULL"
        )
        self._connection.unregister("spellings")

    def _parse(
        self, table: str, key: str, written: pl.Series, odd: Mapping[str, pl.DataFrame]
    ) -> pl.Series:
        options, kind = self._file.options, self._kinds[key]
        if kind == "time":
            dates = cells.stacked([odd[k]["cell"] for k in odd if self._kinds[k] == "time"])
            order = options.date_order or cells.date_order(written) or cells.date_order(dates)
            return cells.parse_times(cells.parse_identifiers(written), order)
        if kind == "number":
            return cells.parse_numbers(written, options.decimal or self._mark(table, key, written))
        text = cells.parse_identifiers(written, code=kind == "code")
        if kind != "integer":
            return text
        integers = text.cast(pl.Int64, strict=False)
        cells.refuse(written, integers.is_null(), "The format requires a whole number here.")
        return integers

    def _mark(self, table: str, key: str, written: pl.Series) -> str | None:
        """The decimal mark, judged also by a fraction that DuckDB has read."""
        fraction = self._connection.sql(f"FROM {table} WHERE {key} != floor({key}) LIMIT 1")
        evidence = cells.stacked([written, pl.Series(["0.5"] * len(fraction), dtype=pl.String)])
        commas = self._file.semicolons or written.str.contains(r"^[+-]?[\d.]*,\d+$").any()
        return cells.decimal_mark(evidence) if commas else "."


def _ready(stored: str, kind: Kind) -> bool:
    """Whether a column of this DuckDB type can be used without looking at its cells."""
    integer = stored.removeprefix("U") in _INTEGERS or stored.endswith(",0)")
    if kind == "time":
        return stored.startswith(("DATE", "TIMESTAMP"))
    if kind == "number":
        return integer or stored.startswith(("FLOAT", "DOUBLE", "DECIMAL"))
    return integer or (kind != "integer" and stored.startswith(("VARCHAR", "ENUM", "UUID")))


def _trimmed(key: str) -> str:
    """Trimming is slow, and few cells need it."""
    text = f"{key}::VARCHAR"
    padded = (f"{end}({text}, '{gap}')" for end in ("prefix", "suffix") for gap in " \u00a0")
    return f"CASE WHEN {' OR '.join(padded)} THEN trim({text}) ELSE {text} END"


def _blanked(key: str, missing: list[str]) -> str:
    short = f"strlen({key}::VARCHAR) <= {max(len(word.encode()) for word in missing)}"
    listed = f"lower({key}::VARCHAR) IN ({', '.join(map(sql_text, missing))})"
    return f"CASE WHEN {short} AND {listed} THEN NULL ELSE {key} END"


def _plain(key: str, kind: Kind, stored: str) -> str:
    """SQL that reads a cell if it is plainly spelled, and else gives null."""
    if kind == "time":
        return f"CASE WHEN {_ISO.format(key)} THEN try_cast(left({key}, 19) AS TIMESTAMP) END"
    if kind == "number":
        doubtful = f"{key} LIKE '%.___' AND regexp_matches({key}, '{cells.EITHER_MARK}')"
        number = f"try_cast({key} AS DOUBLE)"
        return f"CASE WHEN isfinite({number}) AND NOT ({doubtful}) THEN {number} END"
    if kind == "integer":
        whole = rf"regexp_full_match({key}, '-?\d+|\d{{1,{cells.EXACT_DIGITS}}}\.0')"
        return f"CASE WHEN {whole} THEN try_cast({key} AS BIGINT) END"
    if kind == "text":
        return key
    if stored in ("FLOAT", "DOUBLE"):  # Here 250.0 is the number 250, never an ICD code.
        return rf"nullif(regexp_extract({key}, '^(\d{{1,3}})\.0$', 1), '')"
    return f"CASE WHEN {key} NOT LIKE '%.0' AND NOT contains({key}, '+') THEN {key} END"
