"""Columns of a ready table that must not be predictors: names, and the outcome again."""

import numpy as np
import polars as pl

from riskset.core.arrays import Floats
from riskset.core.errors import InputError
from riskset.core.outcome import Outcome, entry_of

_MANY = 20
_RARE_LEVEL = 5
_ALL_BUT = 0.99
_IN_STEP, _SET_BY_ENTRY, _SAMPLE = 0.97, 0.9, 2_000


def check_predictors(X: pl.DataFrame, y: Outcome) -> None:
    """Refuse columns that give the outcome away, or whose values would name patients."""
    faults = [f"{own.name!r} {fault}" for own in X if (fault := _fault(own, y))]
    if faults:
        raise InputError(
            f"Column {'; column '.join(faults)}. Recode such columns or list them under "
            "--exclude, with any other that was recorded after time 0."
        )


def _tracks_event_times(column: pl.Series, y: Outcome) -> bool:
    """Among the censored, the year of entry rightly does. Among events, no predictor can."""
    events = np.flatnonzero(y["event"] > 0)[:_SAMPLE]
    time, entry = y["time"][events], entry_of(y[events])
    if entry is not None and _correlation(pl.Series(entry), time) > _SET_BY_ENTRY:
        time = time - entry  # On a clock such as age, the year of birth rightly does too.
    return _correlation(column.gather(events), time) > _IN_STEP


def _correlation(values: pl.Series, time: Floats) -> float:
    """The size of Spearman's, or 0 if there are too few times to tell."""
    pairs = pl.DataFrame({"x": values, "time": time}).drop_nulls()
    if pairs["time"].n_unique() <= _MANY:
        return 0.0
    return abs(pairs.select(pl.corr("x", "time", method="spearman")).item())


def _fault(column: pl.Series, y: Outcome) -> str | None:
    if column.dtype.is_temporal():
        return "holds dates"
    splits = [column.is_null().to_numpy()]
    if column.dtype.is_numeric():
        same = column.to_numpy() == y["time"]
        if same.mean() > 1 / 3 and len(np.unique(y["time"][same])) > _MANY:
            return "mostly repeats the follow-up time"
        if _tracks_event_times(column, y):
            return "gives the time of the event away, like follow-up in another unit"
        if column.min() == 0:
            splits.append(column.to_numpy() == 0)
    else:
        counts = column.drop_nulls().unique_counts()
        rare = counts.filter(counts < _RARE_LEVEL)
        if len(rare) > _MANY and rare.sum() * 2 > counts.sum():
            return "is text that few rows share, like a name, which a model file would keep"
        if len(counts) == 2:
            splits.append(column.eq_missing(column.drop_nulls()[0]).to_numpy())
    for had_event in y["event"] == 1, y["event"] > 0:
        n_events = np.count_nonzero(had_event)
        fewer = min(n_events, len(y) - n_events)
        for split in splits:
            differ = np.count_nonzero(split != had_event)
            if fewer >= _MANY and min(differ, len(y) - differ) <= (1 - _ALL_BUT) * fewer:
                return "tells who had the event"
    return None
