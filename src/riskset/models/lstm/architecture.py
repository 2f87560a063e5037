"""The shape of the network and its first weights, as plain NumPy."""

import math
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from riskset.models.lstm.inputs import TIMING_FEATURES, Singles
from riskset.models.lstm.vocabulary import UNKNOWN

Weights: TypeAlias = dict[str, Singles]

POOLINGS = ("mean", "sum", "max", "attention")
TIMING_WIDTH = 16
MAX_LAYERS = 16

_EMBEDDING_RANGE = 0.05


@dataclass(frozen=True)
class Architecture:
    """Embeddings, pooled by visit, then LSTM layers, then two dense layers."""

    tokens: int
    embedding_size: int
    hidden_size: int
    layers: int
    pooling: str
    time_inputs: bool
    context_features: int
    causes: int
    width: int

    def __post_init__(self) -> None:
        if self.layers > MAX_LAYERS:
            raise ValueError(f"A network has at most {MAX_LAYERS} layers.")

    @property
    def visit_size(self) -> int:
        return self.embedding_size + TIMING_WIDTH * self.time_inputs

    @property
    def output_units(self) -> int:
        """Per cause, a unit that all intervals share and, if there are several, one for each."""
        return self.causes * (1 if self.width == 1 else 1 + self.width)

    @property
    def parameters(self) -> int:
        return sum(math.prod(shape) for shape in self.shapes().values())

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of every weight, under the name that `Network` gives it."""
        hidden = self.hidden_size
        shapes: dict[str, tuple[int, ...]] = {"embedding": (self.tokens, self.embedding_size)}
        dense = {
            "dense": (hidden, hidden + self.context_features),
            "output": (self.output_units, hidden),
        }
        if self.pooling == "attention":
            shapes["attention"] = (self.embedding_size, 1)
        if self.time_inputs:
            dense["timing.0"] = (TIMING_WIDTH, TIMING_FEATURES)
            dense["timing.2"] = (TIMING_WIDTH, TIMING_WIDTH)
        for name, shape in dense.items():
            shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
        for layer in range(self.layers):
            for source, size in ("ih", hidden if layer else self.visit_size), ("hh", hidden):
                shapes[f"lstm.{layer}.weight_{source}_l0"] = (4 * hidden, size)
                shapes[f"lstm.{layer}.bias_{source}_l0"] = (4 * hidden,)
        return shapes

    def initial_weights(self, rng: np.random.Generator) -> Weights:
        """Small random weights, which start every patient near the linear term."""
        weights = {}
        for name, shape in self.shapes().items():
            if "bias" in name or name == "attention":
                weights[name] = np.zeros(shape, np.float32)
            else:
                bound = _EMBEDDING_RANGE if name == "embedding" else shape[1] ** -0.5
                weights[name] = (2 * rng.random(shape, np.float32) - 1) * bound
        weights["embedding"][UNKNOWN] = 0
        # Units start with memories from two visits long to a hundred, so early codes are felt.
        log_spans = np.log(np.geomspace(2, 100, self.hidden_size))
        for layer in range(self.layers):
            input_gate, forget_gate, _, _ = weights[f"lstm.{layer}.bias_hh_l0"].reshape(4, -1)
            input_gate[:], forget_gate[:] = -log_spans / 2, log_spans
        return weights
