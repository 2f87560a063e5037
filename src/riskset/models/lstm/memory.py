"""How much memory a fit needs. `benchmarks/accuracy/lstm.py` checks it against measured peaks."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from riskset.core.display import Printable
from riskset.core.sequences import VisitSequences, offsets_of
from riskset.models.lstm.batches import Layout
from riskset.models.lstm.task import Task

_MB = 2**20
_LIBRARIES_MB = 620  # Python, riskset and the CPU build of PyTorch, once they have all run.
_PREPARATION_BYTES = 50  # Per record, for the copies made in splitting, cutting and counting.
# The first, current, averaged and best weights, their gradient, Adam's two moments, and a copy.
_WEIGHT_COPIES = 8
# Per visit and layer, in units of the hidden size: gates, cells and outputs, and their gradients.
_LSTM_FLOATS = 12
_STATE_FLOATS = 6  # Likewise per state, for the dense layers.


@dataclass(frozen=True, repr=False)
class MemoryEstimate(Printable):
    """The megabytes that a process needs to fit a model on the CPU.

    Attributes
    ----------
    libraries, sequences
        What is held throughout: the code, and the data as given.
    preparation
        Passing copies of the data, freed before training.
    inputs, weights, batch
        What training holds. On a GPU, the weights and the batch are on the device.
    """

    libraries: float
    sequences: float
    preparation: float
    inputs: float
    weights: float
    batch: float

    @property
    def peak(self) -> float:
        """The most that is held at once."""
        training = self.inputs + self.weights + self.batch
        return self.libraries + self.sequences + max(self.preparation, training)

    def _display(self) -> tuple[str, pl.DataFrame]:
        parts = {"part": list(vars(self)), "MB": [round(size) for size in vars(self).values()]}
        return f"Fitting on the CPU will need about {self.peak:,.0f} MB", pl.DataFrame(parts)


def estimate_memory(task: Task, X: VisitSequences) -> MemoryEstimate:
    """Count what the task will hold, taking the largest batch of an epoch."""
    return MemoryEstimate(
        libraries=_LIBRARIES_MB,
        sequences=_array_bytes(X) / _MB,
        preparation=_PREPARATION_BYTES * len(X.codes) / _MB,
        inputs=sum(_array_bytes(sample.inputs) for sample in task.samples) / _MB,
        weights=4 * _WEIGHT_COPIES * task.architecture.parameters / _MB,
        batch=4 * _batch_floats(task) / _MB,
    )


def _array_bytes(holder: object) -> int:
    return sum(value.nbytes for value in vars(holder).values() if isinstance(value, np.ndarray))


def _batch_floats(task: Task) -> int:
    shape, inputs = task.architecture, task.training.inputs
    lengths, states = inputs.lengths, np.diff(inputs.state_offsets)
    per_slot = 4 * shape.visit_size + _LSTM_FLOATS * shape.hidden_size * shape.layers
    return max(
        per_slot * Layout.of(offsets_of(lengths[rows])).size
        + _STATE_FLOATS * shape.hidden_size * int(states[rows].sum())
        for rows in task.batches(np.random.default_rng(0))
    )
