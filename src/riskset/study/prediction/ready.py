"""A ready table's outcome and identifiers."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from riskset.core.errors import InputError, listing, plural
from riskset.core.outcome import Outcome, outcome
from riskset.core.patient_rows import id_columns
from riskset.core.table_options import TableOptions
from riskset.core.tables import file_rows, find_column, yes_no


@dataclass(frozen=True)
class ReadyTable:
    """A table as read from `path`."""

    path: Path
    table: pl.DataFrame
    options: TableOptions

    def name(self, column: str) -> str:
        """The table's own spelling of a column."""
        return find_column(self.table.columns, column, self.path, self.options)

    def complete(self, column: str) -> pl.Series:
        """A column that must have a value in every row."""
        values = self.table[self.name(column)]
        self._refuse(values, values.is_null(), "is empty")
        return values

    def ids(self, column: str | None) -> list[str]:
        """The column of patient ids: the one named, or else any that is called like one."""
        return [self.name(column)] if column else id_columns(self.table.columns)

    def outcome(
        self, time: str, event: str, entry: str | None, censored: str | None, cause: str | None
    ) -> Outcome:
        """The outcome, in which the event of interest is 1 and any others compete with it."""
        if self.table.is_empty():
            raise InputError(f"{self.path} has no rows. Check that it was saved whole.")
        exits, entries = self._times(time), self._times(entry) if entry else None
        if entries is not None:
            self._refuse(entries, entries >= exits, f"is not before {exits.name!r}")
        codes = self._event_codes(self.complete(event), censored, cause)
        return outcome(exits, codes, entries, codes={code: code for code in codes.unique()})

    def _times(self, column: str) -> pl.Series:
        values = self.complete(column)
        if not values.dtype.is_numeric():
            raise InputError(
                f"Column {values.name!r} of {self.path} must be a length of time as a number, "
                f"but holds {listing(values.head(2))}."
            )
        self._refuse(values, values < 0, "is negative")
        return values

    def _event_codes(self, column: pl.Series, censored: str | None, cause: str | None) -> pl.Series:
        found = column.unique().sort()
        where = f"Column {column.name!r} of {self.path} holds {listing(found)}"
        if column.dtype.is_numeric():  # The file's 01 was read as 1.
            censored, cause = (own and re.sub(r"^0+(?=\d)", "", own) for own in (censored, cause))
        if censored is None and not column.dtype.is_numeric():
            try:
                answers = yes_no(column)
            except InputError:
                raise InputError(f"{where}. Say which means censored, with --censored.") from None
            if cause is not None and cause.lower() in _words(column.filter(answers)):
                cause = None
            column = answers.cast(pl.Int8)
        elif censored is None and 0 not in found.to_list() and found.to_list() != [1]:
            raise InputError(f"{where} and no 0. Say which means censored, with --censored.")
        words = _words(column)
        values = words.unique().sort().to_list()
        for option, value in ("--censored", censored), ("--cause", cause):
            if value is not None and value.lower() not in values:
                raise InputError(f"{where}, but {option} is {value!r}.")
        causes = [value for value in values if value != (censored or "0").lower()]
        if cause is None and len(causes) > 1:
            raise InputError(f"{where}. Say which is the event of interest, with --cause.")
        if cause is not None:
            if cause.lower() not in causes:
                raise InputError(f"{where}, and {cause!r} means censored. Give another --cause.")
            causes.sort(key=lambda value: value != cause.lower())
        return words.replace_strict(causes, np.arange(len(causes)) + 1, default=0)

    def _refuse(self, column: pl.Series, faulty: pl.Series, problem: str) -> None:
        if faulty.any():
            where = file_rows(self.path, faulty, self.options)
            raise InputError(f"Column {column.name!r} {problem} in {where}. Correct those rows.")


def _words(column: pl.Series) -> pl.Series:
    return column.cast(pl.String).str.to_lowercase()


def size_in_words(y: Outcome) -> str:
    return f"{plural(len(y), 'row')} with {plural(int((y['event'] == 1).sum()), 'event')}"
