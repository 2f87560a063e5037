"""What a model relies on, and the shape of those variables' effects."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np
import polars as pl

from riskset.core.errors import InputError, held_warnings
from riskset.core.outcome import Outcome
from riskset.core.progress import listening, step
from riskset.curves import cumulative_incidence
from riskset.evaluate.comparison import Comparison
from riskset.evaluate.effects import Effect, cox_effect, has_levels, partial_dependence
from riskset.evaluate.importance import Importance
from riskset.study.results import Document
from riskset.study.sharing.disclosure import Disclosure, count_unusual

_RANKED, _DRAWN, _BY_MISSINGNESS = 20, 6, 3
_COX_MODELS = ("cox_discrete", "cox")
_NO_BASIS = ("age", "lstm")


@dataclass(frozen=True)
class Explanation:
    """One `model`'s `importance` and partial `dependence`, with a Cox model's `effects` beside.

    `X` and `y` have each patient's first row, so that rows count patients. `labels` word columns.
    """

    model: str
    importance: Importance
    dependence: list[Effect]
    cox_model: str | None
    effects: list[Effect]
    X: pl.DataFrame
    y: Outcome
    horizon: float
    labels: Mapping[str, str]

    def shareable(self, disclosure: Disclosure) -> Document:
        ranked = [
            {"variable": name, "label": self._label(name), "importance": fall}
            for name, fall in self.importance.table.select("variable", "importance").rows()
            if name in self.X.columns and not disclosure.is_small(count_unusual(self.X[name]))
        ]
        shown = [row["variable"] for row in ranked]
        gapped = [name for name in shown if self.X[name].has_nulls()]
        missingness = (self._by_missingness(name, disclosure) for name in gapped)
        return {
            "model": self.model,
            "importance": ranked,
            "dependence": self._effects(self.dependence, shown, disclosure),
            "cox_model": self.cox_model,
            "cox_effects": self._effects(self.effects, shown, disclosure),
            "missingness": list(islice(filter(None, missingness), _BY_MISSINGNESS)),
        }

    def _label(self, name: str) -> str:
        return self.labels.get(name, name)

    def _effects(
        self, effects: list[Effect], shown: list[str], disclosure: Disclosure
    ) -> list[Document]:
        return [
            {"variable": own.variable, "label": self._label(own.variable), "points": points}
            for own in effects
            if own.variable in shown
            and len(points := _common_values(own.table, self.X[own.variable], disclosure)) > 1
        ]

    def _by_missingness(self, name: str, disclosure: Disclosure) -> Document | None:
        """The incidence up to the horizon in those with a value and those without."""
        missing = self.X[name].is_null().to_numpy()
        groups = {"recorded": self.y[~missing], "missing": self.y[missing]}
        events = [own["time"][own["event"] == 1] for own in groups.values()]
        followed = [int((own["time"] >= self.horizon).sum()) for own in groups.values()]
        grid = disclosure.grid([np.linspace(0, self.horizon, n) for n in (2, 5, 21)], events)
        if min(followed) < disclosure.min_count or len(grid) < 3:
            return None
        with held_warnings() as doubts:
            curves = {
                group: cumulative_incidence(own).at(grid).drop("se")
                for group, own in groups.items()
            }
        # A curve that a few early entrants sway cannot be shown with its warning.
        return None if doubts else {"variable": name, "label": self._label(name), "curves": curves}


def explain(
    comparison: Comparison, X: pl.DataFrame, labels: Mapping[str, str], name: str | None, seed: int
) -> Explanation | None:
    """Explain the model `name`, by default the best that reads the table's variables."""
    name = name or next((own for own in comparison.names if own not in _NO_BASIS), None)
    if name is None:
        return None
    models, horizon = comparison.models, comparison.horizon
    first = np.sort(np.unique(comparison.patients, return_index=True)[1])
    X, y = X if len(first) == len(X) else X[first], comparison.outcome[first]
    repeats = 2 if comparison.split.is_holdout else 1
    # The trials have passed on whatever these models warn of when they predict.
    with step("Explaining the model"), held_warnings(), listening(None):
        importance = comparison.importance(
            name, top=_RANKED, n_repeats=repeats, max_rows=5_000, random_state=seed
        )
        useful = importance.table.filter(pl.col("importance") > 0)["variable"]
        drawn = [own for own in useful if own in X.columns and X[own].count()][:_DRAWN]
        dependence = [
            partial_dependence(models[name], X, own, horizon, max_rows=300, random_state=seed)
            for own in drawn
        ]
        cox = next((own for own in _COX_MODELS if own in models), None)
        effects = []
        for own in drawn:
            with suppress(InputError):  # The Cox model may have no term for the variable.
                effects += [cox_effect(models[cox], X, own)] if cox else []
    return Explanation(name, importance, dependence, cox, effects, X, y, horizon, labels)


def _common_values(points: pl.DataFrame, column: pl.Series, disclosure: Disclosure) -> pl.DataFrame:
    """The points at levels that enough patients have, or with enough patients on either side."""
    value, known, least = pl.col("value"), column.drop_nulls(), disclosure.min_count
    if has_levels(known):
        enough = known.unique(maintain_order=True).filter(known.unique_counts() >= least)
        common = value.is_in(enough.implode())
    else:
        common = inside(value, known, least)
    return points.filter(
        pl.when(value.is_null()).then(column.null_count() >= least).otherwise(common)
    )


def inside(value: pl.Expr, known: pl.Series, least: int) -> pl.Expr:
    """Whether at least that many of the known values lie on either side."""
    between = value.is_between(known.bottom_k(least).max(), known.top_k(least).min())
    return between & (len(known) >= least)
