"""Cox regression over several imputed tables: pooled for inference, averaged for prediction."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from riskset.core.arrays import Floats, Seed, Vector
from riskset.core.display import Printable
from riskset.core.errors import InputError, listing
from riskset.core.outcome import Outcome
from riskset.models.base import TabularModel
from riskset.models.cox.model import Cox
from riskset.models.cox.regression import HazardRegression
from riskset.models.cox.summary import coefficient_table, headline
from riskset.prepare.discretize import Discretizer
from riskset.prepare.impute import ChainedImputer
from riskset.prepare.table import Predictors


@dataclass(frozen=True, repr=False)
class Pooled(Printable):
    """Estimates combined by Rubin's rules.

    Attributes
    ----------
    df
        Per term, Barnard and Rubin's degrees of freedom.
    missing_share
        Per term, the share of its variance that is due to the missing values.
    """

    terms: tuple[str, ...]
    coef: Floats
    covariance: Floats
    df: Floats
    missing_share: Floats
    n_imputations: int

    def summary(self, level: float = 0.95) -> pl.DataFrame:
        """The columns of `Cox.summary`, with intervals and p from Student's t."""
        se = np.sqrt(self.covariance.diagonal())
        return coefficient_table(self.terms, self.coef, se, level, self.df)

    def _display(self) -> tuple[str, pl.DataFrame | None]:
        heading = f"Pooled over {self.n_imputations} imputations by Rubin's rules; 95% intervals"
        share = pl.Series(self.missing_share, nan_to_null=True)
        return heading, headline(self.summary()).with_columns(missing_share=share)


def pool(fits: Iterable[HazardRegression]) -> Pooled:
    """Combine one Cox or Fine-Gray fit per imputed table by Rubin's rules.

    A term that any fit could not estimate or bound gets no interval.
    """
    fits = list(fits) if isinstance(fits, Iterable) else []
    if len(fits) < 2 or not all(isinstance(fit, HazardRegression) for fit in fits):
        raise InputError(
            "pool needs a list of Cox or FineGray fits: one per imputation, 2 or more."
        )
    for fit in fits:
        check_is_fitted(fit)
        _check_alike(fit, fits[0])
    coefs, m = np.array([fit.coef_ for fit in fits]), len(fits)
    deviations = coefs - coefs.mean(axis=0)
    between = (1 + 1 / m) * deviations.T @ deviations / (m - 1)
    total = np.mean([fit.covariance_ for fit in fits], axis=0) + between
    share = between.diagonal() / total.diagonal()
    complete = max(fits[0].n_events_ - len(share), 1)
    observed = (complete + 1) / (complete + 3) * complete * (1 - share)
    df = 1 / (share**2 / (m - 1) + 1 / observed)
    return Pooled(fits[0].terms_, coefs.mean(axis=0), total, df, share, m)


def _check_alike(fit: HazardRegression, first: HazardRegression) -> None:
    if fit.terms_ != first.terms_:
        odd = sorted(set(fit.terms_) ^ set(first.terms_)) or ["their order"]
        raise InputError(f"The fits differ in their terms ({listing(odd)}). Fit one model to each.")
    if len({(type(f), f.cause_, f.n_rows_, f.n_events_) for f in (fit, first)}) > 1:
        raise InputError("The fits differ in kind, cause, rows or events. Fit one model to each.")
    for (name, knots), (_, first_knots) in zip(_knots(fit), _knots(first), strict=True):
        if not np.array_equal(knots, first_knots):
            raise InputError(
                f"The knots of {name} differ between the imputations, so its coefficients do not "
                "mean the same. Fix them, as in bs(x, knots=[20, 30])."
            )


def _knots(fit: HazardRegression) -> Iterator[tuple[str, Floats]]:
    for coding in fit.expansion_.codings if fit.expansion_ else ():
        if coding.spline is not None:
            yield coding.factor.name, coding.spline.knots


class ImputedCox(TabularModel):
    """Predictions averaged over Cox models, one per imputed table.

    The imputer never sees the outcome, since new patients will have none. That weakens the
    coefficients, so for hazard ratios use `pool` instead.

    Parameters
    ----------
    imputer
        A `ChainedImputer` whose settings to use. This model's `random_state` and `unknown` apply.
    n_bins
        If given, numbers are cut into this many bins after imputing.
    ties, formula, ridge, cause, unknown
        As for `Cox`.
    """

    def __init__(
        self,
        imputer: ChainedImputer | None = None,
        n_bins: int | None = None,
        ties: str = "efron",
        formula: str | None = None,
        ridge: float = 0.0,
        cause: int | None = None,
        unknown: str = "error",
        random_state: Seed = 0,
    ) -> None:
        self.imputer = imputer
        self.n_bins = n_bins
        self.ties = ties
        self.formula = formula
        self.ridge = ridge
        self.cause = cause
        self.unknown = unknown
        self.random_state = random_state

    def fit(self, X: Predictors, y: Outcome, sample_weight: Vector | None = None) -> "ImputedCox":
        """Impute the training rows, and fit a Cox model to each completed table."""
        if not isinstance(self.imputer, ChainedImputer | None):
            raise InputError(f"imputer must be a ChainedImputer, not {self.imputer!r}.")
        _, y, weights = self._learn_inputs(X, y, sample_weight)
        self.imputer_ = clone(self.imputer or ChainedImputer())
        self.imputer_.set_params(random_state=self.random_state, unknown=self.unknown)
        cox = Cox(
            self.ties, formula=self.formula, cause=self.cause_, robust=False, ridge=self.ridge
        )
        discretizers, models = [], []
        for table in self.imputer_.fit_imputations(X):
            if self.n_bins is not None:
                discretizers.append(Discretizer(self.n_bins).fit(table))
                table = discretizers[-1].transform(table)
            models.append(clone(cox).fit(table, y, weights))
            del models[-1]._training  # It would keep every completed table alive.
        self.discretizers_, self.models_ = tuple(discretizers), tuple(models)
        return self

    def predict(self, X: Predictors) -> Floats:
        """The mean over the imputations of the log hazard ratio against the average patient."""
        return self._mean(model.predict(table) for model, table in self._members(X))

    def _incidence(self, X: Predictors, times: Floats) -> Floats:
        members = self._members(X)
        return self._mean(model.predict_incidence(table, times) for model, table in members)

    def _mean(self, values: Iterator[Floats]) -> Floats:
        return sum(values, next(values)) / len(self.models_)

    def _members(self, X: Predictors) -> Iterator[tuple[Cox, pl.DataFrame]]:
        check_is_fitted(self)
        tables = self.imputer_.set_params(unknown=self.unknown).imputations(X)
        for k, (model, table) in enumerate(zip(self.models_, tables, strict=True)):
            yield model, self.discretizers_[k].transform(table) if self.discretizers_ else table
