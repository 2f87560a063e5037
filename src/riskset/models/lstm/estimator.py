"""The scikit-learn estimator."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from riskset.core.arrays import Floats, Vector
from riskset.core.display import axes
from riskset.core.errors import InputError, check_choice
from riskset.core.frames import Frame
from riskset.core.outcome import Outcome
from riskset.core.sequences import VisitSequences, as_sequences
from riskset.models.base import SurvivalModel
from riskset.models.lstm import explain
from riskset.models.lstm.heads import VisitHead
from riskset.models.lstm.memory import MemoryEstimate, estimate_memory
from riskset.models.lstm.settings import REFERENCE, check_settings
from riskset.models.lstm.task import Task, prepare

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PREDICTION_BATCH = 128


class SurvivalLSTM(SurvivalModel):
    """Time to an event from the visits up to the prediction time. Needs the `lstm` extra.

    Parameters
    ----------
    head
        "calendar": a rate for each cause in each interval of time. "cox": proportional hazards.
        "visit": a hazard for each visit, with `y` counted in visits by `X.in_visits(y)`.
    intervals
        How many intervals the calendar head has at most, or how many visits ahead the visit head
        predicts. None means 8.
    embedding_size, hidden_size, layers, dropout
        The width of a code's vector and of the LSTM; its depth; and the share of units dropped
        in training, between its layers and before the output.
    pooling
        How a visit's codes become one vector: "mean", "sum", "max" or "attention".
    time_inputs, demographics
        Whether the network is told the times of visits, and age and sex.
    linear_term
        Whether the network corrects a penalised Cox model on code counts, or starts from nothing.
    max_visits, max_codes
        Only the latest visits, and the first codes of each, are read. None reads all.
    min_patients
        A code that fewer training patients had is the unknown code.
    lab_bins
        Into how many quantile ranges a code's values are cut. 0 ignores values.
    embeddings, freeze_embeddings
        A frame of `code` and pretrained numbers to start from, and whether they then stay fixed.
    validation_fraction, patience, max_epochs
        Training stops when the loss of this share of patients has not fallen for `patience`
        epochs, and the best epoch is kept. The share is rounded to a half, a third, a quarter
        and so on; 0 trains for `max_epochs`.
    batch_size, accumulation
        A step follows the gradient of `accumulation` batches. None suits the size to the cohort.
    learning_rate, weight_decay, clip_norm
        Adam's settings, and the longest gradient allowed.
    shrinkage
        The precision of a normal prior that holds each embedding near where it started.
    device, mixed_precision
        "auto" (CUDA if present), "cpu", "cuda", "cuda:1" or "mps"; and half precision on CUDA.
    threads
        CPU threads. More speed up a large network, but change the rounding and so the fit.
    unknown
        What a sex unseen in training is: an "error", or "missing".

    Attributes
    ----------
    history_
        The training curves, a row per epoch.
    best_epoch_
        The epoch whose weights were kept.
    weights_, architecture_, encoder_, linear_, head_
        The network, and what turns sequences into its inputs and its outputs into risks.
    embedding_coverage_
        The share of the vocabulary's codes that had a pretrained vector.
    """

    def __init__(
        self,
        *,
        head: str = "calendar",
        intervals: int | None = None,
        embedding_size: int = 16,
        hidden_size: int = 32,
        layers: int = 1,
        dropout: float = 0.1,
        pooling: str = "sum",
        time_inputs: bool = True,
        demographics: bool = True,
        linear_term: bool = True,
        max_visits: int | None = 100,
        max_codes: int | None = 50,
        min_patients: int = 5,
        lab_bins: int = 5,
        embeddings: Frame | None = None,
        freeze_embeddings: bool = False,
        validation_fraction: float = 0.2,
        patience: int = 10,
        max_epochs: int = 100,
        batch_size: int | None = None,
        accumulation: int = 1,
        learning_rate: float = 0.003,
        weight_decay: float = 0.0,
        shrinkage: float = 15.0,
        clip_norm: float | None = 1.0,
        device: str = "auto",
        mixed_precision: bool = False,
        threads: int = 1,
        cause: int | None = None,
        unknown: str = "error",
        random_state: int = 0,
    ) -> None:
        self.head = head
        self.intervals = intervals
        self.embedding_size = embedding_size
        self.hidden_size = hidden_size
        self.layers = layers
        self.dropout = dropout
        self.pooling = pooling
        self.time_inputs = time_inputs
        self.demographics = demographics
        self.linear_term = linear_term
        self.max_visits = max_visits
        self.max_codes = max_codes
        self.min_patients = min_patients
        self.lab_bins = lab_bins
        self.embeddings = embeddings
        self.freeze_embeddings = freeze_embeddings
        self.validation_fraction = validation_fraction
        self.patience = patience
        self.max_epochs = max_epochs
        self.batch_size = batch_size
        self.accumulation = accumulation
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.shrinkage = shrinkage
        self.clip_norm = clip_norm
        self.device = device
        self.mixed_precision = mixed_precision
        self.threads = threads
        self.cause = cause
        self.unknown = unknown
        self.random_state = random_state

    @classmethod
    def reference(cls, **changes: Any) -> SurvivalLSTM:
        """The published architecture, with one hazard per visit, and its training settings."""
        settings = REFERENCE | changes
        if settings["head"] == "visit":
            settings.setdefault("intervals", 1)
        return cls(**settings)

    def fit(
        self,
        X: VisitSequences,
        y: Outcome,
        sample_weight: Vector | None = None,
        *,
        checkpoint: str | Path | None = None,
    ) -> SurvivalLSTM:
        """Learn from the visits up to day 0, and the outcome from day 0 on.

        `checkpoint` names a file that is rewritten after every epoch. If it exists, training goes
        on from it, and ends with the model that an unbroken run would have given.
        """
        _require_torch()
        from riskset.models.lstm.network import find_device, using_threads
        from riskset.models.lstm.training import Trainer

        task = self._prepare(X, y, sample_weight)
        with using_threads(self.threads):
            trainer = Trainer(task, find_device(self.device), self.mixed_precision)
            trainer.run(self.max_epochs, None if checkpoint is None else Path(checkpoint))
            self.head_ = trainer.final_head()
        self.encoder_, self.linear_ = task.encoder, task.linear
        self.architecture_, self.weights_ = task.architecture, trainer.best
        self.history_ = pl.DataFrame(trainer.epochs).drop("improved").cast({pl.Null: pl.Float64})
        self.best_epoch_ = max(epoch.epoch for epoch in trainer.epochs if epoch.improved)
        self.embedding_coverage_ = task.embedding_coverage
        if isinstance(task.head, VisitHead):
            self.max_time_ = float(task.head.width)
        return self

    def predict(self, X: VisitSequences) -> Floats:
        """A score that is higher for an earlier event: a mean risk, or Cox's log hazard ratio."""
        outputs = self._outputs(self._read(X))
        return self.head_.score(outputs, self.cause_)

    def score(self, X: VisitSequences, y: Outcome, sample_weight: Vector | None = None) -> float:
        """Harrell's concordance of `predict` with the outcome."""
        return super().score(X, as_sequences(X).matched(y), sample_weight)

    def risk_by_visit(self, X: VisitSequences, horizon: float) -> pl.DataFrame:
        """`patient_id`, `day` and `risk`: the forecast for the next `horizon`, as records arrive.

        Each row is what `predict_risk(X.at(day), horizon)` gives.
        """
        return explain.risk_by_visit(self._read(X), self._risk_within(X, horizon))

    def attribute(self, X: VisitSequences, horizon: float, by: str = "code") -> pl.DataFrame:
        """How much each "code" or "visit" of each patient's history adds to their risk.

        `contribution` is the risk by `horizon`, less the risk predicted without it.
        """
        check_choice("by", by, ("code", "visit"))
        return explain.attribute(self._read(X), self._risk_within(X, horizon), by)

    def unknown_codes(self, X: VisitSequences) -> pl.DataFrame:
        """Each `code` in the histories that the model does not know, with its `records`."""
        check_is_fitted(self)
        return self.encoder_.vocabulary.unknown_codes(as_sequences(X))

    def estimate_memory(self, X: VisitSequences, y: Outcome) -> MemoryEstimate:
        """The peak memory that `fit` will need. This trains nothing, and needs no PyTorch."""
        task = clone(self).set_params(linear_term=False)._prepare(X, y, None)
        return estimate_memory(task, X)

    def plot_training(self, ax: Axes | None = None) -> Axes:
        """Draw the training and validation loss by epoch, and mark the epoch that was kept."""
        check_is_fitted(self)
        ax = axes(ax)
        for name in "training", "validation":
            if (loss := self.history_[f"{name}_loss"]).count():
                ax.plot(self.history_["epoch"], loss, marker=".", label=name.capitalize())
        ax.axvline(self.best_epoch_, color="grey", linestyle=":", label="Kept")
        ax.set(xlabel="Epoch", ylabel="Loss per patient")
        ax.locator_params(axis="x", integer=True)
        ax.legend(frameon=False)
        return ax

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "weights_")

    def _incidence(self, X: VisitSequences, times: Floats) -> Floats:
        return self.head_.incidence(self._outputs(self._read(X)), times)

    def _risk_within(self, X: VisitSequences, horizon: float) -> explain.Risk:
        if self.predict_risk(X[:0], horizon).shape[1] != 1:
            raise InputError("horizon must be one time.")
        cause, times = self.causes_.index(self.cause_), np.ravel(horizon).astype(float)
        return lambda altered: self.head_.incidence(self._outputs(altered), times)[cause, :, 0]

    def _read(self, X: VisitSequences) -> VisitSequences:
        _require_torch()
        check_is_fitted(self)
        check_settings(self.get_params())
        self.encoder_.check(as_sequences(X), self.unknown)
        return X

    def _outputs(self, X: VisitSequences) -> Floats:
        from riskset.models.lstm.network import for_prediction, using_threads

        inputs = self.encoder_.encode(X)
        with using_threads(self.threads):
            network = for_prediction(self.architecture_, self.weights_, self.device)
            outputs = network.outputs(inputs, _PREDICTION_BATCH)
        if self.linear_ is not None:
            outputs += self.linear_.predict(inputs)[:, :, None]
        return outputs

    def _prepare(self, X: VisitSequences, y: Outcome, sample_weight: Vector | None) -> Task:
        check_settings(self.get_params())
        y, weights = self._learn_outcome(y, len(as_sequences(X)), sample_weight)
        return prepare(self, X, X.matched(y), weights)


def _require_torch() -> None:
    try:
        import torch  # noqa: F401
    except ModuleNotFoundError as error:
        raise InputError(
            'SurvivalLSTM needs PyTorch. In a clone of riskset, run: pip install ".[lstm]"'
        ) from error
