"""What Cox and Fine-Gray regression share: the design, the coefficients and their summary."""

from abc import abstractmethod
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import polars as pl
from sklearn.utils.validation import check_is_fitted

from riskset.core.arrays import Bools, Floats, Vector, as_series
from riskset.core.errors import InputError, check_choice, listing, plural, warn
from riskset.core.frames import as_columns, as_frame
from riskset.core.outcome import Outcome
from riskset.core.risksets import RiskSets
from riskset.models.base import TabularModel
from riskset.models.cox.matrix import Matrix
from riskset.models.cox.shrinkage import penalised, steadied
from riskset.models.cox.solver import Solution
from riskset.models.cox.strata import Hazard
from riskset.models.cox.summary import Description, coefficient_table
from riskset.prepare.design import MAX_DENSE_CELLS, Design
from riskset.prepare.formula import Expansion, Formula
from riskset.prepare.table import UNKNOWN, Predictors, Table, is_matrix

MAX_TERMS = 5_000


class HazardRegression(TabularModel):
    """A model whose log hazard is linear in the columns of a design matrix.

    Attributes
    ----------
    terms_
        The name of each coefficient.
    coef_
        Log hazard ratios, per unit of each term; NaN where not estimable.
    covariance_
        Their covariance, robust if `robust_`; NaN where not estimable or unbounded.
    aliased_, unbounded_
        The terms that are not estimable, and those whose coefficient has no finite best value.
    loglik_, loglik_null_
        The log partial likelihood at `coef_` and at 0.
    means_
        The mean of each term in training, at which `predict` gives 0.
    cause_coefs_
        Terms x `causes_`: the coefficients that predictions use.
    cause_ridges_
        The penalty that each of `causes_` was fitted with. A competing cause gets more than
        `ridge` if it has too few events for its terms.
    """

    formula: str | None
    missing: str
    ridge: float
    robust_: bool

    def predict(self, X: Predictors) -> Floats:
        """The log hazard ratio against a patient at the training means."""
        check_is_fitted(self)
        return self._linear_predictors(X, self.cause_coefs_[:, self.causes_.index(self.cause_)])

    def summary(self, level: float = 0.95) -> pl.DataFrame:
        """A row per term: the log hazard ratio, its interval and p, then the ratio itself.

        A term that is not estimable has only nulls. An unbounded one has no interval or p.
        """
        check_is_fitted(self)
        se = np.sqrt(np.maximum(self.covariance_.diagonal(), 0))
        return coefficient_table(self.terms_, self.coef_, se, level)

    def design_matrix(self, X: Predictors) -> Floats:
        """The value of each of `terms_` in each row of X."""
        return self.design_.dense(self._expand(self._read(X)))

    def describe(self) -> Description:
        """The fit in words, over its hazard ratios. This is what `print` shows."""
        table = self.summary()
        of_cause = f" of cause {self.cause_}" if len(self.causes_) > 1 else ""
        lines = [
            f"{self._title()}: {plural(self.n_rows_, 'row')}, "
            f"{plural(self.n_events_, 'event')}{of_cause}",
            f"Log partial likelihood {self.loglik_:.2f} ({self.loglik_null_:.2f} with no terms); "
            f"95% intervals from {'robust' if self.robust_ else 'model-based'} errors",
        ]
        if self.ridge:
            lines.append(f"Ratios are shrunk towards 1 by ridge={self.ridge:g}")
        if constant := [*self.aliased_, *self._single_levels()]:
            lines.append(f"Not estimable: {listing(constant)}")
        if self.unbounded_:
            lines.append(f"Unbounded, so only the direction counts: {listing(self.unbounded_)}")
        if not self.converged_:
            lines.append("The fit did not converge")
        return Description(tuple(lines), table)

    def __str__(self) -> str:
        return repr(self.describe()) if hasattr(self, "coef_") else repr(self)

    def _repr_mimebundle_(self, **options: Any) -> Any:
        if not hasattr(self, "coef_"):
            return super()._repr_mimebundle_(**options)
        return {"text/plain": str(self), "text/html": self.describe()._repr_html_()}

    @abstractmethod
    def _title(self) -> str:
        """The method's name, for the print-out."""

    def _learn_design(
        self,
        X: Predictors,
        y: Outcome,
        sample_weight: Vector | None,
        groups: Vector | None,
        skip: Collection[str] = (),
    ) -> tuple[Table, Outcome, Floats]:
        """Check the arguments of `fit`, and learn the terms from all columns but `skip`."""
        if not isinstance(self.ridge, int | float | np.number) or not 0 <= self.ridge < np.inf:
            raise InputError(f"ridge must be a number, 0 or more, not {self.ridge!r}.")
        check_choice("unknown", self.unknown, UNKNOWN)
        if is_matrix(X) and (skip or self.formula is not None):
            raise InputError("formula and strata name columns, so X must be a frame.")
        formula = None if self.formula is None else Formula.parse(self.formula)
        if formula is not None:
            table = formula.learn_table(X)
        elif skip:
            others = {name: c for name, c in as_columns(X, "X").items() if name not in skip}
            table = Table.learn(others or np.empty((len(as_frame(X, "X", skip)), 0)))
        else:
            table = Table.learn(X)
        y, weights = self._learn_outcome(y, len(table), sample_weight)
        if groups is not None:
            table.refuse_identifiers(as_series(groups, "groups", len(y)).n_unique())
        self.schema_ = table.schema
        self.expansion_ = None if formula is None else Expansion.learn(formula, table, self.missing)
        table = self._expand(table)
        self.design_ = Design.learn(table, self.missing)
        self.terms_ = tuple(self.design_.names)
        if len(self.terms_) > MAX_TERMS or len(table) * len(self.terms_) > MAX_DENSE_CELLS:
            raise InputError(
                f"The model would have {len(table):,} rows by {len(self.terms_):,} terms; the "
                f"limits are {MAX_TERMS:,} terms and {MAX_DENSE_CELLS:,} cells. "
                "Use fewer variables, or CoxNet."
            )
        return table, y, weights

    def _expand(self, table: Table) -> Table:
        return table if self.expansion_ is None else self.expansion_.expand(table)

    def _matrix(self, table: Table, weights: Floats) -> Matrix:
        return Matrix(self.design_.columns(table), len(self.terms_), weights)

    def _solve_causes(self, matrix: Matrix, every: Mapping[int, RiskSets]) -> Solution:
        """Fit each cause on its risk sets for prediction, and return the one of interest."""
        fits = {
            cause: (penalised(matrix, sets, self.ridge), self.ridge)
            if cause == self.cause_
            else steadied(matrix, sets, self.ridge)
            for cause, sets in every.items()
        }
        self.cause_coefs_ = np.column_stack([solution.coef for solution, _ in fits.values()])
        self.cause_ridges_ = tuple(float(ridge) for _, ridge in fits.values())
        self.means_ = matrix.means
        to_means = (matrix.means - matrix.offsets) @ self.cause_coefs_
        self.hazards_ = tuple(
            Hazard(sets.times, fits[cause][0].likelihood.log_hazard + shift, sets.bounds)
            for (cause, sets), shift in zip(every.items(), to_means, strict=True)
        )
        return fits[self.cause_][0]

    def _linear_predictors(self, X: Predictors, coefs: Floats) -> Floats:
        return self.design_.product(self._expand(self._read(X)), coefs) - self.means_ @ coefs

    def _keep(self, solution: Solution, covariance: Floats, is_event: Bools) -> None:
        """Note the fit for the cause of interest, and warn of what cannot be taken as it looks."""
        terms = np.array(self.terms_, dtype=object)
        self.aliased_ = tuple(terms[solution.aliased])
        self.unbounded_ = tuple(terms[solution.unbounded])
        self.covariance_ = self._masked(covariance)
        self.coef_ = np.where(solution.aliased, np.nan, solution.coef)
        self.loglik_, self.loglik_null_ = solution.likelihood.loglik, solution.loglik_null
        self.converged_ = solution.converged
        self.n_rows_, self.n_events_ = len(is_event), int(is_event.sum())
        if constant := [*self.aliased_, *self._single_levels()]:
            warn(
                f"Not estimable: {listing(constant)}. Each is constant among those at risk, "
                "or follows from earlier terms, and is left out of the model."
            )
        if self.unbounded_:
            warn(
                f"The coefficient of {listing(self.unbounded_)} is unbounded, as when a level has "
                "no events, so a Wald interval is meaningless and none is given. Merge levels, "
                "look for extreme values, or set ridge=1 to shrink it."
            )
        elif not self.converged_:
            warn(
                "The fit did not converge, so its estimates are unreliable. "
                "Look for extreme values, use fewer terms, or set ridge=1."
            )

    def _single_levels(self) -> list[str]:
        """The categories that have no term, because every row is at the reference level."""
        return [
            variable.name
            for variable in self.schema_.variables
            if len(variable.levels) == 1 and f"{variable.name}[missing]" not in self.terms_
        ]

    def _masked(self, covariance: Floats) -> Floats:
        void = np.isin(self.terms_, (*self.aliased_, *self.unbounded_))
        return np.where(void | void[:, None], np.nan, covariance)
