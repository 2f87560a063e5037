"""Chained equations on one group of rows: each incomplete column in turn, given the others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from riskset.core.arrays import Floats, Ints
from riskset.prepare.impute_matching import (
    MAX_LEVELS,
    Chance,
    Donors,
    Matcher,
    RowChance,
    draw_level,
)

Fills: TypeAlias = dict[int, Floats]
"""By column, the values drawn for its missing rows, in row order."""

_INTERCEPT = np.zeros(1, np.int64)


@dataclass(frozen=True)
class ColumnCoding:
    """How a column becomes standardised predictors: itself, its log, or a flag per level.

    Attributes
    ----------
    floor
        If positive, the column is logged, and smaller values count as this one.
    """

    n_levels: int
    floor: float
    centre: Floats
    scale: Floats

    def __post_init__(self) -> None:
        if len(self.centre) != max(self.n_levels, 1):
            raise ValueError("A coding needs a centre per predictor.")

    @classmethod
    def learn(cls, seen: Floats, n_levels: int, logged: bool) -> "ColumnCoding":
        if n_levels:
            shares = np.bincount(seen.astype(np.intp), minlength=n_levels) / len(seen)
            return cls(n_levels, 0.0, shares, np.sqrt(shares * (1 - shares)) + (shares == 1))
        floor = float(seen[seen > 0].min() / 2) if logged else 0.0
        values = np.log(np.maximum(seen, floor)) if logged else seen
        spread = values.std() if np.ptp(values) else 1.0
        return cls(0, floor, np.array([values.mean()]), np.array([spread]))

    def encode(self, values: Floats) -> Floats:
        """Predictors x rows; a missing value gives the mean."""
        if self.n_levels:
            raw = values == np.arange(self.n_levels)[:, None]
        else:
            raw = np.log(np.maximum(values, self.floor)) if self.floor else values
        return np.where(np.isnan(values), 0, (raw - self.centre[:, None]) / self.scale[:, None])


@dataclass(frozen=True)
class Equations:
    """What one group's training rows taught.

    Attributes
    ----------
    chains
        Per imputation and column, its matchers. Empty for a column complete in training.
    spares
        Per column that was complete in training, matchers for all imputations to share.
    """

    chains: tuple[tuple[tuple[Matcher, ...], ...], ...]
    spares: tuple[tuple[Matcher, ...], ...]


class Chain:
    """Rows being completed. `extra` holds further complete predictors, always used."""

    def __init__(
        self,
        columns: Sequence[Floats],
        codings: Sequence[ColumnCoding],
        extra: Sequence[Floats] = (),
    ) -> None:
        self.columns, self.codings = columns, codings
        self.gaps = [np.flatnonzero(np.isnan(column)) for column in columns]
        self.incomplete = [j for j, gaps in enumerate(self.gaps) if len(gaps)]
        self.starts = np.cumsum([1 + len(extra), *(len(coding.centre) for coding in codings)])
        self.state = np.ones((self.starts[-1], len(columns[0])))
        for row, values in enumerate(extra, start=1):
            self.state[row] = (values - values.mean()) / (values.std() or 1)
        for j, column in enumerate(columns):
            self.state[self._span(j)] = codings[j].encode(column)

    def train(
        self,
        n_imputations: int,
        n_iter: int,
        max_predictors: int,
        rng: np.random.Generator,
        advance: Callable[[], None],
    ) -> tuple[list[Fills], Equations]:
        """Complete these rows several times over, and learn how to complete others."""
        predictors = self._choose_predictors(max_predictors)
        observed = [np.flatnonzero(~np.isnan(self.columns[j])) for j in self.incomplete]
        imputations, chains = [], []
        for _ in range(n_imputations):
            fills: Fills = {}
            kept: list[tuple[Matcher, ...]] = [()] * len(self.columns)
            for j, seen in zip(self.incomplete, observed, strict=True):
                self._fill(j, self.columns[j][rng.choice(seen, len(self.gaps[j]))])
            for sweep in range(n_iter):
                for j, seen in zip(self.incomplete, observed, strict=True):
                    # Resampling carries the uncertainty of both regression and donors.
                    counts = np.bincount(rng.integers(len(seen), size=len(seen)))
                    drawn = np.flatnonzero(counts)
                    donors = self._donors(j, predictors[j], seen[drawn], counts[drawn], rng)
                    nearest = [stage.nearest() for stage in donors]
                    fills[j] = self._draw(j, nearest, lambda rows: rng.random(len(rows)))
                    if sweep == n_iter - 1:
                        kept[j] = tuple(stage.summary() for stage in donors)
                advance()
            imputations.append(fills)
            chains.append(tuple(kept))
        spares = tuple(self._spare(j, chosen, rng) for j, chosen in enumerate(predictors))
        return imputations, Equations(tuple(chains), spares)

    def replay(self, equations: Equations, count: int, n_iter: int, seed: int) -> list[Fills]:
        """Complete these rows `count` times as was learned, each row regardless of the rest."""
        chance = RowChance(self.columns, seed)
        imputations = []
        for number, chain in enumerate(equations.chains[:count]):
            fills: Fills = {}
            for j in self.incomplete:
                self.state[self._span(j), self.gaps[j]] = 0
            for sweep in range(n_iter):
                for j in self.incomplete:
                    matchers = chain[j] or equations.spares[j]
                    fills[j] = self._draw(j, matchers, chance.stream(number, sweep, j))
            imputations.append(fills)
        return imputations

    def _spare(self, j: int, predictors: Ints, rng: np.random.Generator) -> tuple[Matcher, ...]:
        """Matchers for a complete column, in case a new patient lacks it."""
        if j in self.incomplete or self.starts[0] > 1:
            return ()
        rows = np.arange(self.state.shape[1])
        donors = self._donors(j, predictors, rows, np.ones_like(rows), rng)
        return tuple(stage.summary() for stage in donors)

    def _donors(
        self, j: int, predictors: Ints, rows: Ints, counts: Ints, rng: np.random.Generator
    ) -> list[Donors]:
        """One regression for a number. For a category, one per level against the later ones."""
        values, n_levels = self.columns[j][rows], self.codings[j].n_levels
        if not 0 < n_levels <= MAX_LEVELS:
            target = self.state[self.starts[j], rows]
            chosen = _INTERCEPT if n_levels else predictors
            return [Donors.learn(self.state, chosen, rows, counts, target, values, rng)]
        stages = []
        *earlier, last = np.unique(values)
        for level in earlier or [last]:
            is_level = values == level
            offered = values if level in (*earlier[-1:], last) else np.where(is_level, level, -1)
            stages.append(
                Donors.learn(self.state, predictors, rows, counts, 1.0 * is_level, offered, rng)
            )
            rows, counts, values = rows[~is_level], counts[~is_level], values[~is_level]
        return stages

    def _draw(self, j: int, matchers: Sequence[Matcher], chance: Chance) -> Floats:
        if self.codings[j].n_levels:
            return self._fill(j, draw_level(matchers, self.state, self.gaps[j], chance))
        return self._fill(j, matchers[0].draw(self.state, self.gaps[j], chance))

    def _fill(self, j: int, values: Floats) -> Floats:
        for row, coded in zip(
            self.state[self._span(j)], self.codings[j].encode(values), strict=True
        ):
            row[self.gaps[j]] = coded
        return values

    def _choose_predictors(self, limit: int) -> list[Ints]:
        """Per column: all the others or, in a wide table, those most related to it or its gaps."""
        fixed, candidates = np.split(np.arange(len(self.state)), self.starts[:1])
        others = [np.setdiff1d(candidates, np.r_[self._span(j)]) for j in range(len(self.columns))]
        if max(map(len, others)) > limit:
            centred = self.state - self.state.mean(axis=1, keepdims=True)
            centred /= np.maximum(np.sqrt(np.einsum("ij,ij->i", centred, centred)), 1e-6)[:, None]
            correlation = np.abs(centred @ centred.T)
            for j, gaps in enumerate(self.gaps):
                strength = correlation[self._span(j)].max(axis=0)
                if len(gaps):
                    flag = np.isnan(self.columns[j]) - len(gaps) / centred.shape[1]
                    strength = np.maximum(strength, np.abs(centred @ flag) / np.linalg.norm(flag))
                others[j] = np.sort(others[j][np.argsort(-strength[others[j]])[:limit]])
        return [np.concatenate([fixed, chosen]) for chosen in others]

    def _span(self, j: int) -> slice:
        return slice(self.starts[j], self.starts[j + 1])
