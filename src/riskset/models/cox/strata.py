"""Strata: groups of rows that each have their own baseline hazard."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from riskset.core.arrays import Floats, Ints, as_series, level_names, rows
from riskset.core.errors import InputError, listing, plural
from riskset.core.frames import Frame, as_columns
from riskset.curves.groups import rows_by_code
from riskset.models.baseline import Baseline


@dataclass(frozen=True)
class Strata:
    """The combinations of the stratifying columns that training saw, one to a row, as text."""

    columns: tuple[str, ...]
    levels: pl.DataFrame

    @classmethod
    def learn(cls, X: Frame, columns: Sequence[str]) -> "Strata":
        return cls(tuple(columns), _as_text(X, columns).unique().sort(pl.all()))

    @property
    def labels(self) -> pl.Series:
        return _labels(self.columns, self.levels)

    def locate(self, X: Frame) -> Ints:
        """Each row's stratum."""
        values = _as_text(X, self.columns)
        found = values.join(
            self.levels.with_row_index(), values.columns, "left", maintain_order="left"
        )["index"]
        if found.has_nulls():
            unseen = _labels(self.columns, values.filter(found.is_null()))
            raise InputError(
                f"{plural(len(unseen), 'row')} of X are in a stratum that training did not have "
                f"({listing(unseen.unique().sort())}), so their baseline hazard is unknown. "
                "Recode or remove them."
            )
        return found.to_numpy().astype(np.int64)


@dataclass(frozen=True)
class Hazard:
    """One cause's baseline hazard: stratum s jumps at `times[bounds[s]:bounds[s + 1]]`."""

    times: Floats
    log_jumps: Floats
    bounds: Ints

    def within(self, stratum: int) -> tuple[Floats, Floats]:
        run = slice(*self.bounds[stratum : stratum + 2])
        return self.times[run], self.log_jumps[run]


def stratified_incidence(
    hazards: Sequence[Hazard], strata: Ints | None, eta: Floats, times: Floats
) -> Floats:
    """Causes x patients x `times`, each patient on the baseline of their own stratum."""

    def baseline(stratum: int) -> Baseline:
        return Baseline.merge([hazard.within(stratum) for hazard in hazards])

    if strata is None:
        return baseline(0).incidence(eta, times)
    incidence = np.empty((len(hazards), len(eta), len(times)))
    for members in filter(len, rows_by_code(strata)):
        incidence[:, members] = baseline(strata[members[0]]).incidence(eta[members], times)
    return incidence


def _as_text(X: Frame, columns: Sequence[str]) -> pl.DataFrame:
    text = [level_names(as_series(own, "")) for own in as_columns(X, "X", columns).values()]
    for name, column in zip(columns, text, strict=True):
        if column.has_nulls():
            raise InputError(
                f"The stratum {name!r} is missing in {rows(column.is_null().to_numpy())}. "
                "Give those rows a stratum of their own, or remove them."
            )
    # Polars reads some names as patterns, so the columns go by their positions.
    return pl.DataFrame({str(j): column for j, column in enumerate(text)})


def _labels(columns: Sequence[str], levels: pl.DataFrame) -> pl.Series:
    parts = [f"{name}=" + column for name, column in zip(columns, levels, strict=True)]
    return pl.select(stratum=pl.concat_str(parts, separator=", ")).to_series()
