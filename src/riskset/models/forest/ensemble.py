"""What the forest and boosting share: bins, a set of trees per cause, and held-out scores."""

import numpy as np
from sklearn.utils.validation import check_is_fitted

from riskset.core.arrays import Bools, Floats, Ints, Vector
from riskset.core.errors import InputError
from riskset.core.options import threads
from riskset.core.outcome import Outcome
from riskset.models.base import TabularModel
from riskset.models.forest.bins import Binned, Bins
from riskset.models.forest.trees import Trees
from riskset.prepare.table import Predictors

_CHUNK_CELLS = 200_000_000  # Binned at once in prediction.


class TreeModel(TabularModel):
    """A model whose predictions are sums over the leaves of binned trees."""

    n_jobs: int | None
    bins_: Bins
    trees_: tuple[Trees, ...]
    _held_out: Floats

    def held_out_scores(self) -> Floats:
        """Each training row's score from the trees that left its patient out.

        If none did, a forest gives the average score of 0, and boosting gives NaN.
        """
        check_is_fitted(self)
        if not hasattr(self, "_held_out"):
            raise InputError("A model file does not keep held-out scores. Fit the model again.")
        return self._held_out

    def _learn_bins(
        self, X: Predictors, y: Outcome, sample_weight: Vector | None, groups: Vector | None
    ) -> tuple[Binned, Bools, Outcome, Floats, Ints]:
        """The binned table, its category columns, `y`, weights of mean 1, and patient numbers."""
        table, y, weights, patient = self._learn_patients(X, y, sample_weight, groups)
        counted = weights > 0
        with threads(self.n_jobs, len(y)) as run:
            self.bins_ = Bins.learn(table, counted, run)
            binned = self.bins_.apply(table, run)
        unordered = np.array([table.variables[j].kind == "category" for j in self.bins_.variables])
        return binned, unordered, y, weights / weights[counted].mean(), patient

    def _leaves(self, X: Predictors, *, of_interest: bool = False) -> list[Floats]:
        """Each row's sum of leaves, for every cause or only the one of interest."""
        table = self._read(X)
        ensembles = [self.trees_[self.causes_.index(self.cause_)]] if of_interest else self.trees_
        size, chunks = max(_CHUNK_CELLS // len(self.bins_), 1), []
        with threads(self.n_jobs, len(table)) as run:
            for start in range(0, max(len(table), 1), size):
                rows = table if len(table) <= size else table.take(slice(start, start + size))
                binned = self.bins_.apply(rows, run)
                chunks.append([trees.total(binned, run) for trees in ensembles])
        return [np.concatenate(parts) for parts in zip(*chunks, strict=True)]
