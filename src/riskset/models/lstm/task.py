"""A training run before its first step: the split, and all that is learned beside the weights."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from riskset.core.arrays import Bools, Floats, Ints
from riskset.core.errors import InputError
from riskset.core.outcome import Outcome
from riskset.core.sequences import VisitSequences
from riskset.models.lstm.architecture import Architecture, Weights
from riskset.models.lstm.batches import shuffled
from riskset.models.lstm.embeddings import align
from riskset.models.lstm.heads import HEADS, CoxHead, Head, VisitHead
from riskset.models.lstm.inputs import Encoder, Sample
from riskset.models.lstm.linear import LinearTerm
from riskset.prepare.folds import assign_folds

if TYPE_CHECKING:
    from riskset.models.lstm.estimator import SurvivalLSTM

_INTERVALS = 8


@dataclass(frozen=True)
class Schedule:
    """How the weights are moved."""

    batch_size: int
    accumulation: int
    learning_rate: float
    weight_decay: float
    embedding_pull: float
    dropout: float
    clip_norm: float | None
    patience: int
    seed: int


@dataclass(frozen=True)
class Task:
    """Everything that decides a run. `frozen` are the tokens whose embeddings stay fixed."""

    encoder: Encoder
    linear: LinearTerm | None
    architecture: Architecture
    head: Head
    cause: int
    schedule: Schedule
    training: Sample
    validation: Sample | None
    start: Weights
    frozen: Ints
    embedding_coverage: float

    @property
    def samples(self) -> list[Sample]:
        return [sample for sample in (self.training, self.validation) if sample is not None]

    def batches(self, rng: np.random.Generator) -> list[Ints]:
        """One epoch's batches of training rows."""
        # A Cox batch is its own risk set. Sorting by length would hide what length predicts.
        similar = not isinstance(self.head, CoxHead)
        lengths = self.training.inputs.lengths
        return shuffled(lengths, self.schedule.batch_size, rng, similar=similar)

    def fingerprint(self) -> str:
        """A digest of the data and settings, by which a checkpoint knows its own run."""
        settings = (
            self.architecture,
            type(self.head).__name__,
            self.cause,
            self.schedule,
            self.linear is None,
        )
        digest = hashlib.sha256(repr(settings).encode())
        arrays: list[NDArray[Any]] = [self.frozen, *self.start.values()]
        for sample in self.samples:
            arrays += [sample.y, sample.weights, *vars(sample.inputs).values()]
        for array in arrays:
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()


def prepare(model: SurvivalLSTM, X: VisitSequences, y: Outcome, weights: Floats) -> Task:
    """Split the patients first, then learn from the training part alone."""
    if model.head == "visit":
        VisitHead.check(y)
    counted, held_out = weights > 0, validation_rows(model, X, y, weights)
    parts = [rows for rows in (counted & ~held_out, counted & held_out) if rows.any()]
    weights = weights / weights[counted].mean()
    encoder = Encoder.learn(
        X[parts[0]],
        max_visits=model.max_visits,
        max_codes=model.max_codes,
        min_patients=model.min_patients,
        lab_bins=model.lab_bins,
        time_inputs=model.time_inputs,
        sexes=tuple(X.patients["sex"].drop_nulls().unique().sort()),
        demographics=model.demographics,
    )
    samples = [_sample(model, encoder, X[rows], y[rows], weights[rows]) for rows in parts]
    linear = None
    if model.linear_term:
        patients = X.patients["patient_id"].filter(parts[0])
        linear = LinearTerm.learn(samples[0], patients, model.causes_, model.random_state)
        samples = [replace(sample, linear=linear.predict(sample.inputs)) for sample in samples]
    intervals = model.intervals or _INTERVALS
    head = HEADS[model.head].learn(samples[0], model.causes_, intervals, model.max_time_)
    architecture = _architecture(model, encoder, head)
    start = architecture.initial_weights(np.random.default_rng(model.random_state))
    pretrained: Ints = np.empty(0, np.int64)
    if model.embeddings is not None:
        pretrained, vectors = align(model.embeddings, encoder.vocabulary, model.embedding_size)
        start["embedding"][pretrained] = vectors
    return Task(
        encoder=encoder,
        linear=linear,
        architecture=architecture,
        head=head,
        cause=model.cause_,
        schedule=_schedule(model, len(samples[0].y)),
        training=samples[0],
        validation=samples[1] if len(samples) > 1 else None,
        start=start,
        frozen=pretrained if model.freeze_embeddings else pretrained[:0],
        embedding_coverage=len(pretrained) / max(len(encoder.vocabulary.codes), 1),
    )


def validation_rows(model: SurvivalLSTM, X: VisitSequences, y: Outcome, weights: Floats) -> Bools:
    """A share of the patients with its share of the events. A patient's rows stay together."""
    if not model.validation_fraction:
        return np.zeros(len(y), bool)
    parts = round(1 / model.validation_fraction)
    try:
        folds = assign_folds(
            y,
            parts,
            cause=model.cause_,
            groups=X.patients["patient_id"],
            weights=weights,
            random_state=model.random_state,
        )
    except InputError as error:
        raise InputError(
            f"Fewer than {parts} patients had an event of cause {model.cause_}, too few to set one "
            "aside for early stopping. Follow more patients, or use Cox."
        ) from error
    return folds == 0


def _sample(
    model: SurvivalLSTM, encoder: Encoder, X: VisitSequences, y: Outcome, weights: Floats
) -> Sample:
    steps = y["time"].astype(np.int64) if model.head == "visit" else None
    return Sample(encoder.encode(X, steps), y, weights, np.zeros((len(y), len(model.causes_))))


def _architecture(model: SurvivalLSTM, encoder: Encoder, head: Head) -> Architecture:
    return Architecture(
        tokens=len(encoder.vocabulary),
        embedding_size=int(model.embedding_size),
        hidden_size=int(model.hidden_size),
        layers=int(model.layers),
        pooling=model.pooling,
        time_inputs=model.time_inputs,
        context_features=encoder.context_features,
        causes=len(head.causes),
        width=head.width,
    )


def _schedule(model: SurvivalLSTM, patients: int) -> Schedule:
    return Schedule(
        batch_size=model.batch_size or min(max(patients // 50, 32), 128),
        accumulation=model.accumulation,
        learning_rate=float(model.learning_rate),
        weight_decay=model.weight_decay,
        embedding_pull=model.shrinkage / patients,
        dropout=model.dropout,
        clip_norm=model.clip_norm,
        patience=model.patience,
        seed=model.random_state,
    )
