"""The model to pick when you do not want to pick: a blend, weighted on held-out patients."""

from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from itertools import combinations, compress
from typing import Any, Self, TypeAlias

import numpy as np
import polars as pl
from scipy.optimize import minimize
from sklearn.utils.validation import check_is_fitted

from riskset.core.arrays import Floats, Ints, Vector
from riskset.core.errors import InputError, plural
from riskset.core.outcome import Outcome
from riskset.core.progress import step
from riskset.core.risksets import RiskSets
from riskset.metrics import concordance
from riskset.models.base import TabularModel
from riskset.models.baseline import Baseline
from riskset.models.boost import SurvivalBoost
from riskset.models.coxnet import CoxNet
from riskset.models.forest import SurvivalForest
from riskset.models.forest.bins import MAX_CELLS
from riskset.prepare.design import check_cells, distinct_names
from riskset.prepare.folds import count_cases
from riskset.prepare.normal_scores import NormalScores, compact
from riskset.prepare.table import Predictors

_FOLDS = 5
_CASES_FOR_BOOSTING = 30
_CASES_PER_PRODUCT = 30
_MAX_INTERACTING = 24
_MAX_RIDGE_TERMS = 2_000
_TREE_ROWS = 3_000_000  # Trees x rows, which bounds the forest's share of the time.
_PRIOR_SD = 0.15  # Of a weight, about an equal share.


Pairs: TypeAlias = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class _Views:
    """The same rows, as each member sees them."""

    raw: Predictors
    terms: pl.DataFrame
    squares: pl.DataFrame

    def of(self, member: str, pairs: Pairs) -> Predictors:
        if member != "curved":
            return self.terms if member == "linear" else self.raw
        products = [
            compact(f"{a} × {b}", 1.0 * self.terms[a].to_numpy() * self.terms[b].to_numpy())
            for a, b in pairs
        ]
        columns = [*self.terms, *self.squares, *products]
        names = distinct_names(column.name for column in columns)
        return pl.DataFrame(dict(zip(names, columns, strict=True)))


@dataclass(frozen=True)
class Blend:
    """One cause's log hazard: a weighted sum of its members' predictions.

    Attributes
    ----------
    pairs
        The terms whose products the "curved" member sees.
    """

    members: dict[str, Any]
    weights: Floats
    pairs: Pairs

    def eta(self, views: _Views, **settings: Any) -> Floats:
        """The log hazard, with `settings` in place of those that the members were fitted with."""
        total = np.zeros(len(views.terms))
        for (name, member), weight in zip(self.members.items(), self.weights, strict=True):
            adjusted = copy(member).set_params(**settings)
            total += weight * adjusted.predict(views.of(name, self.pairs))
        return total


class AutoSurvival(TabularModel):
    """A blend of elastic nets, a forest and boosting that needs no tuning or preparation.

    Each member scores training patients that it was not fitted on. A Cox model of those scores
    gives the members their weights, and the curves their baseline.

    Attributes
    ----------
    blends_
        Per cause, the `members` that have any weight, by name, and their `weights`.
    horizon_
        With competing causes, the time whose risk `predict` returns.
    """

    def __init__(
        self,
        *,
        cause: int | None = None,
        unknown: str = "error",
        n_jobs: int | None = -1,
        random_state: int | None = 0,
    ) -> None:
        self.cause = cause
        self.unknown = unknown
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: Predictors,
        y: Outcome,
        sample_weight: Vector | None = None,
        groups: Vector | None = None,
    ) -> Self:
        """Fit. Rows with the same value of `groups` are one patient, and are held out together."""
        table, y, weights, patient = self._learn_patients(X, y, sample_weight, groups)
        # Before the nets take their time. A number is held as a score and as its square.
        check_cells(len(table), len(table.variables), MAX_CELLS)
        check_cells(len(table), 2 * sum(each.kind == "number" for each in table.variables))
        if (cases := count_cases(y, self.cause_, patient, weights)) < 2:
            raise InputError(
                f"Only {plural(cases, 'patient')} had an event of cause {self.cause_}, so none can "
                "be held out to weigh the models. Follow more patients."
            )
        weights = weights / weights[weights > 0].mean()
        self.scores_ = NormalScores.learn(table.take(np.flatnonzero(weights)))
        views = _Views(X, *self.scores_.transform(table))
        blends, hazards = [], []
        for cause in self.causes_:
            own = y.copy()
            own["event"] = y["event"] == cause
            members, pairs = self._fit_members(views, own, weights, patient, cause == self.cause_)
            held_out = {name: member.held_out_scores() for name, member in members.items()}
            shares, eta = _weigh(held_out, own, weights)
            used = dict(compress(members.items(), shares))
            blends.append(Blend(used, shares[shares != 0], pairs))
            risk_sets = RiskSets(y, cause, weights)
            hazards.append((risk_sets.times, risk_sets.evaluate(eta).log_hazard))
            if cause == self.cause_:
                self.summary_ = _summarise(held_out, shares, eta, own, weights)
                self.horizon_ = float(np.quantile(risk_sets.times, 0.75))
        self.blends_, self.baseline_ = tuple(blends), Baseline.merge(hazards)
        return self

    def summary(self) -> pl.DataFrame:
        """Each member's `weight` and held-out `concordance`, and last those of the blend."""
        check_is_fitted(self)
        return self.summary_

    def predict(self, X: Predictors) -> Floats:
        """The blended log hazard, or with competing causes the risk by `horizon_`."""
        check_is_fitted(self)
        if len(self.causes_) > 1:
            return self.predict_risk(X, self.horizon_)[:, 0]
        return self._etas(X)[:, 0]

    def _incidence(self, X: Predictors, times: Floats) -> Floats:
        return self.baseline_.incidence(self._etas(X), times)

    def _etas(self, X: Predictors) -> Floats:
        views = _Views(X, *self.scores_.transform(self._read(X)))
        etas = [own.eta(views, unknown=self.unknown, n_jobs=self.n_jobs) for own in self.blends_]
        return np.column_stack(etas)

    def _fit_members(
        self, views: _Views, y: Outcome, weights: Floats, patient: Ints, with_trees: bool
    ) -> tuple[dict[str, Any], Pairs]:
        """The members for one cause, which `y` codes as 1."""
        cases = count_cases(y, 1, patient, weights)
        if cases < 2:
            return {}, ()
        shared: dict[str, Any] = {"n_jobs": self.n_jobs, "random_state": self.random_state}
        folds, narrow = min(_FOLDS, cases), views.terms.width <= _MAX_RIDGE_TERMS
        linear = CoxNet(0.05 if narrow else 0.5, cv=folds, **shared)
        curved = CoxNet(0.9, cv=folds, **shared)
        members: dict[str, Any] = {"linear": linear, "curved": curved}
        if with_trees:
            n_trees = int(np.clip(_TREE_ROWS / len(y), 50, 300))
            members["forest"] = SurvivalForest(n_trees, unknown=self.unknown, **shared)
            if cases >= _CASES_FOR_BOOSTING:
                members["boost"] = SurvivalBoost(unknown=self.unknown, **shared)
        pairs: Pairs = ()
        with step("Fitting the blend's members", len(members)) as advance:
            for name, member in members.items():
                # A net that finds nothing is no cause for a warning here.
                fit = member._fit if isinstance(member, CoxNet) else member.fit
                fit(views.of(name, pairs), y, weights, patient)
                if member is linear:
                    pairs = _strongest_pairs(linear, views.terms, cases)
                advance()
        return members, pairs


def _strongest_pairs(linear: CoxNet, terms: pl.DataFrame, cases: int) -> Pairs:
    """Every pair of the terms that matter most: as many as the events can support."""
    count = min(int(np.sqrt(2 * cases / _CASES_PER_PRODUCT)), _MAX_INTERACTING)
    strength = np.abs(linear.coef_) * [column.std() for column in terms]
    strongest = [j for j in np.argsort(-strength, kind="stable")[:count] if strength[j]]
    return tuple(combinations([terms.columns[j] for j in strongest], 2))


def _weigh(held_out: dict[str, Floats], y: Outcome, weights: Floats) -> tuple[Floats, Floats]:
    """The members' weights, and the blend of their held-out scores.

    On a large table boosting holds out only some rows. So the others are weighed first, on all
    rows, and boosting then takes its share from them.
    """
    eta = np.zeros(len(y))
    if not held_out:
        return np.empty(0), eta
    scores = np.column_stack([each for name, each in held_out.items() if name != "boost"])
    shares = _regress(scores, eta, RiskSets(y, weights=weights), 1 / scores.shape[1], None)
    eta = scores @ shares
    if "boost" not in held_out:
        return shares, eta
    gap = held_out["boost"] - eta
    known = ~np.isnan(gap)
    risk_sets = RiskSets(y[known], weights=weights[known])
    (share,) = _regress(gap[known, None], eta[known], risk_sets, 1 / len(held_out), 1.0)
    return np.append((1 - share) * shares, share), eta + share * np.nan_to_num(gap)


def _regress(
    scores: Floats, offset: Floats, risk_sets: RiskSets, prior: float, most: float | None
) -> Floats:
    """Cox coefficients from 0 to `most`, which stay near `prior` unless the events insist."""

    def loss(coefs: Floats) -> tuple[float, Floats]:
        fit, pull = risk_sets.evaluate(offset + scores @ coefs), (coefs - prior) / _PRIOR_SD**2
        return float(pull @ (coefs - prior)) / 2 - fit.loglik, pull - fit.gradient @ scores

    start = np.full(scores.shape[1], prior)
    bounds = [(0, most)] * len(start)
    return minimize(loss, start, jac=True, bounds=bounds, options={"ftol": 1e-12}).x


def _summarise(
    held_out: dict[str, Floats], shares: Floats, eta: Floats, y: Outcome, weights: Floats
) -> pl.DataFrame:
    """All are scored on the same rows: those that every member held out."""
    scores = [*held_out.values(), eta]
    known = ~np.isnan(scores).any(axis=0)

    def score(values: Floats) -> float | None:
        with suppress(InputError):  # No pair can be compared.
            return concordance(y[known], values[known], weights=weights[known]).estimate
        return None

    return pl.DataFrame(
        {
            "member": [*held_out, "blend"],
            "weight": np.append(shares, shares.sum()),
            "concordance": pl.Series(map(score, scores), dtype=pl.Float64),
        }
    )
