"""The network in PyTorch. Nothing here touches PyTorch's global random state."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from riskset.core.arrays import Floats, Ints
from riskset.core.errors import InputError
from riskset.core.sequences import gather, owners_of
from riskset.models.lstm.architecture import TIMING_WIDTH, Architecture, Weights
from riskset.models.lstm.batches import Layout, by_length
from riskset.models.lstm.inputs import TIMING_FEATURES, Inputs

_ATTENTION_RANGE = 5.0  # Bounded scores need no per-visit maximum to keep exp() finite.
_INTERVAL_SCALE = 0.25  # An interval has few events, so its own unit learns slowly.


class Network(nn.Module):
    """Maps `Inputs` to states x causes x width. A state depends on the visits behind it only."""

    embedding: Tensor
    attention: Tensor

    def __init__(self, architecture: Architecture, weights: Weights) -> None:
        super().__init__()
        self.architecture = shape = architecture
        hidden = shape.hidden_size
        with torch.device("meta"):  # Layers built here draw no random numbers.
            sizes = [shape.visit_size] + [hidden] * (shape.layers - 1)
            self.lstm = nn.ModuleList(nn.LSTM(size, hidden) for size in sizes)
            self.dense = nn.Linear(hidden + shape.context_features, hidden)
            self.output = nn.Linear(hidden, shape.output_units)
            if shape.time_inputs:
                self.timing = nn.Sequential(
                    nn.Linear(TIMING_FEATURES, TIMING_WIDTH),
                    nn.ReLU(),
                    nn.Linear(TIMING_WIDTH, TIMING_WIDTH),
                )
            for name, size in shape.shapes().items():
                if "." not in name:
                    self.register_parameter(name, nn.Parameter(torch.empty(size)))
        self.load_state_dict({name: torch.tensor(w) for name, w in weights.items()}, assign=True)

    def weights(self) -> Weights:
        """A copy of the weights."""
        return {name: value.cpu().numpy().copy() for name, value in self.state_dict().items()}

    def forward(
        self, batch: Inputs, dropout: "Dropout | None" = None, half: bool = False
    ) -> Tensor:
        drop = dropout or (lambda values: values)
        visits = self._pool(batch)
        if self.architecture.time_inputs:
            visits = torch.cat([visits, self.timing(self._tensor(batch.timing))], dim=1)
        layout = Layout.of(batch.patient_offsets)
        slots = self._spread(visits, layout.slots, layout.size)
        with torch.autocast("cuda", torch.float16) if half else nullcontext():
            for depth, layer in enumerate(self.lstm):
                slots = self._recur(layer, drop(slots) if depth else slots, layout)

        # A state with no visit behind it takes the LSTM's starting output, which is zero.
        started = np.flatnonzero(batch.seen)
        last_visit = batch.patient_offsets[owners_of(batch.state_offsets)] + batch.seen - 1
        latest = slots.index_select(0, self._tensor(layout.slots[last_visit[started]]))
        states = self._spread(latest.to(visits.dtype), started, len(batch.seen))
        states = torch.cat([states, self._tensor(batch.context)], dim=1)
        units = self.output(drop(self.dense(states).relu()))
        units = units.unflatten(1, (self.architecture.causes, -1))
        shared, own = units[..., :1], units[..., 1:]
        return shared + _INTERVAL_SCALE * own if own.shape[2] else shared

    @torch.no_grad()
    def outputs(self, inputs: Inputs, batch_size: int) -> Floats:
        """The outputs of every state, in order, without dropout."""
        shape = self.architecture
        outputs = np.empty((len(inputs.seen), shape.causes, shape.width))
        for rows in by_length(inputs.lengths, batch_size):
            outputs[gather(inputs.state_offsets, rows)[0]] = self(inputs.take(rows)).cpu().numpy()
        return outputs

    def _tensor(self, array: NDArray[Any]) -> Tensor:
        dtype = self.embedding.dtype if array.dtype.kind == "f" else None
        return torch.as_tensor(array, dtype=dtype, device=self.embedding.device)

    def _spread(self, vectors: Tensor, positions: Ints, size: int) -> Tensor:
        """The vectors at the given positions among zeros."""
        zeros = vectors.new_zeros(size, vectors.shape[1])
        return zeros.index_copy_(0, self._tensor(positions), vectors)

    def _pool(self, batch: Inputs) -> Tensor:
        """One vector per visit, without ever holding one per token."""
        pooling, starts = self.architecture.pooling, self._tensor(batch.visit_offsets[:-1])
        tokens = self._tensor(batch.tokens).long()
        if not len(tokens):
            return self.embedding[:0]
        if pooling != "attention":
            return functional.embedding_bag(tokens, self.embedding, starts, mode=pooling)
        share = (_ATTENTION_RANGE * (self.embedding @ self.attention).tanh()).exp()
        table = torch.cat([share * self.embedding, share], dim=1)
        sums = functional.embedding_bag(tokens, table, starts, mode="sum")
        return sums[:, :-1] / sums[:, -1:]

    def _recur(self, layer: nn.Module, slots: Tensor, layout: Layout) -> Tensor:
        """Run one LSTM layer through the stages, dropping the patients who have finished."""
        if not layout.stages:
            return slots.new_zeros(0, self.architecture.hidden_size)
        pieces = slots.split([height * width for height, width in layout.stages])
        outputs, memory = [], None
        for piece, (height, width) in zip(pieces, layout.stages, strict=True):
            if memory is not None:
                memory = tuple(part[:, :width].contiguous() for part in memory)
            output, memory = layer(piece.view(height, width, -1), memory)
            outputs.append(output.flatten(0, 1))
        return torch.cat(outputs) if len(outputs) > 1 else outputs[0]


class Dropout:
    """Dropout that draws from its own generator."""

    def __init__(self, rate: float, seed: int, device: torch.device) -> None:
        self.rate = rate
        self.generator = torch.Generator(device).manual_seed(seed)

    def __call__(self, values: Tensor) -> Tensor:
        if not self.rate:
            return values
        draws = torch.rand(values.shape, generator=self.generator, device=values.device)
        return values * draws.ge_(self.rate).div_(1 - self.rate)


def find_device(name: str) -> torch.device:
    """The named device; "auto" is CUDA where there is one, and otherwise the CPU."""
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    device = torch.device(name)
    present = {
        "cpu": 1,
        "cuda": torch.cuda.device_count(),
        "mps": int(torch.backends.mps.is_available()),
    }
    if (device.index or 0) >= present[device.type]:
        raise InputError(f"PyTorch finds no device {name!r} here. Set device='auto' or 'cpu'.")
    return device


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    """Fix the number of threads, on which the rounding of a sum depends."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def for_prediction(architecture: Architecture, weights: Weights, device: str) -> Network:
    """The network in double precision, so that neither batch nor device shows in a result."""
    found = find_device(device)
    has_doubles = found.type != "mps"
    return Network(architecture, weights).to(found if has_doubles else "cpu", torch.float64)
