"""Multiple imputation by chained equations."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl
from sklearn.utils.validation import check_is_fitted

from riskset.core.arrays import Floats, Ints, Seed, level_names, rows
from riskset.core.errors import InputError, check_choice, listing, warn
from riskset.core.frames import as_frame, require_columns
from riskset.core.options import as_count, as_generator
from riskset.core.outcome import Outcome, as_outcome, causes_of
from riskset.core.progress import step
from riskset.core.risksets import RiskSets
from riskset.prepare.design import check_cells
from riskset.prepare.impute_chain import Chain, ColumnCoding, Fills
from riskset.prepare.impute_matching import MAX_LEVELS
from riskset.prepare.table import OTHER, UNKNOWN, Predictors, Table, Variable, is_matrix
from riskset.prepare.transformer import TableTransformer

MAX_WIDTH = 10_000  # Columns and levels, each of which is correlated with every other.

_SKEWED = 1.0
_MAX_LOG_RATIO = 3.0
_LIMITS = {"n_imputations": 1_000, "n_iter": 1_000, "max_predictors": 5_000}


class ChainedImputer(TableTransformer):
    """Fill gaps by chained equations with predictive mean matching.

    For prediction, fit on training rows and apply to any patients: a row is completed the same
    alone as in a batch. For hazard ratios, fit with `outcome=`, fit a model to each of
    `imputations(X)`, and `pool` those.

    Parameters
    ----------
    n_imputations, n_iter
        How many completed tables to make, and how many sweeps over the columns each takes.
    log
        Columns whose logarithm the regressions use, or "skewed" for every number that is
        never negative and has a skewness above 1. Results keep the original scale.
    by
        A complete column, such as sex, whose groups each get their own models.
    auxiliary
        Columns that help to impute, but are left out of the completed tables.
    max_predictors
        In a wider table, each column is imputed from this many of those most related to it.
    unknown
        What a category unseen in training is: an "error", or "missing" and so imputed.
    """

    def __init__(
        self,
        n_imputations: int = 5,
        n_iter: int = 5,
        random_state: Seed = 0,
        log: Sequence[str] | str = (),
        by: str | None = None,
        auxiliary: Sequence[str] | str = (),
        max_predictors: int = 50,
        unknown: str = "error",
    ) -> None:
        self.n_imputations = n_imputations
        self.n_iter = n_iter
        self.random_state = random_state
        self.log = log
        self.by = by
        self.auxiliary = auxiliary
        self.max_predictors = max_predictors
        self.unknown = unknown

    def fit(
        self, X: Predictors, y: Any = None, *, outcome: Outcome | None = None
    ) -> "ChainedImputer":
        """Learn the imputation models. `y` is ignored, so that a Pipeline cannot leak it.

        With `outcome`, each cause's event flag and cumulative hazard are predictors too, as
        unbiased hazard ratios require. Such an imputer completes only these same rows.
        """
        self._train(X, outcome)
        self._ignored_y = y is not None and outcome is None
        return self

    def fit_imputations(
        self, X: Predictors, *, outcome: Outcome | None = None
    ) -> list[pl.DataFrame]:
        """Fit, and return the training rows as the fit completed them, with no second pass."""
        table, imputations = self._train(X, outcome)
        given = self._given(X)
        return [self._completed(given, table, fills) for fills in imputations]

    def imputations(self, X: Predictors) -> list[pl.DataFrame]:
        """All the completed tables. `transform` gives the first."""
        if getattr(self, "_ignored_y", False):
            warn(
                "The imputer ignored y, as prediction requires. Hazard ratios from these tables "
                "would lean towards 1: for those, call fit(X, outcome=y)."
            )
        return self._impute(X, self.n_imputations)

    def _transform(self, X: Predictors) -> pl.DataFrame:
        return self._impute(X, 1)[0]

    def _keeps(self, name: str) -> bool:
        return name not in _names(self.auxiliary)

    @property
    def _logs_skewed(self) -> bool:
        return isinstance(self.log, str) and self.log == "skewed"

    def _train(self, X: Predictors, outcome: Outcome | None) -> tuple[Table, list[Fills]]:
        table = self._learn_table(X)
        columns = _columns(table)
        self.codings_ = tuple(map(self._learn_coding, table.variables, columns))
        extra = (
            [] if outcome is None else list(_outcome_predictors(outcome, columns, self.codings_))
        )
        rng = as_generator(self.random_state)
        self.seed_ = int(rng.integers(2**53))
        groups, parts, equations = self._groups(columns), [], []
        settings = self.n_imputations, self.n_iter, self.max_predictors
        with step("Imputing", len(groups) * self.n_imputations * self.n_iter) as advance:
            for label, members in groups.items():
                own = [column[members] for column in columns]
                self._require_values(own, f" where {self.by} is {label!r}")
                chain = Chain(own, self.codings_, [values[members] for values in extra])
                fills, learned = chain.train(*settings, rng, advance)
                parts.append(fills)
                equations.append(learned)
        imputations = _merge(parts, list(groups.values()), columns)
        # Equations that lean on the outcome are of no use to anyone else, so none are kept.
        self.equations_ = dict(zip(groups, equations, strict=True)) if outcome is None else None
        self._own = None if outcome is None else (_fingerprint(columns), imputations)
        return table, imputations

    def _impute(self, X: Predictors, count: int) -> list[pl.DataFrame]:
        check_is_fitted(self, "equations_")
        self._check_options()  # An altered file could otherwise ask for endless sweeps.
        table = self.schema_.read(X, self.unknown)
        columns = _columns(table)
        if self.equations_ is None:
            fingerprint, imputations = getattr(self, "_own", None) or (None, [])
            if fingerprint != _fingerprint(columns):
                raise InputError(
                    "This imputer used the outcome, so it completes only the table it was fitted "
                    "on, and not once saved. For new patients, fit one without outcome=."
                )
        else:
            groups = self._groups(columns)
            parts = [
                Chain([column[members] for column in columns], self.codings_).replay(
                    self.equations_[label], count, self.n_iter, self.seed_
                )
                for label, members in groups.items()
            ]
            imputations = _merge(parts, list(groups.values()), columns) or [{}] * count
        given = self._given(X)
        return [self._completed(given, table, fills) for fills in imputations[:count]]

    def _check_options(self) -> None:
        for name, limit in _LIMITS.items():
            as_count(name, getattr(self, name), most=limit)
        check_choice("unknown", self.unknown, UNKNOWN)
        if not isinstance(self.by, str | None):
            raise InputError(f"by must name one column, not {self.by!r}.")

    def _learn_table(self, X: Predictors) -> Table:
        self._check_options()
        table = Table.learn(X, [self.by] if self.by else [])
        logged = [] if self._logs_skewed else _names(self.log)
        require_columns(table.schema.names, [*logged, *_names(self.auxiliary)], "X")
        width = sum(len(variable.levels) or 1 for variable in table.variables)
        if not (len(table) and 0 < width <= MAX_WIDTH):
            raise InputError(
                f"X has {len(table):,} rows by {width:,} columns and levels. Imputation needs "
                f"rows, and from 1 to {MAX_WIDTH:,} columns and levels."
            )
        check_cells(len(table), width)
        self.__dict__.pop("equations_", None)  # A failed refit must not leave a mix of two fits.
        self.schema_, self._ignored_y = table.schema, False
        self._require_values(_columns(table))
        return table

    def _learn_coding(self, variable: Variable, column: Floats) -> ColumnCoding:
        seen = column[~np.isnan(column)]
        if len(variable.levels) > MAX_LEVELS and len(seen) < len(column):
            raise InputError(
                f"Column {variable.name!r} has gaps and {len(variable.levels):,} levels; the limit "
                f"for imputing is {MAX_LEVELS}. Group its levels, or make missing one of them."
            )
        can_log = variable.kind == "number" and seen.min() >= 0
        if self._logs_skewed:
            logged = can_log and ((seen - seen.mean()) ** 3).mean() > _SKEWED * seen.std() ** 3
        elif (logged := variable.name in _names(self.log)) and not can_log:
            raise InputError(
                f"Column {variable.name!r} has no logarithm: it is a flag, a category or "
                "sometimes negative. Take it out of log=."
            )
        return ColumnCoding.learn(seen, len(variable.levels), bool(logged))

    def _require_values(self, columns: Sequence[Floats], where: str = "") -> None:
        named = zip(self.schema_.names, columns, strict=True)
        if empty := [name for name, column in named if np.isnan(column).all()]:
            raise InputError(
                f"Column {listing(empty)} has no values{where}, so there is nothing to impute "
                f"from. Leave it out{', or drop by=' if where else ''}."
            )

    def _groups(self, columns: Sequence[Floats]) -> dict[str, Ints | slice]:
        if self.by is None:
            return {"": slice(None)}
        j = self.schema_.names.index(self.by)
        if (absent := np.isnan(columns[j])).any():
            raise InputError(
                f"Column {self.by!r} chooses the imputation models, but is missing or unknown in "
                f"{rows(absent)}. Fill it in, or drop by=."
            )
        levels = self.schema_.variables[j].levels
        return {levels[int(k)]: np.flatnonzero(columns[j] == k) for k in np.unique(columns[j])}

    def _given(self, X: Predictors) -> pl.DataFrame | None:
        return None if is_matrix(X) else as_frame(X, "X", self.schema_.names)

    def _completed(self, given: pl.DataFrame | None, table: Table, fills: Fills) -> pl.DataFrame:
        """The table with its gaps filled. Columns without any are shared, not copied."""
        completed = {}
        for j, variable in enumerate(table.variables):
            original = pl.Series(table.column(j)) if given is None else given.to_series(j)
            if j in fills:
                values = table.column(j).copy()
                values[np.isnan(values)] = fills[j]
                original = _like(original, variable, values)
            completed[variable.name] = original
        return pl.DataFrame({name: own for name, own in completed.items() if self._keeps(name)})


def _columns(table: Table) -> list[Floats]:
    return [table.column(j) for j in range(len(table.variables))]


def _names(columns: Sequence[str] | str) -> list[str]:
    if not isinstance(columns, Iterable | None):
        raise InputError(f"log and auxiliary take a list of column names, not {columns!r}.")
    return [columns] if isinstance(columns, str) else [] if columns is None else list(columns)


def _outcome_predictors(
    outcome: Outcome, columns: Sequence[Floats], codings: Sequence[ColumnCoding]
) -> Iterator[Floats]:
    """Per cause, the event flag, the Nelson-Aalen hazard over follow-up, and three terms more.

    Under a Cox model, what follow-up says of a value bends with time, differs for those with the
    event, and depends on the risk that the patient's other values explain.
    """
    y, n_rows = as_outcome(outcome), len(columns[0])
    if len(y) != n_rows:
        raise InputError(f"X has {n_rows:,} rows but outcome has {len(y):,}. They must match.")
    pairs = zip(codings, columns, strict=True)
    complete = [coding.encode(column) for coding, column in pairs if not np.isnan(column).any()]
    known = np.vstack([np.ones(n_rows), *complete])
    for cause in causes_of(y):
        sets = RiskSets(y, cause, ties="breslow")
        event, hazard = sets.is_event.astype(np.float64), sets.evaluate(np.zeros(n_rows)).expected
        yield from (event, hazard, np.sqrt(hazard), event * np.sqrt(hazard))
        # One Newton step of a Poisson model is near enough to Cox's fit on the complete columns.
        information = (known * hazard) @ known.T + np.eye(len(known))
        eta = np.linalg.solve(information, known @ (event - hazard)) @ known
        yield sets.evaluate(eta.clip(-_MAX_LOG_RATIO, _MAX_LOG_RATIO)).expected


def _merge(
    parts: Sequence[list[Fills]], groups: Sequence[Ints | slice], columns: Sequence[Floats]
) -> list[Fills]:
    """Put the groups' fills back in the order of the whole table."""
    if len(parts) == 1:
        return parts[0]
    imputations: list[Fills] = [{} for _ in parts[0]] if parts else []
    for j in {j for part in parts for j in part[0]}:
        absent, position = np.isnan(columns[j]), np.arange(len(columns[j]))
        order = np.argsort(np.concatenate([position[group][absent[group]] for group in groups]))
        for number, fills in enumerate(imputations):
            fills[j] = np.concatenate([part[number].get(j, []) for part in parts])[order]
    return imputations


def _like(original: pl.Series, variable: Variable, values: Floats) -> pl.Series:
    """Completed values in the column's own type, where that can hold them."""
    if variable.levels:
        levels = pl.Series(variable.levels, dtype=pl.Enum(variable.levels))
        completed = levels.gather(values.astype(np.intp))
        if OTHER in variable.levels:  # Values that were pooled for the models stay as given.
            return level_names(original.alias("")).fill_null(completed.cast(pl.String))
        return completed.cast(pl.String) if original.dtype == pl.String else completed
    completed = pl.Series(values)
    if not (original.dtype.is_numeric() or original.dtype == pl.Boolean):  # It was empty.
        return completed
    narrowed = completed.cast(original.dtype, strict=False)
    return narrowed if narrowed.cast(pl.Float64).equals(completed) else completed


def _fingerprint(columns: Sequence[Floats]) -> bytes:
    digest = hashlib.sha256()
    for column in columns:
        digest.update(np.nan_to_num(column, nan=np.inf).data)
    return digest.digest()
