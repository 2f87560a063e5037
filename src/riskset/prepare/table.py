"""One view of a predictor table, whether it came as a frame, an array or a sparse matrix."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import polars as pl
from scipy import sparse

from riskset.core.arrays import (
    Bools,
    Column,
    Floats,
    Ints,
    as_floats,
    as_numbers,
    as_series,
    level_names,
    rows,
    unmasked,
)
from riskset.core.errors import InputError, check_choice, listing, plural, warn
from riskset.core.frames import as_columns, require_columns
from riskset.core.jit import vector_kernel

Predictors: TypeAlias = Any
"""A pandas, Polars or Arrow frame, a NumPy array or a SciPy sparse matrix."""

MAX_COLUMNS = 200_000
MAX_LEVELS = 2_000
UNKNOWN = ("error", "missing")
OTHER = "(other)"
"""The level that pools a column's one-off values, and takes any value new to it."""

_BLOCK_CELLS = 65_536  # Few enough to stay in cache.
_MANY_NUMBERS = 20  # Text with more distinct numbers than this is a measurement, not a code.
_FEW_WORDS = 4  # Text with up to this many values is a category, however few its rows.
_FEW_LEVELS = 20  # The same for a declared category, and the most one-off values in either.


@dataclass(frozen=True)
class Variable:
    """A column as it was in training. A flag holds only 0, 1 and missing values."""

    name: str
    kind: Literal["number", "flag", "category"]
    levels: tuple[str, ...] = ()


@dataclass(frozen=True)
class Schema:
    """The columns that a model was trained on, and whether they came with names."""

    variables: tuple[Variable, ...]
    named: bool

    @property
    def names(self) -> list[str]:
        return [variable.name for variable in self.variables]

    @cached_property
    def categories(self) -> list[int]:
        """The positions of the categories."""
        return [j for j, variable in enumerate(self.variables) if variable.kind == "category"]

    def read(self, X: Predictors, unknown: str = "error") -> "Table":
        """View new rows as the training columns. Frames are matched by name."""
        check_choice("unknown", unknown, UNKNOWN)
        if not is_matrix(X):
            # With no column to read, any will do to count the rows.
            columns = as_columns(X, "X", self.names or None)
            return Table(self, list(columns.values()), unknown)
        matrix = _as_matrix(X)
        if matrix.shape[1] != len(self.variables):
            raise InputError(
                f"X has {plural(matrix.shape[1], 'column')}, "
                f"but the model was fitted on {len(self.variables):,}."
            )
        if categories := [
            self.variables[j].name for j in self.categories if self.variables[j].levels
        ]:
            raise InputError(f"X must be a frame, because {listing(categories)} held categories.")
        return Table(self, matrix, unknown)


class Columnar:
    """An estimator that knows its training columns, under scikit-learn's names for them."""

    schema_: Schema

    @property
    def n_features_in_(self) -> int:
        return len(self.schema_.variables)

    @property
    def feature_names_in_(self) -> Any:
        if not self.schema_.named:
            raise AttributeError("The model was fitted on an array without column names.")
        return np.array(self.schema_.names, dtype=object)


class Tally(NamedTuple):
    """Per column of numbers, how many are missing, the sum of the rest, and if all are 0 or 1."""

    gaps: Ints
    totals: Floats
    is_flag: Bools


class Table:
    """Columns as floats, converted a block at a time so that no dense copy is ever whole.

    Its data are a list of columns, an array or a CSC matrix. Names live in the schema alone, so
    none can be taken for a pattern.
    """

    def __init__(self, schema: Schema, data: Any, unknown: str = "error") -> None:
        self.schema = schema
        self.variables = schema.variables
        self.is_sparse: bool = sparse.issparse(data)
        self._data = data
        self._unknown = unknown

    @classmethod
    def learn(cls, X: Predictors, categories: Collection[str] = ()) -> "Table":
        """View training rows. The columns in `categories` are categories even if numeric."""
        data: Any
        if named := not is_matrix(X):
            columns = as_columns(X, "X")
            _check_width(len(columns))
            names, data = list(columns), list(columns.values())
        else:
            data = _as_matrix(X)
            names = [f"x{j}" for j in range(data.shape[1])]
        require_columns(names, categories, "X")
        variables = [Variable(name, "number") for name in names]
        for j, name in enumerate(names):
            if name in categories or (named and _is_text(data[j], name)):
                column = as_series(_raw(data, j), "")
                variables[j] = Variable(name, "category", _levels(column, name))
        tally = cls(Schema(tuple(variables), named), data).tally
        for j in np.flatnonzero(tally.is_flag).tolist():
            variables[j] = Variable(names[j], "flag")
        table = cls(Schema(tuple(variables), named), data)
        table.tally = tally
        return table

    def __len__(self) -> int:
        if isinstance(self._data, list):
            return len(self._data[0]) if self._data else 0
        return int(self._data.shape[0])

    def is_finite_matrix(self) -> bool:
        """Whether the data are bare numbers, none of them missing or infinite."""
        if isinstance(self._data, list) or self.schema.categories:
            return False
        return bool(np.isfinite(self._data.data if self.is_sparse else self._data).all())

    def column(self, j: int) -> Floats:
        """Column j, with NaN for missing. A category gives the position of each row's level."""
        variable = self.variables[j]
        if variable.kind == "category":
            return self._level_positions(variable, self._series(j))
        return as_floats(_raw(self._data, j), f"Column {variable.name!r}", allow_missing=True)

    def spans(self) -> list[range]:
        """The columns in runs that make a block. A category or a sparse column stands alone."""
        count, alone = len(self.variables), self.schema.categories
        width = 1 if self.is_sparse else max(_BLOCK_CELLS // max(len(self), 1), 1)
        cuts = {*range(0, count, width), count, *alone, *(j + 1 for j in alone)}
        return [range(*ends) for ends in pairwise(sorted(cuts))]

    def block(self, span: range) -> Floats:
        """Each `column` of one of the `spans`, as a row."""
        if len(span) == 1:
            return self.column(span.start)[None]
        if isinstance(self._data, list):
            parts = [as_numbers(self._data[j], f"Column {self.variables[j].name!r}") for j in span]
            values = np.array(parts, np.float64)
        else:
            values = self._data.T[span.start : span.stop].astype(np.float64, order="C")
        # Read singly, an infinite column is refused by name.
        return np.array(list(map(self.column, span))) if np.isinf(values).any() else values

    def stored(self, span: range) -> tuple[Ints | slice, Floats]:
        """Ascending rows outside which a `block` is 0, and the block in those rows."""
        if self.is_sparse and self.variables[span.start].kind != "category":
            where, values = _stored(self._data, span.start)
            if not np.count_nonzero(np.isinf(values)):  # Otherwise `column` names the rows.
                return where, values.astype(np.float64)[None]
        return slice(None), self.block(span)

    @cached_property
    def tally(self) -> Tally:
        """What one pass over the numbers tells. It is 0 for categories."""
        tally = Tally(*(np.zeros(len(self.variables), t) for t in (np.int64, float, bool)))
        for span in self.spans():
            if self.variables[span.start].kind != "category":
                _count(self.stored(span)[1], span.start, *tally)
        return tally

    def take(self, rows: Ints | slice) -> "Table":
        """The given rows, under the same schema."""
        data = self._data
        part = [column[rows] for column in data] if isinstance(data, list) else data[rows]
        return Table(self.schema, part, self._unknown)

    def select(self, names: Sequence[str]) -> "Table":
        """The columns with these names."""
        position = {name: j for j, name in enumerate(self.schema.names)}
        return self.at([position[name] for name in names])

    def at(self, chosen: list[int]) -> "Table":
        """The columns at these positions."""
        data = self._data
        schema = Schema(tuple(self.variables[j] for j in chosen), self.schema.named)
        part = [data[j] for j in chosen] if isinstance(data, list) else data[:, chosen]
        return Table(schema, part if chosen else np.empty((len(self), 0)), self._unknown)

    def with_levels(self, extra: Mapping[str, Sequence[str]]) -> "Table":
        """The same rows, where some categories also allow levels that no row has."""
        variables = tuple(
            replace(own, levels=tuple(dict.fromkeys([*own.levels, *extra.get(own.name, ())])))
            if own.levels
            else own
            for own in self.variables
        )
        return Table(Schema(variables, self.schema.named), self._data, self._unknown)

    def refuse_gaps(self, j: int) -> None:
        """Refuse missing values in column j. An unseen level that is allowed is not one."""
        series, name = self._series(j), self.variables[j].name
        if series.has_nulls():
            raise InputError(
                f"Column {name!r} is missing in {rows(series.is_null().to_numpy())}. Set "
                "missing='indicator', fill it in with ChainedImputer, or remove those rows."
            )

    def refuse_identifiers(self, n_patients: int) -> None:
        """Refuse a category that names the patients, where each has several rows."""
        for variable in self.variables:
            if len(variable.levels) == n_patients > _FEW_LEVELS:
                raise _identifier_error(variable.name, len(variable.levels), n_patients, "patient")

    def _series(self, j: int) -> pl.Series:
        return as_series(_raw(self._data, j), "")

    def _level_positions(self, variable: Variable, column: pl.Series) -> Floats:
        text = level_names(column)
        positions = text.cast(pl.Enum(variable.levels), strict=False).to_physical()
        any_unseen = positions.null_count() > text.null_count()
        if any_unseen and OTHER in variable.levels:
            positions = positions.set(
                positions.is_null() & text.is_not_null(), variable.levels.index(OTHER)
            )
        elif any_unseen and self._unknown == "error":
            unseen = text.filter(positions.is_null()).drop_nulls()
            raise InputError(
                f"Column {variable.name!r} holds {listing(unseen.unique().sort())} in "
                f"{plural(len(unseen), 'row')}, which training did not. Recode to one of "
                f"{listing(variable.levels)}, or allow it with the option unknown='missing'."
            )
        return positions.cast(pl.Float64).to_numpy(writable=True)


def is_matrix(X: Predictors) -> bool:
    """Whether X is bare numbers, without column names."""
    return isinstance(X, np.ndarray | list) or sparse.issparse(X)


def _as_matrix(X: Predictors) -> Any:
    if sparse.issparse(X) and X.ndim == 2:
        _check_width(X.shape[1])  # Before conversion, which takes memory for every column.
        matrix = sparse.csc_array(X)
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        return matrix
    try:
        matrix = np.asarray(X)
    except ValueError:
        raise InputError("The rows of X differ in length. Give each a value per column.") from None
    if matrix.ndim != 2 or matrix.dtype.kind not in "fiub":
        raise InputError(
            f"An array X must be numbers with a row per patient, not {matrix.dtype} of shape "
            f"{matrix.shape}. Use a frame for text, or X.reshape(-1, 1) for one variable."
        )
    _check_width(matrix.shape[1])
    return unmasked(X) if isinstance(X, np.ndarray) else matrix


def _check_width(n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise InputError(
            f"X has {n_columns:,} columns; the limit is {MAX_COLUMNS:,}. Select fewer."
        )


def _raw(data: Any, j: int) -> Any:
    if isinstance(data, list | np.ndarray):
        return data[j] if isinstance(data, list) else data[:, j]
    where, stored = _stored(data, j)
    values = np.zeros(data.shape[0])
    values[where] = stored
    return values


def _stored(matrix: sparse.csc_array, j: int) -> tuple[Ints, Any]:
    run = slice(matrix.indptr[j], matrix.indptr[j + 1])
    return matrix.indices[run], matrix.data[run]


@vector_kernel
def _count(block: Floats, first: int, gaps: Ints, totals: Floats, is_flag: Bools) -> None:
    for j in range(len(block)):
        absent, total, others = 0, 0.0, 0
        for i in range(block.shape[1]):
            value = block[j, i]
            absent += value != value
            total += value if value == value else 0.0
            others += (value != 0) & (value != 1)
        gaps[first + j], totals[first + j], is_flag[first + j] = absent, total, others == absent


def _is_text(column: Column, name: str) -> bool:
    """Whether a column holds categories. Refuses what is neither those nor numbers."""
    if isinstance(column, np.ndarray) or column.dtype.is_numeric():
        return False
    if column.dtype.is_temporal():
        raise InputError(
            f"Column {name!r} holds dates or durations. "
            "Turn it into a number, such as an age, or leave it out."
        )
    if column.dtype == pl.String:
        _refuse_numbers_as_text(column, name)
    return column.dtype in (pl.String, pl.Categorical, pl.Enum)


def _refuse_numbers_as_text(column: pl.Series, name: str) -> None:
    distinct = column.drop_nulls().unique().sort()
    is_word = distinct.str.strip_chars().cast(pl.Float64, strict=False).is_null()
    words, n_numbers = distinct.filter(is_word), int((~is_word).sum())
    stray = 0 < len(words) < n_numbers and column.is_in(words.implode()).sum() < column.count() / 2
    if stray or n_numbers > max(_MANY_NUMBERS, len(words)):
        beside = f" beside {listing(words)}" if len(words) else ""
        raise InputError(
            f"Column {name!r} is text, but holds {plural(n_numbers, 'distinct number')}"
            f"{beside}. Convert it to numbers, or to a categorical type if they are labels."
        )


def _levels(column: pl.Series, name: str) -> tuple[str, ...]:
    """The levels that occur: in their declared order if they have one, otherwise sorted.

    Levels go into model files, so identifiers and free text must not become them.
    """
    is_text = column.dtype in (pl.String, pl.Categorical)
    present = (column.cast(pl.String) if is_text else column).drop_nulls()
    distinct = present.unique(maintain_order=True)
    few = _FEW_WORDS if is_text else _FEW_LEVELS
    if len(distinct) > MAX_LEVELS or len(distinct) > max(few, (len(column) - 1) / 2):
        raise _identifier_error(name, len(distinct), len(column), "row")
    once = present.unique_counts() == 1
    if once.sum() > (few if once.all() else _FEW_LEVELS):
        warn(
            f"Column {name!r} has {once.sum():,} values that occur only once, as in free text. "
            f"They are pooled as {OTHER!r}, which any new value will join. To choose the levels, "
            "group the values yourself."
        )
        return tuple(dict.fromkeys([*level_names(distinct.filter(~once).sort()), OTHER]))
    return tuple(level_names(distinct.sort()))


def _identifier_error(name: str, n_values: int, count: int, unit: str) -> InputError:
    return InputError(
        f"Column {name!r} has {n_values:,} different values for {plural(count, unit)}, too many "
        f"for a category (the limit is {MAX_LEVELS:,}, and most must repeat). "
        "Leave it out if it is an identifier or free text, or group its values."
    )
