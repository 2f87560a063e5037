"""The rule that hides small counts: alone, in a total, in tables and in steps of curves."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from riskset.core.arrays import Bools, Floats


def count_unusual(values: Floats | pl.Series) -> int:
    """How many differ from the commonest value. A mean or an effect rests on those patients."""
    return len(values) - int(pl.Series(values).unique_counts().to_numpy().max(initial=0))


@dataclass(frozen=True)
class Disclosure:
    """Hides patient counts from 1 to `min_count - 1`. A hidden value is None."""

    min_count: int = 5

    def is_small(self, *counts: float) -> bool:
        """Whether any of the counts must be hidden."""
        return any(0 < count < self.min_count for count in counts)

    def count(self, count: int, of: int | None = None) -> int | None:
        """One count. If the total `of` is shown too, the remainder must not be small either."""
        return None if self.is_small(count, 0 if of is None else of - count) else int(count)

    def parts(self, counts: Sequence[int], spare: int | None = None) -> list[int | None]:
        """Counts whose total is shown, with enough hidden that subtraction recovers none.

        The count at position `spare` is the last to be hidden for another's sake.
        """
        values = np.asarray(counts, np.int64)
        hidden = self._cover(values, (values > 0) & (values < self.min_count), spare)
        return [None if hide else int(value) for value, hide in zip(values, hidden, strict=True)]

    def table(self, counts: Any) -> list[list[int | None]]:
        """A two-way table with a last row and column of totals, safe in both directions."""
        cells = np.asarray(counts, np.int64)
        cells = np.column_stack([cells, cells.sum(axis=1)])
        cells = np.vstack([cells, cells.sum(axis=0)])
        hidden = (cells > 0) & (cells < self.min_count)
        n_hidden = -1
        while n_hidden < hidden.sum():
            n_hidden = hidden.sum()
            for values, flags in (
                *zip(cells, hidden, strict=True),
                *zip(cells.T, hidden.T, strict=True),
            ):
                flags[:] = self._cover(values, flags, spare=len(values) - 1)
        return np.where(hidden, np.array(None), cells.astype(object)).tolist()

    def grid(self, candidates: Sequence[Floats], event_times: Sequence[Floats]) -> Floats:
        """Times at which curves may be shown: every step has no events or enough of them.

        That holds for each array of `event_times`, and for what follows the last step too.
        `candidates` go from coarse to fine, so that round times are the likeliest to be kept.
        """
        events = [np.sort(times) for times in event_times]
        kept = np.array([-np.inf, np.inf])
        for times in candidates:
            kept = np.concatenate(
                [kept, *(self._divide(*span, times, events) for span in pairwise(kept))]
            )
            kept.sort()
        return kept[1:-1]

    def _divide(self, start: float, end: float, times: Floats, events: list[Floats]) -> list[float]:
        points = np.concatenate([[start], times[(times > start) & (times < end)], [end]])
        so_far = np.column_stack([np.searchsorted(own, points, "right") for own in events])
        kept, last = [], 0
        for k in range(1, len(points) - 1):
            if not self.is_small(*(so_far[k] - so_far[last]), *(so_far[-1] - so_far[k])):
                kept.append(float(points[k]))
                last = k
        return kept

    def _cover(self, values: Any, hidden: Bools, spare: int | None) -> Bools:
        """Hide the next smallest counts until several are hidden and their sum is not small."""
        hidden = hidden.copy()
        for k in sorted(np.flatnonzero(values), key=lambda k: (k == spare, values[k])):
            if not hidden.any() or (hidden.sum() > 1 and values[hidden].sum() >= self.min_count):
                break
            hidden[k] = True
        return hidden
