"""A Cox model for each transition between states."""

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from riskset.core.arrays import Floats, Ints, Vector, as_times, level_names
from riskset.core.display import Printable
from riskset.core.errors import InputError, check_choice, held_warnings, listing, plural, warn
from riskset.core.frames import Frame, as_frame
from riskset.core.outcome import Outcome
from riskset.core.risksets import RiskSets
from riskset.curves.steps import nudged
from riskset.curves.transitions import Stays, state_positions
from riskset.models.baseline import Baseline
from riskset.models.cox import Cox
from riskset.models.cox.matrix import Matrix
from riskset.models.cox.shrinkage import EVENTS_PER_TERM, steadied
from riskset.models.state_flow import flow
from riskset.prepare.design import Design
from riskset.prepare.formula import Expansion, Formula
from riskset.prepare.table import UNKNOWN, Table

_ID = "patient_id"


class MultiStateCox(BaseEstimator):
    """Cox regression of each transition, among those in its source state, on one clock.

    Every transition that occurs gets its own coefficients and baseline hazard. The arguments are
    those of `Cox`.

    Attributes
    ----------
    states_, transitions_
        The states in order, and the source and target of each transition.
    fits_
        The `Cox` fit of each of `transitions_`, which `summary` shows.
    predictors_
        The fit that predictions use. It has a ridge penalty where the transition has fewer than
        five events a term, or a coefficient with no finite best value.
    """

    def __init__(
        self,
        ties: str = "efron",
        missing: str = "error",
        formula: str | None = None,
        unknown: str = "error",
    ) -> None:
        self.ties = ties
        self.missing = missing
        self.formula = formula
        self.unknown = unknown

    def fit(self, X: Frame, transitions: Frame) -> "MultiStateCox":
        """Fit every transition in rows of `patient_id, from, to, entry, time`.

        X has a row per patient, matched by its column `patient_id`. Without that column it has a
        row per row of `transitions`, so its values may change from stay to stay.
        """
        stays, frame = Stays.read(transitions), as_frame(X, "X")
        if not (pairs := stays.pairs()):
            raise InputError("No row has a transition, so there is nothing to learn from.")
        owners = _owners(frame, as_frame(transitions, "transitions", [_ID]).to_series())
        design = self._learn_design(frame.drop(_ID, strict=False))
        fits, predictors = [], []
        for source, target in pairs:
            rows, y = stays.at_risk_of(source, target)
            terms = {name: values[owners[rows]] for name, values in design.items()}
            # Only a patient who makes one transition twice gives it dependent events.
            repeats = np.bincount(stays.patient[rows], y["event"]).max() > 1
            with held_warnings():  # Named by transition below.
                fit = Cox(self.ties).fit(terms, y, groups=stays.patient[rows] if repeats else None)
                fits.append(fit)
                predictors.append(_steady(fit, terms, y))
        self.states_, self.max_time_ = stays.states, float(stays.y["time"].max())
        self.transitions_ = tuple((stays.states[a], stays.states[b]) for a, b in pairs)
        self.fits_, self.predictors_ = tuple(fits), tuple(predictors)
        if cautions := self._cautions():
            warn(" ".join(f"{caution}." for caution in cautions))
        return self

    def summary(self, level: float = 0.95) -> pl.DataFrame:
        """`from, to, events` and the columns of `Cox.summary`, a row per transition and term.

        A term with no finite estimate has only nulls.
        """
        check_is_fitted(self)
        return pl.concat(
            fit.summary(level).select(
                pl.lit(source).alias("from"),
                pl.lit(target).alias("to"),
                pl.lit(fit.n_events_, pl.Int64).alias("events"),
                "term",
                pl.when(pl.col("se").is_not_null() & fit.converged_).then(pl.exclude("term")),
            )
            for (source, target), fit in zip(self.transitions_, self.fits_, strict=True)
        )

    def predict_states(
        self, X: Frame, times: Vector | float, state: str | Vector, start: float = 0.0
    ) -> Floats:
        """The chance of being in each state: `states_` x patients x times, summing to 1.

        `state` is where the patients are at the time `start`: one name, or a name for each.
        """
        check_is_fitted(self)
        asked, start = as_times(times), as_times([start], "start")[0]
        if (outside := (nudged(asked) < start) | (nudged(asked, -1) > self.max_time_)).any():
            raise InputError(
                f"The states are unknown at {listing(asked[outside])}. Ask for times from the "
                f"start, {start:g}, to the end of follow-up in training, {self.max_time_:g}."
            )
        terms = self._terms(self.schema_.read(X, self.unknown))
        eta = np.column_stack([fit.predict(terms) for fit in self.predictors_])
        names = [state] * len(eta) if np.ndim(state) == 0 else state
        initial = np.eye(len(self.states_))[state_positions(names, self.states_, "state")]
        if len(initial) != len(eta):
            raise InputError(f"state has {len(initial):,} values, but X has {len(eta):,} rows.")
        baseline = Baseline.merge([fit.hazards_[0].within(0) for fit in self.predictors_])
        pairs = np.array([[self.states_.index(name) for name in p] for p in self.transitions_])
        ascending, position = np.unique(asked, return_inverse=True)
        return flow(baseline, pairs, eta, initial, start, ascending)[:, :, position]

    def describe(self) -> Printable:
        """The fits in words, over their hazard ratios. This is what `print` shows."""
        table = self.summary().drop("estimate", "se", "lower", "upper")
        heading = (
            f"Cox regression of {plural(len(self.fits_), 'transition')} "
            f"({self.ties.title()} ties), with 95% intervals"
        )
        return _Description("\n".join([heading, *self._cautions()]), table)

    def __str__(self) -> str:
        return repr(self.describe()) if hasattr(self, "fits_") else repr(self)

    def _learn_design(self, frame: pl.DataFrame) -> dict[str, Floats]:
        """One design serves all transitions, so each knows every level and spline knot."""
        check_choice("unknown", self.unknown, UNKNOWN)
        if not frame.width:
            raise InputError("X has no variables. Without any, use state_probabilities.")
        if self.formula is None:
            if {"to", "time"} <= set(frame.columns):
                raise InputError(
                    "X holds 'to' and 'time', which are what the model is to predict. "
                    "Keep only the variables, or name them in formula=."
                )
            table, self.expansion_ = Table.learn(frame), None
        else:
            formula = Formula.parse(self.formula)
            table = Table.learn(as_frame(frame, "X", formula.columns), formula.categories)
            self.expansion_ = Expansion.learn(formula, table, self.missing)
        self.schema_ = table.schema
        self.design_ = Design.learn(self._expand(table), self.missing)
        return self._terms(table)

    def _expand(self, table: Table) -> Table:
        return table if self.expansion_ is None else self.expansion_.expand(table)

    def _terms(self, table: Table) -> dict[str, Floats]:
        return dict(zip(self.design_.names, self.design_.dense(self._expand(table)).T, strict=True))

    def _cautions(self) -> list[str]:
        names = [f"{source} to {target}" for source, target in self.transitions_]
        shrunk = [name for name, fit in zip(names, self.predictors_, strict=True) if fit.ridge]
        cautions = [
            f"Not estimable for {name}: {listing(void)}"
            for name, fit in zip(names, self.fits_, strict=True)
            if (void := (fit.aliased_ + fit.unbounded_ if fit.converged_ else fit.terms_))
        ]
        if shrunk:
            cautions.append(
                f"Events are sparse for {listing(shrunk)}, so predictions use shrunken ratios"
            )
        return cautions


class _Description(Printable):
    def __init__(self, heading: str, table: pl.DataFrame) -> None:
        self._shown = heading, table

    def _display(self) -> tuple[str, pl.DataFrame]:
        return self._shown


def _owners(X: pl.DataFrame, patients: pl.Series) -> Ints:
    """The row of X that describes each stay."""
    if _ID not in X.columns:
        if len(X) != len(patients):
            raise InputError(
                f"X has {len(X):,} rows but transitions has {len(patients):,}. "
                f"If X has a row per patient, give it the column {_ID!r}."
            )
        return np.arange(len(X))
    ids = level_names(X[_ID])
    if len(repeated := ids.filter(ids.is_duplicated()).unique(maintain_order=True)):
        raise InputError(
            f"X has several rows for the patients {listing(repeated)}. Keep one each, or drop "
            f"{_ID!r} and give a row per row of transitions."
        )
    wanted = level_names(patients).to_frame()
    found = wanted.join(ids.to_frame().with_row_index(), _ID, "left", maintain_order="left")
    if len(absent := found.filter(pl.col("index").is_null())[_ID].unique(maintain_order=True)):
        raise InputError(f"X has no row for the patients {listing(absent)}. Add them.")
    return found["index"].to_numpy()


def _steady(fit: Cox, terms: dict[str, Floats], y: Outcome) -> Cox:
    """The fit itself if it is safe to predict from, or else one with the likeliest penalty."""
    if fit.converged_ and not fit.unbounded_ and fit.n_events_ >= EVENTS_PER_TERM * len(terms):
        return fit
    weights = np.ones(len(y))
    matrix = Matrix(iter(terms.values()), len(terms), weights)
    ridge = steadied(matrix, RiskSets(y, 1, weights, None, fit.ties), 0.0)[1]
    return Cox(fit.ties, ridge=ridge).fit(terms, y)
