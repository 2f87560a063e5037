"""Where a format's tables are kept, and how a reader asks for their columns."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import ibis

from riskset.core.errors import InputError, suggestion
from riskset.core.table_files import folded

# Patterns for any engine go without backslashes, which each escapes in its own way.
NUMBER = "^[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]{1,2})?$"
WORDS_FOR_NUMBERS = "values that are not numbers, read as records without a value"

Kind = Literal["id", "integer", "code", "text", "time", "number", "static"]

_TYPES = {"integer": "int64", "time": "timestamp(6)", "number": "float64"}


@dataclass(frozen=True)
class Column:
    """A column that a reader wants: the first of `names` that the table has.

    An "id" stays an integer if it is stored as one. A "code" is text that must not have been
    rounded, and in which `NA` is a code. A "static" column is whatever it holds.
    """

    kind: Kind
    names: tuple[str, ...]
    required: bool = True

    @property
    def optional(self) -> Self:
        """The same column, null where the table lacks it."""
        return replace(self, required=False)

    def find(self, present: Iterable[str]) -> str | None:
        """Its name among `present`, whatever the case and spaces."""
        known = {folded(name): name for name in present}
        return next((known[key] for key in map(folded, self.names) if key in known), None)


def column(kind: Kind, *names: str) -> Column:
    """A required column."""
    return Column(kind, names)


class Store(ABC):
    """Tables by name, on one Ibis connection.

    Attributes
    ----------
    counts
        What was odd in the cells that had to be parsed.
    """

    def __init__(self, place: str) -> None:
        self.place = place
        self.counts: Counter[str] = Counter()

    @abstractmethod
    def names(self) -> Iterable[str]:
        """The tables that there are."""

    @abstractmethod
    def columns(self, name: str) -> Sequence[str]:
        """The columns of a table, named as `names` gives it."""

    @abstractmethod
    def _load(self, name: str, wanted: Mapping[str, tuple[str, Kind]]) -> ibis.Table:
        """A table with each wanted column, renamed, in any type that casts safely to its kind."""

    def settle(self, table: ibis.Table, *, keep: bool = False) -> ibis.Table:
        """The same table in the form that is cheapest to build on; `keep` a small one's rows."""
        return table

    def find(self, name: str) -> str | None:
        """The store's own spelling of a table's name, if it has that table."""
        return column("text", name).find(self.names())

    def require(self, name: str) -> str:
        """The store's own spelling of the name of a table that must be there."""
        if found := self.find(name):
            return found
        known = list(self.names())
        hint = suggestion(name, known) if known else "It has no tables that can be read."
        raise InputError(f"{self.place} has no table {name!r}. {hint} Check the format too.")

    def table(self, name: str, /, **columns: Column) -> ibis.Table:
        """Those columns of a table, under the given names and in the types of their kinds."""
        name = self.require(name)
        present = self.columns(name)
        wanted = {}
        for key, each in columns.items():
            if found := each.find(present):
                wanted[key] = found, each.kind
            elif each.required:
                raise InputError(
                    f"Table {name!r} in {self.place} has no column "
                    f"{' or '.join(map(repr, each.names))}. {suggestion(each.names[0], present)}"
                )
        table = self._load(name, wanted)
        return table.select(
            **{
                key: _typed(table[key], each.kind) if key in wanted else null(each.kind)
                for key, each in columns.items()
            }
        )


def null(kind: Kind) -> ibis.Scalar:
    """A missing value that keeps its type on every engine."""
    return ibis.null().cast(_TYPES.get(kind, "string"))


def _typed(values: ibis.Column, kind: Kind) -> ibis.Column:
    stored = values.type()
    if kind == "static":
        return values
    if kind == "number":
        return _number(values)
    if kind == "time":
        return values.cast(_TYPES[kind])
    if stored.is_floating() or stored.is_decimal():
        values = values.cast("int64")
    if kind == "id" and values.type().is_integer():
        return values
    return values.cast(_TYPES.get(kind, "string"))


def _number(values: ibis.Column) -> ibis.Column:
    wide = values.cast("float64")
    if values.type().is_float32():
        # Widened, 7.1 is 7.0999999, and would count as below 7.1.
        short = (wide * 1e4).round().cast("float64") / 1e4
        wide = (wide.abs() < 1e6).ifelse(
            (short.cast("float32") == values).ifelse(short, wide), wide
        )
    # SQL ranks NaN above every threshold.
    return wide.nullif(float("nan")) if values.type().is_floating() else wide


def require_schemas(wanted: Iterable[str | None], known: Collection[str], place: object) -> None:
    """Refuse a mistyped schema, whose tables would otherwise count as absent."""
    if absent := [schema for schema in wanted if schema and schema not in known]:
        raise InputError(
            f"{place} has no tables in schema {absent[0]!r}. Check [records.database]."
        )


def named_table(backend: Any, name: str, schema: ibis.Schema | None) -> ibis.Table:
    """A table or view of the connection. Knowing its schema saves a query."""
    if schema is None:
        return backend.table(name)
    return ibis.expr.operations.DatabaseTable(name, schema, backend).to_expr()
