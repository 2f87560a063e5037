"""How much any model's ranking of patients depends on each original variable."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from riskset.core.arrays import Floats, Ints, Seed
from riskset.core.display import Printable, axes, plain
from riskset.core.errors import InputError
from riskset.core.frames import require_columns
from riskset.core.outcome import Outcome, as_outcome
from riskset.core.progress import step
from riskset.evaluate.fitting import as_named, indexable, ranking
from riskset.metrics import ComparablePairs
from riskset.models.pipeline import with_curves
from riskset.prepare.table import Predictors

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CELLS_PER_CALL = 12_000_000
_SCREENING_ROWS = 300


@dataclass(frozen=True, repr=False)
class Importance(Printable):
    """`table` has each `variable`, its `importance`, and the `sd` of that between shuffles."""

    table: pl.DataFrame
    concordance: float

    def plot(self, ax: Axes | None = None, top: int = 20) -> Axes:
        """Draw the most important variables as bars."""
        ax, shown = axes(ax), self.table.head(top).reverse()
        ax.barh(
            range(len(shown)), shown["importance"], tick_label=list(map(plain, shown["variable"]))
        )
        ax.set_xlabel("Fall in concordance when shuffled")
        return ax

    def _display(self) -> tuple[str, pl.DataFrame | None]:
        return f"Fall in concordance from {self.concordance:.3f} when each is shuffled", self.table


def permutation_importance(
    model: Any,
    X: Predictors,
    y: Outcome,
    *,
    variables: Sequence[str] | None = None,
    top: int | None = None,
    horizon: float | None = None,
    n_repeats: int = 5,
    max_rows: int = 10_000,
    random_state: Seed = 0,
) -> Importance:
    """The fall in a fitted model's concordance when one column of X is shuffled.

    Give it patients that the model has not seen. The column is shuffled before any preprocessing,
    so all its bins, flags and interactions go together.

    Parameters
    ----------
    variables
        The columns to try; by default all.
    top
        Try only this many: those whose shuffling moves the scores of a few hundred rows most.
    horizon
        With competing causes, rank by the risk at this time in place of `predict`.
    max_rows
        Larger tables are sampled.
    """
    model = with_curves(model)
    X, y, rng = indexable(X), as_outcome(y), np.random.default_rng(random_state)
    if X.shape[0] != len(y):
        raise InputError(f"X has {X.shape[0]:,} rows but y has {len(y):,}. They must match.")
    if min(n_repeats, max_rows, 1 if top is None else top) < 1:
        raise InputError("top, n_repeats and max_rows must each be 1 or more.")
    rows = rng.permutation(len(y))[:max_rows]
    frame, y = as_named(X[rows]), y[rows]
    names = list(frame.columns if variables is None else variables)
    require_columns(frame.columns, names, "X")

    def score(table: pl.DataFrame) -> Floats:
        return ranking(model, table, y, horizon)

    whole, pairs = score(frame), ComparablePairs.of(y, model.cause_)
    if top is not None and top < len(names):
        few = frame.head(_SCREENING_ROWS)
        shuffled = _shuffled_scores(score, few, names, rng.permutation(len(few)))
        moves = np.array([np.square(own - whole[: len(few)]).sum() for own in shuffled])
        names = [names[j] for j in np.argsort(-moves, kind="stable")[:top]]
    baseline = pairs.rank(whole).concordance()
    falls = np.empty((n_repeats, len(names)))
    with step("Measuring importance", falls.size) as advance:
        for repeat in falls:
            for j, own in enumerate(_shuffled_scores(score, frame, names, rng.permutation(len(y)))):
                repeat[j] = baseline - pairs.rank(own).concordance()
                advance()
    spread = (
        falls.std(axis=0, ddof=1)
        if n_repeats > 1
        else pl.Series([None] * len(names), dtype=pl.Float64)
    )
    table = pl.DataFrame({"variable": names, "importance": falls.mean(axis=0), "sd": spread})
    return Importance(table.sort("importance", descending=True, maintain_order=True), baseline)


def _shuffled_scores(
    score: Callable[[pl.DataFrame], Floats], frame: pl.DataFrame, names: list[str], order: Ints
) -> Iterator[Floats]:
    """The scores with each column in turn reordered. Several copies go through in one call."""
    per_call = max(_CELLS_PER_CALL // (frame.height * frame.width), 1)
    for start in range(0, len(names), per_call):
        copies = [
            frame.with_columns(frame[name].gather(order))
            for name in names[start : start + per_call]
        ]
        yield from score(pl.concat(copies, rechunk=True)).reshape(len(copies), -1)
