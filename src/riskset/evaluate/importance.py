"""How much any model's ranking of patients depends on each original variable."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from riskset.core.arrays import Floats, Ints, Seed, Vector, as_weights
from riskset.core.display import Printable, axes, plain
from riskset.core.frames import require_columns
from riskset.core.options import as_count, as_generator
from riskset.core.outcome import Outcome, as_outcome
from riskset.core.progress import step
from riskset.core.roles import as_names
from riskset.evaluate.fitting import as_named, indexable
from riskset.evaluate.wrapper import Wrapper
from riskset.metrics import ComparablePairs
from riskset.metrics.inputs import as_horizon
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
    weights: Vector | None = None,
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
        Rank by the risk at this time in place of `predict`, as suits competing causes.
    weights
        Sampling weights.
    max_rows
        Larger tables are sampled.
    """
    model, y = with_curves(model), as_outcome(y)
    X, weights, rng = indexable(X, y), as_weights(weights, len(y)), as_generator(random_state)
    n_repeats, max_rows = as_count("n_repeats", n_repeats), as_count("max_rows", max_rows)
    rows = rng.permutation(len(y))[:max_rows]
    frame, y, weights = as_named(X[rows]), y[rows], weights[rows]
    names = frame.columns if variables is None else list(dict.fromkeys(as_names(variables)))
    require_columns(frame.columns, names, "X")
    top = as_count("top", top, len(names))
    if isinstance(model, Wrapper):  # Copies of the columns that it ignores would be wasted.
        frame = as_named(model.inputs(frame))

    def score(table: pl.DataFrame) -> Floats:
        if horizon is None:
            return model.predict(table)
        return model.predict_risk(table, as_horizon(horizon))[:, 0]

    whole, pairs = score(frame), ComparablePairs.of(y, model.cause_)
    if top < len(names):
        few = frame.head(_SCREENING_ROWS)
        moves = np.zeros(len(names))
        for j, own in _shuffled_scores(score, few, names, rng.permutation(len(few))):
            moves[j] = np.square(own - whole[: len(few)]).sum()
        names = [names[j] for j in np.argsort(-moves, kind="stable")[:top]]
    baseline = pairs.rank(whole).concordance(weights)
    falls = np.zeros((n_repeats, len(names)))
    with step("Measuring importance", n_repeats * len(set(names) & set(frame.columns))) as advance:
        for repeat in falls:
            for j, own in _shuffled_scores(score, frame, names, rng.permutation(len(y))):
                repeat[j] = baseline - pairs.rank(own).concordance(weights)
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
) -> Iterator[tuple[int, Floats]]:
    """The place of each name that `frame` has, and the scores with that column reordered.

    Several copies go through the model in one call.
    """
    present, per_call = set(frame.columns), max(_CELLS_PER_CALL // math.prod(frame.shape), 1)
    places = [j for j, name in enumerate(names) if name in present]
    for start in range(0, len(places), per_call):
        batch = places[start : start + per_call]
        copies = [frame.with_columns(frame[names[j]][order]) for j in batch]
        scores = score(pl.concat(copies, rechunk=True)).reshape(len(batch), -1)
        yield from zip(batch, scores, strict=True)
