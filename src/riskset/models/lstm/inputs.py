"""From visit sequences to the arrays that the network reads.

The network reports on a patient at one or more *states*, each a number of visits seen. A forecast
has one state, after the whole history. Only per-visit training has one at each later visit too.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from riskset.core.arrays import Floats, Ints
from riskset.core.errors import InputError, listing, plural, warn
from riskset.core.outcome import Outcome
from riskset.core.sequences import VisitSequences, gather, offsets_of, owners_of, ranks_of
from riskset.core.settings import DAYS_PER_YEAR
from riskset.models.lstm.vocabulary import UNKNOWN, Vocabulary

Singles = NDArray[np.float32]

TIMING_FEATURES = 4

_RECORDS_TO_JUDGE_CODING = 100


@dataclass(frozen=True)
class Inputs:
    """Patients own runs of visits and of states; visits own runs of tokens.

    Attributes
    ----------
    timing
        Per visit: its gap, the time since the first, its number and its day, all compressed.
    seen
        Per state, the number of visits behind it.
    context
        Per state, what joins the LSTM's output: time since the last visit, age and sex.
    """

    patient_offsets: Ints
    visit_offsets: Ints
    state_offsets: Ints
    tokens: Ints
    timing: Singles
    seen: Ints
    context: Singles

    def __len__(self) -> int:
        return len(self.patient_offsets) - 1

    @property
    def lengths(self) -> Ints:
        return np.diff(self.patient_offsets)

    def take(self, rows: Ints) -> "Inputs":
        """The given patients."""
        visits, patient_offsets = gather(self.patient_offsets, rows)
        tokens, visit_offsets = gather(self.visit_offsets, visits)
        states, state_offsets = gather(self.state_offsets, rows)
        return Inputs(
            patient_offsets,
            visit_offsets,
            state_offsets,
            self.tokens[tokens],
            self.timing[visits],
            self.seen[states],
            self.context[states],
        )


@dataclass(frozen=True)
class Sample:
    """Encoded patients, their outcome, weights of mean 1, and their linear term by cause."""

    inputs: Inputs
    y: Outcome
    weights: Floats
    linear: Floats

    def take(self, rows: Ints) -> "Sample":
        return Sample(self.inputs.take(rows), self.y[rows], self.weights[rows], self.linear[rows])

    def add_linear(self, outputs: Floats) -> Floats:
        """The network's outputs for these patients' states, with their linear term added."""
        return outputs + self.linear[owners_of(self.inputs.state_offsets), :, None]


@dataclass(frozen=True)
class Encoder:
    """What was learned about the inputs from the training patients' histories.

    Attributes
    ----------
    age
        The mean and standard deviation, or None if age is not used.
    sexes
        The recorded sexes; empty if sex is not used.
    known_share
        The share of training records whose code is in the vocabulary.
    """

    vocabulary: Vocabulary
    max_visits: int | None
    max_codes: int | None
    time_inputs: bool
    age: tuple[float, float] | None
    sexes: tuple[str, ...]
    known_share: float

    @classmethod
    def learn(
        cls,
        X: VisitSequences,
        *,
        max_visits: int | None,
        max_codes: int | None,
        min_patients: int,
        lab_bins: int,
        time_inputs: bool,
        sexes: tuple[str, ...],
        demographics: bool,
    ) -> "Encoder":
        history = X.history().limited(max_visits, max_codes)
        if not len(history.codes):
            raise InputError(
                "No training patient has a visit on or before the prediction time, so there is "
                "nothing to learn from. Check the index date, or predict from a later landmark."
            )
        vocabulary = Vocabulary.learn(history, min_patients, lab_bins)
        ages = X.patients["age"].drop_nulls().to_numpy()
        uses_age = demographics and len(np.unique(ages)) > 1
        return cls(
            vocabulary,
            max_visits,
            max_codes,
            time_inputs,
            age=(float(ages.mean()), float(ages.std())) if uses_age else None,
            sexes=sexes if demographics else (),
            known_share=float(np.mean(vocabulary.lookup(X.code_names)[history.codes] != UNKNOWN)),
        )

    @property
    def context_features(self) -> int:
        return self.time_inputs + (self.age is not None) + len(self.sexes)

    def check(self, X: VisitSequences, unknown: str) -> None:
        """Check that new patients are recorded as the training patients were."""
        has_labs = np.isin(self.vocabulary.lookup(X.code_names), self.vocabulary.labs).any()
        used = {"age": self.age is not None, "sex": self.sexes, "value": has_labs}
        if lacking := [column for column in X.absent if used.get(column)]:
            raise InputError(
                f"The model uses {listing(lacking)}, but the sequences were built with no such "
                "column. Add it, with nulls where it is not known."
            )
        sex, known = X.patients["sex"].drop_nulls(), self.sexes
        if known and unknown == "error" and len(unseen := sex.filter(~sex.is_in(known))):
            raise InputError(
                f"sex is {listing(unseen.unique().sort())} in {plural(len(unseen), 'row')}, which "
                f"training did not see. Recode to {listing(known)}, or set unknown='missing'."
            )
        records, strange = int((X.days <= 0).sum()), self.vocabulary.unknown_codes(X)
        share = 1 - strange["records"].sum() / max(records, 1)
        if records >= _RECORDS_TO_JUDGE_CODING and share < self.known_share / 4:
            warn(
                f"The model knows the code of {share:.0%} of these records, against "
                f"{self.known_share:.0%} in training. Check the coding of "
                f"{listing(strange['code'])}."
            )

    def encode(self, X: VisitSequences, steps: Ints | None = None) -> Inputs:
        """Encode the history and, to train on `steps` per patient, the visits before the last."""
        X = X.history() if steps is None else _before_last_step(X, steps)
        X = X.limited(self.max_visits, self.max_codes)
        tokens, visit_offsets = self.vocabulary.tokenize(X)
        past = X.history_counts()
        state_offsets = offsets_of(1 + X.visit_counts - past)
        patient, later = owners_of(state_offsets), ranks_of(state_offsets)
        seen = past[patient] + later
        last_visit = np.append(0.0, X.visit_days)[X.patient_offsets[patient] + seen] * (seen > 0)
        today = np.maximum(last_visit, 0)
        context = [_months(today - last_visit)] if self.time_inputs else []
        if self.age is not None:
            age = X.patients["age"].to_numpy()[patient] + today / DAYS_PER_YEAR
            context.append(np.nan_to_num((age - self.age[0]) / self.age[1]))
        context += [X.patients["sex"].eq_missing(sex).to_numpy()[patient] for sex in self.sexes]
        return Inputs(
            X.patient_offsets,
            visit_offsets,
            state_offsets,
            tokens,
            _timing(X),
            seen,
            np.array(context, np.float32).reshape(len(context), len(seen)).T,
        )


def _months(days: Floats) -> Floats:
    """Time on a scale that is linear within a month and logarithmic beyond, about 1 at a year."""
    return np.arcsinh(days / 30) / 3


def _timing(X: VisitSequences) -> Singles:
    number, days = ranks_of(X.patient_offsets), X.visit_days
    timing = np.empty((len(days), TIMING_FEATURES), np.float32)
    timing[:, 0] = _months(np.diff(days, prepend=0.0) * (number > 0))
    timing[:, 1] = _months(days - days[np.arange(len(days)) - number])
    timing[:, 2] = np.log1p(number) / 2
    timing[:, 3] = _months(days)
    return timing


def _before_last_step(X: VisitSequences, steps: Ints) -> VisitSequences:
    """The history and the first `steps - 1` later visits: step t is predicted from t - 1."""
    past = X.history_counts()
    if (short := steps - 1 > X.visit_counts - past).any():
        raise InputError(
            f"With head='visit', y counts visits, but {plural(int(short.sum()), 'patient')} had "
            f"fewer after day 0 than their times ({listing(steps[short])}) imply. Build the "
            "sequences through the end of follow-up, and pass X.in_visits(y)."
        )
    X = _without_backdating(X)
    wanted = ranks_of(X.patient_offsets) < np.repeat(
        past + np.maximum(steps - 1, 0), X.visit_counts
    )
    return X.filter(np.repeat(wanted, np.diff(X.visit_offsets)))


def _without_backdating(X: VisitSequences) -> VisitSequences:
    """Move what a long stay recorded after day 0 to the first visit by which it was known."""
    visit, patient = owners_of(X.visit_offsets), owners_of(X.record_offsets)
    late = X.days > np.maximum(X.visit_days[visit], 0)
    # Complex numbers sort as pairs: by patient, then by day.
    starts = owners_of(X.patient_offsets) + 1j * X.visit_days
    visit[late] = np.searchsorted(starts, patient[late] + 1j * X.days[late])
    kept = np.flatnonzero(visit < X.patient_offsets[patient + 1])
    kept = kept[np.argsort(visit[kept], kind="stable")]
    return replace(
        X,
        visit_offsets=offsets_of(np.bincount(visit[kept], minlength=len(X.visit_days))),
        days=X.days[kept],
        codes=X.codes[kept],
        values=X.values[kept],
    )
