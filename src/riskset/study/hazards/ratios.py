"""A Cox fit as a report shows it: labelled ratios in round steps, with what to beware of."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from riskset.core.arrays import Floats
from riskset.core.errors import held_warnings
from riskset.core.outcome import Outcome
from riskset.models.cox import Cox
from riskset.study.results import Document
from riskset.study.sharing.disclosure import Disclosure, count_unusual
from riskset.study.terms import RATIOS, commonest_first, round_step

GROUP = "(group)"  # The exposure group's column among the features.
LEAST_EVENTS = 10
_EVENTS_PER_TERM = 5


def fit_cox(X: pl.DataFrame, y: Outcome, formula: str | None = None) -> Cox:
    """The outcome's cause-specific hazard. The report, not a warning, names unusable terms."""
    model = Cox(missing="indicator", unknown="missing", formula=formula, cause=1)
    with held_warnings():
        return model.fit(X.with_columns(commonest_first(c) for c in X if c.dtype == pl.String), y)


@dataclass(frozen=True)
class HazardRatios:
    """A fitted `model`, and its `table` of ratios, each for a rise of `per` in its term.

    `patients` counts those who differ from the term's commonest value. `ph_p` tests that all
    ratios are constant over time.
    """

    model: Cox
    table: pl.DataFrame
    ph_p: float | None

    @classmethod
    def fit(
        cls, X: pl.DataFrame, y: Outcome, labels: Mapping[str, str], formula: str | None = None
    ) -> "HazardRatios":
        model = fit_cox(X, y, formula)
        columns = model.design_matrix(X).T
        per = np.array([1 if formula else round_step(column) for column in columns])
        summary = model.summary()
        finite = pl.col("se").is_not_null()
        table = summary.select(
            "term",
            pl.Series("label", _labels(model, labels, per), pl.String),
            pl.Series("per", per, pl.Float64),
            pl.Series("patients", [count_unusual(column) for column in columns], pl.Int64),
            *(pl.when(finite).then(pl.col(name) ** pl.Series(per)).alias(name) for name in RATIOS),
            "p",
        )
        tested = table["p"].count() and model.n_events_ > len(table)
        return cls(model, table, model.ph_test()["p"][-1] if tested else None)

    def shareable(self, disclosure: Disclosure) -> Document:
        """The rows that rest on enough patients, and the cautions that go with them."""
        rare = pl.col("patients").is_between(1, disclosure.min_count - 1)
        shown = self.table.filter(~rare).drop("patients")
        cautions = []
        if self.model.n_events_ < _EVENTS_PER_TERM * len(self.table):
            cautions.append(
                f"There are fewer than {_EVENTS_PER_TERM} events for each term of the model, "
                "so its ratios are unstable. Use fewer variables."
            )
        if not self.model.converged_:
            cautions.append("The fit did not converge, so its ratios should not be used.")
        return {
            "terms": shown,
            "hidden_terms": self.table.filter(rare)["label"],
            "ph_p": self.ph_p,
            "cautions": cautions,
        }


def _labels(model: Cox, labels: Mapping[str, str], per: Floats) -> list[str]:
    if model.formula:
        return list(model.terms_)
    worded = []
    for term, step in zip(model.design_.terms, per, strict=True):
        variable = model.schema_.variables[term.variable]
        name = labels.get(variable.name, variable.name)
        if term.kind == "level":
            name += f": {variable.levels[term.level]} against {variable.levels[0]}"
        elif term.kind == "missing":
            name += ": missing"
        elif variable.kind == "number":
            name += f", per {step:g}"
        worded.append(name)
    return worded
