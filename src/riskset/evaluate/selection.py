"""Ranking variables, and fitting a model on the best of them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import polars as pl

from riskset.core.arrays import Floats, Ints, Vector, as_weights
from riskset.core.errors import InputError, check_choice, held_warnings, plural
from riskset.core.frames import require_columns
from riskset.core.outcome import Outcome, as_outcome, resolve_cause
from riskset.core.progress import listening
from riskset.core.risksets import RiskSets
from riskset.evaluate.fitting import as_named, column_names, indexable
from riskset.evaluate.importance import permutation_importance
from riskset.evaluate.wrapper import Training, Wrapper
from riskset.models.forest import SurvivalForest
from riskset.prepare.folds import assign_folds
from riskset.prepare.table import Predictors, Table, is_matrix

RANKINGS = ("logrank", "completeness", "importance")

_FIRST_COUNT = 10
_NO_GAIN = 0.001  # Doubling the count stops once it raises the concordance by less.
_IMPORTANCE_ROWS = 3_000


def rank_variables(
    X: Predictors,
    y: Outcome,
    by: str = "logrank",
    *,
    cause: int | None = None,
    weights: Vector | None = None,
    groups: Vector | None = None,
    random_state: int | None = 0,
) -> pl.DataFrame:
    """Each `variable` with its `score`, best first. Give it training rows only.

    Parameters
    ----------
    by
        "logrank": a test across a variable's levels or quartiles, with missing as a group, as a
        normal deviate. "completeness": the share of rows with a value, or with a flag that is
        set. "importance": the fall in a forest's concordance on a held-out third of the rows.
    groups
        The patient of each row, so that "importance" holds out whole patients.
    """
    check_choice("by", by, RANKINGS)
    if groups is not None and by != "importance":
        raise InputError(f"groups apply only with by='importance', not {by!r}. Leave them out.")
    X = indexable(X, y := as_outcome(y))
    cause, mass = resolve_cause(y, cause), as_weights(weights, len(y))
    if by == "importance":
        fold = assign_folds(
            y, 3, cause=cause, groups=groups, weights=mass, random_state=random_state
        )
        training, test = np.flatnonzero(fold != 0), np.flatnonzero(fold == 0)
        forest = SurvivalForest(50, cause=cause, unknown="missing", random_state=random_state)
        found = permutation_importance(
            forest.fit(X[training], y[training], mass[training]),
            X[test],
            y[test],
            weights=mass[test],
            n_repeats=1,
            max_rows=_IMPORTANCE_ROWS,
            random_state=random_state,
        )
        return found.table.select("variable", score="importance")
    table, columns = Table.learn(X), range(X.shape[1])
    if by == "logrank":
        null = RiskSets(y, cause, mass / mass.mean(), ties="breslow").evaluate(np.zeros(len(y)))
        scores = [_logrank(table, j, null.gradient, null.expected) for j in columns]
    else:
        scores = [_completeness(table, j, mass) for j in columns]
    ranked = pl.DataFrame({"variable": table.schema.names, "score": scores})
    return ranked.sort("score", descending=True, maintain_order=True)


def _logrank(table: Table, j: int, excess: Floats, expected: Floats) -> float:
    """The sum of (O - E)² / E over the variable's groups, made comparable across their number."""
    values = table.column(j)
    missing = np.isnan(values)
    if table.variables[j].kind == "number":
        quartiles = np.quantile(values[~missing], [0.25, 0.5, 0.75])
        values = np.searchsorted(quartiles, values).astype(float)
    group = np.where(missing, 0, values + 1).astype(np.intp)
    totals = np.bincount(group, expected)
    if not (df := np.count_nonzero(totals) - 1) > 0:
        return -np.inf
    statistic = (np.bincount(group, excess)[totals > 0] ** 2 / totals[totals > 0]).sum()
    # Wilson and Hilferty's deviate: a p-value would be 0 for every strong variable.
    variance = 2 / (9 * df)
    return float((np.cbrt(statistic / df) - 1 + variance) / np.sqrt(variance))


def _completeness(table: Table, j: int, weights: Floats) -> float:
    values = table.column(j)
    present = values == 1 if table.variables[j].kind == "flag" else ~np.isnan(values)
    return float(np.average(present, weights=weights))


class SelectedModel(Wrapper):
    """`model`, fitted on the best variables. Ranking and counting see only its training rows.

    Parameters
    ----------
    by
        How to rank them: see `rank_variables`. Or a list of names, to use just those.
    n_variables
        How many to keep, or several counts to choose from by cross-validated concordance. By
        default the count doubles from 10 until that stops helping.
    events_per_variable
        If given, never keep more variables than leaves this many events for each.

    Attributes
    ----------
    variables_
        The names kept, in the order of X. One that has no value in training is never kept.
    columns_
        The names of all the columns of X.
    cv_results_
        Each `n_variables` tried and its `concordance`; None if there was no choice.
    """

    columns_: tuple[str, ...] = ()  # The files of the first release lack it.

    def __init__(
        self,
        model: Any,
        by: str | Sequence[str] = "logrank",
        n_variables: int | Sequence[int] | None = None,
        *,
        events_per_variable: float | None = None,
        cv: int = 3,
        cause: int | None = None,
        n_jobs: int | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.model = model
        self.by = by
        self.n_variables = n_variables
        self.events_per_variable = events_per_variable
        self.cv = cv
        self.cause = cause
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: Predictors,
        y: Outcome,
        sample_weight: Vector | None = None,
        groups: Vector | None = None,
    ) -> Self:
        """Choose the variables, and fit the model on them."""
        data, model = self._begin(X, y, sample_weight, groups)
        self.columns_ = tuple(column_names(data.X))
        self.cv_results_: pl.DataFrame | None = None
        if isinstance(self.by, str):
            check_choice("by", self.by, RANKINGS)
            counts = self._counts(data)
            count = counts[0] if len(counts) == 1 else self._best_count(data, model, counts)
            chosen = self.columns_ if count == len(self.columns_) else self._ranked(data)[:count]
        elif self.n_variables is not None or self.events_per_variable is not None:
            raise InputError("by lists the variables, so there is no number left to choose.")
        else:
            require_columns(self.columns_, chosen := list(self.by), "X")
        kept = set(chosen)
        frame = as_named(data.X, [name for name in self.columns_ if name in kept])
        self.variables_ = tuple(column.name for column in frame if column.count())
        if not self.variables_:
            raise InputError("None of the chosen variables has a value. Choose others.")
        self.model_ = replace(data, X=frame[list(self.variables_)]).fit(model)
        return self

    def inputs(self, X: Predictors) -> pl.DataFrame:
        """The chosen columns of X. Those of a bare matrix are matched by position."""
        X = super().inputs(X)
        if not (is_matrix(X) and self.columns_):
            return as_named(X, self.variables_)
        if (width := (X := indexable(X)).shape[1]) != len(self.columns_):
            raise InputError(
                f"X has {plural(width, 'column')}, "
                f"but the model was fitted on {len(self.columns_):,}."
            )
        position = dict(zip(self.columns_, column_names(X), strict=True))
        frame = as_named(X, [position[name] for name in self.variables_])
        return frame.rename(dict(zip(frame.columns, self.variables_, strict=True)))

    def _counts(self, data: Training) -> list[int]:
        most = len(self.columns_)
        if self.events_per_variable is not None:
            if not self.events_per_variable > 0:
                raise InputError("events_per_variable must be a positive number.")
            most = min(most, int((data.y["event"] == self.cause_).sum() / self.events_per_variable))
        counts = np.atleast_1d(
            _FIRST_COUNT * 2 ** np.arange(15) if self.n_variables is None else self.n_variables
        )
        if counts.dtype.kind != "i" or not len(counts) or counts.min() < 1:
            raise InputError(f"n_variables must be one or more counts, not {self.n_variables!r}.")
        return np.unique(counts.clip(1, max(most, 1))).tolist()

    def _best_count(self, data: Training, model: Any, counts: list[int]) -> int:
        folds = self._folds(data)
        with held_warnings(), listening(None):
            rankings = [self._ranked(data, training) for training, _ in folds]
        scores: list[float] = []
        for count in counts:
            models = [SelectedModel(model, ranking[:count]) for ranking in rankings]
            scores.extend(self._mean_scores(data, folds, [models]))
            if self.n_variables is None and scores[-1] < max(scores[:-1], default=0) + _NO_GAIN:
                break
        self.cv_results_ = pl.DataFrame(
            {"n_variables": counts[: len(scores)], "concordance": scores}
        )
        return counts[int(np.argmax(scores))]

    def _ranked(self, data: Training, rows: Ints | slice = slice(None)) -> list[str]:
        weights, groups = (
            None if own is None else own[rows] for own in (data.weights, data.groups)
        )
        ranked = rank_variables(
            data.X[rows],
            data.y[rows],
            str(self.by),
            cause=self.cause_,
            weights=weights,
            groups=groups if self.by == "importance" else None,
            random_state=self.random_state,
        )
        return ranked["variable"].to_list()
