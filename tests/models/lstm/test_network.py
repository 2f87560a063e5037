import numpy as np
import pytest
from scipy.special import expit, softmax

import riskset as rs
from riskset.models.lstm.architecture import POOLINGS, Architecture
from riskset.models.lstm.batches import Layout
from riskset.models.lstm.inputs import Encoder

pytest.importorskip("torch")

from riskset.models.lstm.network import for_prediction


def slow_outputs(shape, w, patient):
    """One patient, one visit at a time, in NumPy."""

    def linear(name, x):
        return w[f"{name}.weight"] @ x + w[f"{name}.bias"]

    hidden, cell = np.zeros((2, shape.layers, shape.hidden_size))
    states = [hidden[-1].copy()]
    for v, timing in enumerate(patient.timing):
        vectors = w["embedding"][patient.tokens[slice(*patient.visit_offsets[v : v + 2])]]
        if shape.pooling == "attention":
            x = softmax(5 * np.tanh(vectors @ w["attention"][:, 0])) @ vectors
        else:
            x = getattr(vectors, shape.pooling)(axis=0)
        x = np.append(x, linear("timing.2", np.maximum(linear("timing.0", timing), 0)))
        for k in range(shape.layers):
            gates = sum(
                w[f"lstm.{k}.weight_{source}_l0"] @ value + w[f"lstm.{k}.bias_{source}_l0"]
                for source, value in [("ih", x), ("hh", hidden[k])]
            )
            enter, forget, new, leave = gates.reshape(4, -1)
            cell[k] = expit(forget) * cell[k] + expit(enter) * np.tanh(new)
            x = hidden[k] = expit(leave) * np.tanh(cell[k])
        states.append(x)
    for seen, context in zip(patient.seen, patient.context, strict=True):
        dense = np.maximum(linear("dense", np.append(states[seen], context)), 0)
        units = linear("output", dense).reshape(shape.causes, -1)
        yield units[:, :1] + 0.25 * units[:, 1:]


@pytest.mark.parametrize("pooling", POOLINGS)
@pytest.mark.parametrize("along_visits", [False, True])
def test_staged_batches_match_one_patient_and_visit_at_a_time(pooling, along_visits):
    X = rs.simulate.visit_sequences(30, visits=8, codes=20, through=1500, seed=3)
    X = X.filter((X.days > 0) | (np.arange(len(X.days)) >= X.record_offsets[2]))
    encoder = Encoder.learn(
        X,
        max_visits=None,
        max_codes=None,
        min_patients=2,
        lab_bins=2,
        time_inputs=True,
        sexes=("female", "male"),
        demographics=True,
    )
    inputs = encoder.encode(X, X.visit_counts - X.history_counts() if along_visits else None)
    assert len(Layout.of(inputs.patient_offsets).stages) > 1
    assert (inputs.seen == 0).any()
    shape = Architecture(len(encoder.vocabulary), 3, 4, 2, pooling, True, 4, 2, 3)
    rng = np.random.default_rng(0)
    weights = {name: rng.normal(0, 0.5, size) for name, size in shape.shapes().items()}
    patients = (inputs.take(np.array([row])) for row in range(len(X)))
    expected = [state for patient in patients for state in slow_outputs(shape, weights, patient)]
    found = for_prediction(shape, weights, "cpu").outputs(inputs, 30)
    np.testing.assert_allclose(found, expected, atol=1e-12)
