"""The elastic-net Cox estimator."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl
from sklearn.utils.validation import check_is_fitted

from riskset.core.arrays import Floats, Ints, Vector
from riskset.core.errors import InputError, check_choice, warn
from riskset.core.options import Map, as_count, as_generator, threads
from riskset.core.outcome import Outcome
from riskset.models.base import TabularModel
from riskset.models.baseline import Baseline
from riskset.models.coxnet import path, tuning
from riskset.models.coxnet.solver import Problem, Solver
from riskset.prepare.folds import assign_folds, count_cases
from riskset.prepare.table import Predictors

MAX_RESAMPLES = 100_000


@dataclass(frozen=True)
class _Fit:
    """One cause's model."""

    l1_ratio: float
    penalty: float
    coefs: Floats
    validations: list[tuning.Validation]
    held_out: Floats | None


class CoxNet(TabularModel):
    """Cox regression with an elastic-net penalty, for tables with many columns.

    It minimises `-loglik / n + penalty * (l1_ratio * |b|₁ + (1 - l1_ratio) / 2 * |b|₂²)`, where
    n is the total weight and b the coefficients per standard deviation. Each competing cause
    gets a model of its own.

    Parameters
    ----------
    l1_ratio
        From 0 (ridge) to 1 (lasso), or several to choose from by cross-validation.
    penalty
        A number, several to choose from, or None to choose along the whole path.
    cv
        The number of folds.
    rule
        Take the penalty of least held-out loss ("min"), or the largest within one standard
        error of it ("1se").
    standardize
        Penalise coefficients per standard deviation (True) or per unit (False). "numbers"
        standardises measurements but leaves 0/1 columns as they are.
    unpenalized
        The names of variables that stay in the model unshrunk.
    missing
        "indicator" fills a gap with the training mean and flags it; "error" refuses it.
    n_resamples
        Refits on resampled patients, which give `summary` each coefficient's spread.
    tol
        The search ends at a step that gains less log likelihood than this per coefficient.
        By default from 1e-8 on small tables to 1e-5 on large ones.

    Attributes
    ----------
    coef_
        For the cause of interest, the log hazard ratio per unit of each of `terms_`.
    penalty_, l1_ratio_
        The values used for that cause.
    cv_results_
        l1_ratio, penalty, held-out loss per event and its se; None if nothing was chosen.
    """

    def __init__(
        self,
        l1_ratio: float | Sequence[float] = 0.9,
        penalty: float | Sequence[float] | None = None,
        cv: int = 10,
        *,
        rule: str = "min",
        standardize: bool | str = True,
        unpenalized: Collection[str] = (),
        ties: str = "efron",
        missing: str = "indicator",
        n_resamples: int = 0,
        tol: float | None = None,
        cause: int | None = None,
        unknown: str = "error",
        n_jobs: int | None = -1,
        random_state: int | None = 0,
    ) -> None:
        self.l1_ratio = l1_ratio
        self.penalty = penalty
        self.cv = cv
        self.rule = rule
        self.standardize = standardize
        self.unpenalized = unpenalized
        self.ties = ties
        self.missing = missing
        self.n_resamples = n_resamples
        self.tol = tol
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
        """Fit. Rows with the same value of `groups` are one patient, in folds and resamples."""
        if self._fit(X, y, sample_weight, groups):
            warn(
                f"A penalty of {self.penalty_:.3g} removes every penalised coefficient, so those "
                "variables do not affect the predictions."
            )
        return self

    def _fit(self, X: Predictors, y: Outcome, sample_weight: Vector, groups: Vector) -> bool:
        """Fit, and say whether every penalised coefficient was removed."""
        self._check_options()
        table, y, weights, patient = self._learn_patients(X, y, sample_weight, groups)
        folds = {cause: self._folds(y, cause, patient, weights) for cause in self.causes_}
        self.design_, problem = path.pose(
            table,
            y,
            weights,
            self.cause_,
            l1_ratio=min(path.as_l1_ratios(self.l1_ratio)),
            standardize=self.standardize,
            ties=self.ties,
            unpenalized=self.unpenalized,
            missing=self.missing,
            tol=self.tol,
        )
        problems = [replace(problem, cause=cause) for cause in self.causes_]
        with threads(self.n_jobs, len(y)) as run:
            fits = [self._fit_cause(each, folds[each.cause], run) for each in problems]
            main = fits[self.causes_.index(self.cause_)]
            self.spread_ = self._spread(problem, main, patient, run)
        self.coefs_ = np.column_stack([fit.coefs for fit in fits])
        self.centres_ = problem.columns.means(weights) @ self.coefs_
        self.baseline_ = Baseline.merge(list(map(_hazard, problems, self.coefs_.T)))
        self.l1_ratio_, self.penalty_ = main.l1_ratio, main.penalty
        self.cv_results_, self._held_out = _results(main.validations), main.held_out
        return bool(problem.penalized.any() and not main.coefs[problem.penalized].any())

    @property
    def coef_(self) -> Floats:
        return self.coefs_[:, self.causes_.index(self.cause_)]

    @property
    def terms_(self) -> list[str]:
        return self.design_.names

    def summary(self) -> pl.DataFrame:
        """Each term's log hazard ratio (`estimate`) and `ratio`, for the cause of interest.

        With `n_resamples`, `lower` and `upper` span the middle 95% of the refits, and `selected`
        is the share that kept the term. They show stability, and are not confidence intervals.
        """
        check_is_fitted(self)
        table = pl.DataFrame({"term": self.terms_, "estimate": self.coef_})
        table = table.with_columns(ratio=pl.col("estimate").exp())
        return table if self.spread_ is None else table.hstack(self.spread_)

    def held_out_scores(self) -> Floats:
        """`predict` for each training row, from the fold that left it out."""
        check_is_fitted(self)
        if (scores := getattr(self, "_held_out", None)) is None:
            raise InputError(
                "Held-out scores come from cross-validation, and a model file does not keep "
                "them. Fit the model with penalty=None."
            )
        return scores

    def predict(self, X: Predictors) -> Floats:
        """The log hazard of the cause of interest, less its mean in training."""
        return self._etas(X)[:, self.causes_.index(self.cause_)]

    def _incidence(self, X: Predictors, times: Floats) -> Floats:
        return self.baseline_.incidence(self._etas(X), times)

    def _etas(self, X: Predictors) -> Floats:
        table = self._read(X)
        return self.design_.product(table, self.coefs_) - self.centres_

    @property
    def _has_choice(self) -> bool:
        return self.penalty is None or np.size(self.penalty) * np.size(self.l1_ratio) > 1

    def _check_options(self) -> None:
        check_choice("rule", self.rule, ("min", "1se"))
        if self.penalty is not None:
            path.as_penalties(self.penalty)
        if (self.rule, self.cv) != ("min", 10) and not self._has_choice:
            raise InputError(
                "cv and rule choose among penalties, but only one is given. Leave them out."
            )
        as_count("cv", self.cv, least=2)
        as_count("n_resamples", self.n_resamples, least=0, most=MAX_RESAMPLES)

    def _folds(self, y: Outcome, cause: int, patient: Ints, weights: Floats) -> Ints | None:
        """A rare competing cause gets fewer folds, and none if it has one event."""
        if not self._has_choice:
            return None
        n_folds = self.cv
        if cause != self.cause_:
            if (cases := count_cases(y, cause, patient, weights)) < 2:
                return None
            n_folds = min(n_folds, cases)
        return assign_folds(
            y, n_folds, cause=cause, groups=patient, weights=weights, random_state=self.random_state
        )

    def _fit_cause(self, problem: Problem, fold: Ints | None, run: Map) -> _Fit:
        ratios = path.as_l1_ratios(self.l1_ratio)
        solvers = {ratio: Solver(problem, ratio) for ratio in ratios}
        path.warn_if_unbounded(solvers[ratios[0]], self.design_)
        given = None if self.penalty is None else np.unique(path.as_penalties(self.penalty))[::-1]
        candidates = {
            ratio: tuning.candidate_penalties(solver, ratio) if given is None else given
            for ratio, solver in solvers.items()
        }
        if fold is None:
            validations, ratio, chosen, held_out = [], ratios[0], 0, None
        else:
            validations = [
                tuning.cross_validate(problem, *candidate, fold, run, stop_early=given is None)
                for candidate in candidates.items()
            ]
            best = min(validations, key=lambda validation: validation.loss.min())
            margin = best.se[best.loss.argmin()] if self.rule == "1se" else 0.0
            ratio, chosen = best.l1_ratio, int(np.argmax(best.loss <= best.loss.min() + margin))
            held_out = tuning.held_out_scores(problem, best.coefs[chosen], fold)
        penalty = candidates[ratio][chosen : chosen + 1]
        coefs = path.follow(solvers[ratio], penalty)[0]
        return _Fit(ratio, float(penalty[0]), coefs, validations, held_out)

    def _spread(self, problem: Problem, fit: _Fit, patient: Ints, run: Map) -> pl.DataFrame | None:
        if not self.n_resamples:
            return None
        seeds = as_generator(self.random_state).spawn(self.n_resamples)
        refits = tuning.resample(problem, fit.l1_ratio, fit.penalty, patient, seeds, run)
        lower, upper = np.quantile(refits, [0.025, 0.975], axis=0)
        return pl.DataFrame({"lower": lower, "upper": upper, "selected": (refits != 0).mean(0)})


def _hazard(problem: Problem, coefs: Floats) -> tuple[Floats, Floats]:
    """The event times and the log of the baseline hazard's jumps, at the training means."""
    risk_sets = problem.risk_sets()
    eta = problem.columns.product(np.arange(len(coefs)), coefs)
    fit = risk_sets.evaluate(eta - np.average(eta, weights=problem.weights))
    return risk_sets.times, fit.log_hazard


def _results(validations: list[tuning.Validation]) -> pl.DataFrame | None:
    tables = [
        pl.DataFrame(
            {"l1_ratio": each.l1_ratio, "penalty": each.penalties, "loss": each.loss, "se": each.se}
        )
        for each in validations
    ]
    return pl.concat(tables) if tables else None
