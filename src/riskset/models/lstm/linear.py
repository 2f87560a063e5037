"""A penalised Cox model on counts, which the network is trained to correct.

A network needs many patients to rediscover what a regression finds at once. Starting from the
regression leaves it only what counts cannot say: order, timing and interactions.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import sparse

from riskset.core.arrays import Floats, Ints
from riskset.core.errors import held_warnings
from riskset.core.sequences import gather
from riskset.models.coxnet import CoxNet
from riskset.models.lstm.inputs import Inputs, Sample

_MAX_TOKENS = 2_000
_FOLDS = 4


@dataclass(frozen=True)
class LinearTerm:
    """Per cause, a log hazard ratio from the history on day 0.

    Attributes
    ----------
    tokens
        The tokens that are counted, in ascending order.
    coefs
        Features x causes, for log(1 + count) of each of those and then the context.
    centre
        Per cause, the training patients' mean, which is taken off.
    """

    tokens: Ints
    coefs: Floats
    centre: Floats

    @classmethod
    def learn(
        cls, sample: Sample, patients: pl.Series, causes: tuple[int, ...], seed: int
    ) -> "LinearTerm":
        """Fit an elastic net to the commonest tokens, with a cross-validated penalty."""
        inputs, y, weights = sample.inputs, sample.y, sample.weights
        frequency = np.bincount(inputs.tokens)
        tokens = np.sort(np.argsort(-frequency, kind="stable")[:_MAX_TOKENS])
        features = _features(inputs, tokens)
        coefs = np.zeros((features.shape[1], len(causes)))
        for c, cause in enumerate(causes):
            folds = min(_FOLDS, patients.filter(y["event"] == cause).n_unique())
            if folds > 1:
                own = y.copy()
                own["event"] = y["event"] == cause
                model = CoxNet(cv=folds, n_jobs=1, tol=1e-3, random_state=seed)
                with held_warnings():
                    # That the penalty removes every term is no news: the network may do better.
                    coefs[:, c] = model.fit(features, own, weights, groups=patients).coef_
        return cls(tokens, coefs, np.average(features @ coefs, axis=0, weights=weights))

    def predict(self, inputs: Inputs) -> Floats:
        """Patients x causes."""
        return _features(inputs, self.tokens) @ self.coefs - self.centre


def _features(inputs: Inputs, tokens: Ints) -> sparse.csr_array:
    first_state = inputs.state_offsets[:-1]
    day_zero = inputs.patient_offsets[:-1] + inputs.seen[first_state]
    bounds = np.column_stack([inputs.patient_offsets[:-1], day_zero]).ravel()
    history, offsets = gather(inputs.visit_offsets[bounds], np.arange(0, len(bounds), 2))
    counts = sparse.csr_array(
        (np.ones(len(history)), inputs.tokens[history], offsets),
        shape=(len(inputs), 1 + max(tokens[-1], inputs.tokens.max(initial=0))),
    )
    counts.sum_duplicates()
    return sparse.hstack([counts[:, tokens].log1p(), inputs.context[first_state]], "csr", float)
