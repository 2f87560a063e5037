"""A table as complete, well-behaved numbers, from which a linear model can draw curves.

A measurement becomes its normal score, which no outlier can distort. A gap takes the score that
the patient's other variables suggest, and still raises its flag. The outcome plays no part.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import ndtr, ndtri

from riskset.core.arrays import Floats, Ints
from riskset.prepare.design import Design
from riskset.prepare.table import Table

_KNOTS = 41
_TAIL_ROWS = 3  # The outermost knots leave about this many rows beyond them.
_MAX_FACTORS = 12
_FACTOR_ROWS = 20_000
_FACTOR_TERMS = 1_000
_RIDGE_ROWS = 20  # Pulls the filling of a seldom measured variable towards its mean.


@dataclass(frozen=True)
class NormalScore:
    """One variable's map from value to score: linear between `knots`, and flat outside them.

    The median scores 0, so a column that is mostly 0 stays so.
    """

    knots: Floats
    scores: Floats
    mean_square: float

    @classmethod
    def learn(cls, values: Floats) -> "NormalScore":
        seen = np.sort(values[~np.isnan(values)])
        if not len(seen):
            return cls(np.zeros(1), np.zeros(1), 0.0)
        reach = -ndtri(min(_TAIL_ROWS / len(seen), 0.1))
        knots = np.unique(seen[(ndtr(np.linspace(-reach, reach, _KNOTS)) * len(seen)).astype(int)])
        # Tied values share their middle rank.
        ranks = np.searchsorted(seen, knots, "left") + np.searchsorted(seen, knots, "right")
        scores = ndtri(ranks / (2 * len(seen)))
        scores -= np.interp(seen[len(seen) // 2], knots, scores)
        return cls(knots, scores, float(np.mean(np.interp(seen, knots, scores) ** 2)))

    def __call__(self, values: Floats) -> Floats:
        """The scores, with 0 in the gaps."""
        return np.nan_to_num(np.interp(values, self.knots, self.scores))


@dataclass(frozen=True)
class NormalScores:
    """How a table becomes scores, flags and squares, as learned on training rows.

    Attributes
    ----------
    maps
        Per term of `design`, its `NormalScore`, or None if it is a flag.
    loadings
        Terms x factors: the leading principal components.
    fillers
        Per term, an intercept and a slope per factor, which predict its score in a gap.
    """

    design: Design
    maps: tuple[NormalScore | None, ...]
    loadings: Floats
    fillers: Floats

    @classmethod
    def learn(cls, table: Table) -> "NormalScores":
        design = Design.learn(table, "indicator", reference=False)
        maps = tuple(
            NormalScore.learn(table.column(term.variable))
            if term.kind == "value" and table.variables[term.variable].kind == "number"
            else None
            for term in design.terms
        )
        # A term's missing flag follows it.
        gaps = [k - 1 for k, term in enumerate(design.terms) if term.kind == "missing"]
        gaps = [k for k in gaps if k >= 0 and maps[k] is not None]
        plain = cls(design, maps, np.zeros((len(maps), 0)), np.zeros((len(maps), 1)))
        if not gaps:
            return plain
        sample = table.take(np.unique(np.linspace(0, len(table) - 1, _FACTOR_ROWS).astype(int)))
        return plain._with_factors(sample, gaps)

    def transform(self, table: Table) -> tuple[pl.DataFrame, pl.DataFrame]:
        """A column per term, and the square of each score."""
        factors = self._factors(table)
        terms, squares = [], []
        for k, column in enumerate(self._columns(table)):
            term, score = self.design.terms[k], self.maps[k]
            if score is not None:
                gap = np.isnan(table.column(term.variable))
                square = np.where(gap, score.mean_square, column**2)
                squares.append(pl.Series(f"{term.name}[squared]", square))
                intercept, *slopes = self.fillers[k]
                column[gap] = sum(
                    (b * f[gap] for b, f in zip(slopes, factors, strict=True)), intercept
                )
            terms.append(compact(term.name, column))
        # From a list of columns, Polars would rename one whose name is empty.
        return pl.DataFrame({c.name: c for c in terms}), pl.DataFrame({c.name: c for c in squares})

    def _columns(self, table: Table) -> Iterator[Floats]:
        """Each term, with 0 in a score's gaps."""
        columns = self.design.columns(table)
        for term, score, column in zip(self.design.terms, self.maps, columns, strict=True):
            yield column if score is None else score(table.column(term.variable))

    def _factors(self, table: Table) -> Floats:
        """Factors x rows. Summed term by term, so a row gives the same bits in any batch."""
        factors = np.zeros((self.loadings.shape[1], len(table)))
        if len(factors):
            for loading, column in zip(self.loadings, self._columns(table), strict=True):
                for factor, weight in zip(factors, loading, strict=True):
                    if weight:
                        factor += weight * column
        return factors

    def _with_factors(self, sample: Table, gaps: list[int]) -> "NormalScores":
        """Find the factors, and regress each score with `gaps` on them."""
        spreads = np.array([column.std() for column in self._columns(sample)])
        chosen = np.sort(np.argsort(-spreads, kind="stable")[:_FACTOR_TERMS])
        chosen = chosen[spreads[chosen] > 1e-6]
        wanted = {*chosen.tolist(), *gaps}
        columns = {k: each for k, each in enumerate(self._columns(sample)) if k in wanted}
        loadings = _principal_components(columns, chosen, spreads)
        factors = np.zeros((len(sample), loadings.shape[1]))
        for k in chosen:
            factors += np.outer(columns[k], loadings[k])
        fillers = np.zeros((len(loadings), 1 + loadings.shape[1]))
        for k in gaps:
            seen = ~np.isnan(sample.column(self.design.terms[k].variable))
            if seen.any():
                # A variable's own score and flag must not help to predict it.
                others = factors[seen] - np.outer(columns[k][seen], loadings[k])
                fillers[k] = _ridge(others, columns[k][seen])
                fillers[k, 0] -= loadings[k + 1] @ fillers[k, 1:]
        return NormalScores(self.design, self.maps, loadings, fillers)


def compact(name: str, values: Floats) -> pl.Series:
    """A column that takes one bit per row if it is a flag."""
    ones = values == 1
    return pl.Series(name, ones if (ones | (values == 0)).all() else values)


def _principal_components(columns: dict[int, Floats], chosen: Ints, spreads: Floats) -> Floats:
    """Terms x factors of variance 1: those that stand above what chance would give."""
    if not len(chosen):
        return np.zeros((len(spreads), 0))
    standard = np.array([(columns[k] - columns[k].mean()) / spreads[k] for k in chosen])
    n_terms, n_rows = standard.shape
    variances, vectors = np.linalg.eigh(standard @ standard.T / n_rows)
    kept = np.flatnonzero(variances > (1 + np.sqrt(n_terms / n_rows)) ** 2)[-_MAX_FACTORS:]
    loadings = np.zeros((len(spreads), len(kept)))
    loadings[chosen] = vectors[:, kept] / np.sqrt(variances[kept]) / spreads[chosen, None]
    return loadings


def _ridge(X: Floats, target: Floats) -> Floats:
    """The intercept, then the slopes."""
    centred = X - X.mean(axis=0)
    system = centred.T @ centred + _RIDGE_ROWS * np.eye(X.shape[1])
    slopes = np.linalg.solve(system, centred.T @ target)
    return np.append(target.mean() - X.mean(axis=0) @ slopes, slopes)
