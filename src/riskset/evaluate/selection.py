"""Ranking variables, and fitting a model on the best of them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import polars as pl

from riskset.core.arrays import Floats, Ints, Vector, as_weights
from riskset.core.errors import InputError, check_choice
from riskset.core.frames import as_frame, require_columns
from riskset.core.outcome import Outcome, as_outcome, resolve_cause
from riskset.core.risksets import RiskSets
from riskset.evaluate.fitting import as_named, configured, quietly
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
    """
    check_choice("by", by, RANKINGS)
    table, y = Table.learn(X), as_outcome(y)
    if len(table) != len(y):
        raise InputError(f"X has {len(table):,} rows but y has {len(y):,}. They must match.")
    cause, mass = resolve_cause(y, cause), as_weights(weights, len(y))
    columns = range(len(table.variables))
    if by == "logrank":
        null = RiskSets(y, cause, mass / mass.mean(), ties="breslow").evaluate(np.zeros(len(y)))
        scores = [_logrank(table, j, null.gradient, null.expected) for j in columns]
    elif by == "completeness":
        scores = [_completeness(table, j) for j in columns]
    else:
        frame = as_named(X)
        test = assign_folds(y, 3, cause=cause, groups=groups, random_state=random_state) == 0
        forest = SurvivalForest(50, cause=cause, unknown="missing", random_state=random_state)
        forest.fit(frame.filter(~test), y[~test], mass[~test])
        found = permutation_importance(
            forest,
            frame.filter(test),
            y[test],
            n_repeats=1,
            max_rows=_IMPORTANCE_ROWS,
            random_state=random_state,
        )
        return found.table.select("variable", score="importance")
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


def _completeness(table: Table, j: int) -> float:
    values = table.column(j)
    return float(np.mean(values == 1 if table.variables[j].kind == "flag" else ~np.isnan(values)))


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
        The names kept, in the order of X.
    cv_results_
        Each `n_variables` tried and its `concordance`; None if there was no choice.
    """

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
        data, model = self._begin(as_named(X), y, sample_weight, groups)
        self.cv_results_: pl.DataFrame | None = None
        if isinstance(self.by, str):
            counts = self._counts(data)
            count = counts[0] if len(counts) == 1 else self._best_count(data, model, counts)
            chosen = data.X.columns if count == data.X.width else self._ranked(data)[:count]
        else:
            if self.n_variables is not None or self.events_per_variable is not None:
                raise InputError("by lists the variables, so there is no number left to choose.")
            require_columns(data.X.columns, chosen := list(self.by), "X")
        kept = set(chosen)
        self.variables_ = tuple(name for name in data.X.columns if name in kept)
        self.model_ = replace(data, X=data.X[list(self.variables_)]).fit(model)
        return self

    def inputs(self, X: Predictors) -> pl.DataFrame:
        """The chosen columns of X."""
        X = super().inputs(X)
        return as_frame(as_named(X) if is_matrix(X) else X, "X", self.variables_)

    def _counts(self, data: Training) -> list[int]:
        most = data.X.width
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
        with quietly():
            rankings = [self._ranked(data, training) for training, _ in folds]

        def build(count: int, fold: int) -> Any:
            return SelectedModel(configured(model), rankings[fold][:count])

        scores: list[float] = []
        for count in counts:
            scores.append(self._mean_score(data, folds, partial(build, count)))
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
            groups=groups,
            random_state=self.random_state,
        )
        return ranked["variable"].to_list()
