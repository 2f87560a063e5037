"""A handful of data-driven features for a table that a person will read."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from riskset.cohort import FeatureColumn, Features
from riskset.core.arrays import Ints

_CLINICAL = ("condition", "medication", "measurement")
_LEAST_SHARE, _LEAST_PATIENTS = 0.02, 10
_SAME_THING = 0.9


def commonest(
    features: Features, beside: Sequence[FeatureColumn], limit: int, rows: Ints | None = None
) -> list[FeatureColumn]:
    """The codes that describe the most patients among `rows`, and repeat nothing `beside` them.

    The outcome plays no part, so tests of these features keep their meaning.
    """
    candidates = features.choose(rows) if limit > 0 else ()
    candidates = tuple(c for c in candidates if c.source in _CLINICAL) or candidates
    if not candidates:
        return []

    def frame(columns: Sequence[FeatureColumn]) -> pl.DataFrame:
        return features.frame(columns) if rows is None else features.frame(columns)[rows]

    table = frame(candidates)
    ones = table.sum().row(0, named=True)
    reach = {
        c: min(ones[c.name], len(table) - ones[c.name])
        if c.kind == "flag"
        else table[c.name].count()
        for c in candidates
    }
    kept = [_standardised(column) for column in frame(beside) if column.dtype.is_numeric()]
    chosen: list[FeatureColumn] = []
    for candidate in sorted(candidates, key=reach.__getitem__, reverse=True):
        if len(chosen) == limit or reach[candidate] < max(
            _LEAST_SHARE * len(table), _LEAST_PATIENTS
        ):
            break
        values = _standardised(table[candidate.name])
        if values.any() and all(abs(values @ other) < _SAME_THING for other in kept):
            kept.append(values)
            chosen.append(candidate)
    return chosen


def _standardised(column: pl.Series) -> np.ndarray:
    """Centred and of length 1, so that a product of two is their correlation."""
    values = column.cast(pl.Float64)
    centred = (values - (values.mean() or 0)).fill_null(0).to_numpy()
    return centred / (np.linalg.norm(centred) or 1)
