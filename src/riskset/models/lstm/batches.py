"""Which patients go through the network together, and how their visits are laid out.

The LSTM is fastest on rectangles of visits x patients, and padding one rectangle to the longest
record wastes most of it. So a batch is sorted by length and cut into *stages*: rectangles that
narrow as patients run out of visits, with the LSTM's memory carried from one to the next.
"""

from dataclasses import dataclass

import numpy as np

from riskset.core.arrays import Ints
from riskset.core.sequences import offsets_of, owners_of, ranks_of

_STAGE_COST = 64  # Starting another stage takes about as long as this many padded visits.
_JITTER = 0.2  # Records within about this share of each other's length are mixed at random.


def shuffled(
    lengths: Ints, batch_size: int, rng: np.random.Generator, *, similar: bool
) -> list[Ints]:
    """An epoch's batches, in random order. They hold records of similar length if `similar`."""
    order = rng.permutation(len(lengths))
    if similar:
        jittered = np.log1p(lengths[order]) + rng.uniform(0, _JITTER, len(order))
        order = order[np.argsort(jittered)]
    batches = np.array_split(order, -(-len(order) // batch_size))
    return [batches[b] for b in rng.permutation(len(batches))]


def by_length(lengths: Ints, batch_size: int) -> list[Ints]:
    """Batches for prediction, in which order does not matter."""
    order = np.argsort(lengths, kind="stable")
    return [order[start : start + batch_size] for start in range(0, len(order), batch_size)]


@dataclass(frozen=True)
class Layout:
    """A batch's stages, as (visits, patients), and each visit's slot in them laid end to end."""

    stages: list[tuple[int, int]]
    slots: Ints

    @property
    def size(self) -> int:
        """The number of slots, padding included."""
        return sum(height * width for height, width in self.stages)

    @classmethod
    def of(cls, patient_offsets: Ints) -> "Layout":
        lengths = np.diff(patient_offsets)
        order = np.argsort(-lengths, kind="stable")
        stages = _plan_stages(lengths[order])
        widths = np.repeat([width for _, width in stages], [height for height, _ in stages])
        column = np.argsort(order)[owners_of(patient_offsets)]
        return cls(stages, offsets_of(widths.astype(np.int64))[ranks_of(patient_offsets)] + column)


def _plan_stages(lengths: Ints) -> list[tuple[int, int]]:
    """Cover records of descending length with rectangles, cutting wherever that saves most."""
    lengths = lengths[lengths > 0]
    if not len(lengths):
        return []
    saved = (lengths[0] - lengths) * np.arange(len(lengths), 0, -1)
    if saved.max() <= _STAGE_COST:
        return [(int(lengths[0]), len(lengths))]
    cut = lengths[saved.argmax()]
    return _plan_stages(np.minimum(lengths, cut)) + _plan_stages(lengths - cut)
