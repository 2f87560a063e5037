"""One view of a predictor table, whether it came as a frame, an array or a sparse matrix."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
import polars as pl
from scipy import sparse

from riskset.core.arrays import Floats, Ints, as_floats, level_names
from riskset.core.errors import InputError, check_choice, listing, plural
from riskset.core.frames import as_frame, require_columns

Predictors: TypeAlias = Any
"""A pandas, Polars or Arrow frame, a NumPy array or a SciPy sparse matrix."""

MAX_COLUMNS = 200_000
MAX_LEVELS = 2_000
UNKNOWN = ("error", "missing")

_MANY_NUMBERS = 20  # Text with more distinct numbers than this is a measurement, not a code.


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

    def read(self, X: Predictors, unknown: str = "error") -> "Table":
        """View new rows as the training columns. Frames are matched by name."""
        check_choice("unknown", unknown, UNKNOWN)
        if not is_matrix(X):
            return Table(self, as_frame(X, "X", self.names), unknown)
        matrix = _as_matrix(X)
        if matrix.shape[1] != len(self.variables):
            raise InputError(
                f"X has {plural(matrix.shape[1], 'column')}, "
                f"but the model was fitted on {len(self.variables):,}."
            )
        if categories := [variable.name for variable in self.variables if variable.levels]:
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


class Table:
    """Columns as floats, converted one at a time so that no dense copy is ever whole."""

    def __init__(self, schema: Schema, data: Any, unknown: str = "error") -> None:
        self.schema = schema
        self.variables = schema.variables
        self._data = data
        self._unknown = unknown

    @classmethod
    def learn(cls, X: Predictors, categories: Collection[str] = ()) -> "Table":
        """View training rows. The columns in `categories` are categories even if numeric."""
        named = not is_matrix(X)
        data = as_frame(X, "X") if named else _as_matrix(X)
        if data.shape[1] > MAX_COLUMNS:
            raise InputError(
                f"X has {data.shape[1]:,} columns; the limit is {MAX_COLUMNS:,}. Select fewer."
            )
        names = data.columns if named else [f"x{j}" for j in range(data.shape[1])]
        require_columns(names, categories, "X")
        as_numbers = cls(Schema(tuple(Variable(name, "number") for name in names), named), data)
        variables = []
        for j, name in enumerate(names):
            if name in categories or (named and _is_text(data.to_series(j))):
                column = data.to_series(j) if named else pl.Series(name, as_numbers.column(j))
                variables.append(Variable(name, "category", _levels(column)))
            else:
                variables.append(Variable(name, "flag" if as_numbers._is_flag(j) else "number"))
        return cls(Schema(tuple(variables), named), data)

    def __len__(self) -> int:
        return int(self._data.shape[0])

    def column(self, j: int) -> Floats:
        """Column j, with NaN for missing. A category gives the position of each row's level."""
        variable = self.variables[j]
        if sparse.issparse(self._data):
            where, stored = self._stored(j)
            values: Any = np.zeros(len(self))
            values[where] = stored
        elif isinstance(self._data, pl.DataFrame):
            values = self._data.to_series(j)
            if values.null_count() == len(values):  # Readers call an empty column text.
                return np.full(len(values), np.nan)
        else:
            values = self._data[:, j]
        if variable.kind == "category":
            return self._level_positions(variable, pl.Series(values))
        return as_floats(values, f"Column {variable.name!r}", len(self), allow_missing=True)

    def nonzeros(self, j: int) -> tuple[Ints, Floats]:
        """The rows in which column j is not 0, missing ones included, and its values there."""
        if sparse.issparse(self._data) and self.variables[j].kind != "category":
            return self._stored(j)
        values = self.column(j)
        where = np.flatnonzero(values != 0)
        return where, values[where]

    def take(self, rows: Ints | slice) -> "Table":
        """The given rows, under the same schema."""
        return Table(self.schema, self._data[rows], self._unknown)

    def select(self, names: Sequence[str]) -> "Table":
        """The given columns."""
        position = {name: j for j, name in enumerate(self.schema.names)}
        chosen = [position[name] for name in names]
        schema = Schema(tuple(self.variables[j] for j in chosen), self.schema.named)
        return Table(
            schema, self._data[:, chosen] if chosen else np.empty((len(self), 0)), self._unknown
        )

    def _stored(self, j: int) -> tuple[Ints, Floats]:
        run = slice(*self._data.indptr[j : j + 2])
        values = self._data.data[run]
        name = f"Column {self.variables[j].name!r}"
        return self._data.indices[run], as_floats(values, name, len(values), allow_missing=True)

    def _is_flag(self, j: int) -> bool:
        if isinstance(self._data, pl.DataFrame):
            series = self._data.to_series(j)
            if series.dtype == pl.Boolean or series.dtype.is_integer():
                return series.min() in (0, 1, None) and series.max() in (0, 1, None)
        values = self._stored(j)[1] if sparse.issparse(self._data) else self.column(j)
        return bool(((values == 0) | (values == 1) | np.isnan(values)).all())

    def _level_positions(self, variable: Variable, column: pl.Series) -> Floats:
        text = level_names(column)
        positions = text.cast(pl.Enum(variable.levels), strict=False).to_physical()
        if self._unknown == "error" and positions.null_count() > text.null_count():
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
    return np.where(X.mask, np.nan, matrix) if np.ma.is_masked(X) else matrix


def _is_text(column: pl.Series) -> bool:
    """Whether a column holds categories. Refuses what is neither those nor numbers."""
    if column.dtype.is_temporal():
        raise InputError(
            f"Column {column.name!r} holds dates or durations. "
            "Turn it into a number, such as an age, or leave it out."
        )
    if column.dtype == pl.String:
        _refuse_numbers_as_text(column)
    return column.dtype in (pl.String, pl.Categorical, pl.Enum)


def _refuse_numbers_as_text(column: pl.Series) -> None:
    distinct = column.drop_nulls().unique().sort()
    is_word = distinct.str.strip_chars().cast(pl.Float64, strict=False).is_null()
    words, n_numbers = distinct.filter(is_word), int((~is_word).sum())
    stray = 0 < len(words) < n_numbers and column.is_in(words.implode()).sum() < column.count() / 2
    if stray or n_numbers > max(_MANY_NUMBERS, len(words)):
        beside = f" beside {listing(words)}" if len(words) else ""
        raise InputError(
            f"Column {column.name!r} is text, but holds {plural(n_numbers, 'distinct number')}"
            f"{beside}. Convert it to numbers, or to a categorical type if they are labels."
        )


def _levels(column: pl.Series) -> tuple[str, ...]:
    """The levels that occur: in their declared order if they have one, otherwise sorted."""
    present = column.cast(pl.String) if column.dtype == pl.Categorical else column
    levels = level_names(present.unique().sort()).drop_nulls()
    if len(levels) > MAX_LEVELS or len(levels) == column.count() > _MANY_NUMBERS:
        raise InputError(
            f"Column {column.name!r} has {len(levels):,} different values, too many for a "
            f"category (the limit is {MAX_LEVELS:,}, and some must repeat). "
            "Leave it out if it is an identifier, or group its values."
        )
    return tuple(levels)
