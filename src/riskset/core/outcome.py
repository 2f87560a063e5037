"""The time-to-event outcome that every curve, model and metric takes."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from riskset.core.arrays import Floats, Ints, Vector, as_floats, as_series, rows
from riskset.core.errors import InputError, listing, warn

Outcome: TypeAlias = NDArray[np.void]
"""A structured array with `time`, `event` and, under late entry, `entry`."""

TIE_TOLERANCE = 1.5e-8
"""Times that differ by less than this share of their size are one time."""
MAX_CAUSES = 100

_FEW_CAUSES = 10
_FROM_ZERO = np.dtype([("time", "f8"), ("event", "i4")])
_LATE_ENTRY = np.dtype([("time", "f8"), ("event", "i4"), ("entry", "f8")])


def outcome(
    time: Vector,
    event: Vector,
    entry: Vector | None = None,
    *,
    codes: Mapping[Any, int] | None = None,
) -> Outcome:
    """Build and check an outcome.

    Parameters
    ----------
    time
        When follow-up ended, in any unit.
    event
        0 or False if censored, otherwise the cause, from 1.
    entry
        When follow-up began. A row is at risk at t if `entry < t <= time`. Without it,
        everyone is at risk from time 0 inclusive.
    codes
        The meaning of other event codes, such as `{1: 0, 2: 1}` or `{"alive": 0, "dead": 1}`.
    """
    exits = as_floats(time, "time")
    y = np.empty(len(exits), _FROM_ZERO if entry is None else _LATE_ENTRY)
    y["event"] = _event_codes(as_series(event, "event", len(y)), codes, exits)
    if entry is None:
        y["time"] = _merge_near_ties(exits)
    else:
        both = np.concatenate([exits, as_floats(entry, "entry", len(y))])
        y["time"], y["entry"] = np.split(_merge_near_ties(both), 2)
    return _checked(y)


def as_outcome(y: Any) -> Outcome:
    """Accept an outcome, rows of one, or a scikit-survival array."""
    names = y.dtype.names if isinstance(y, np.ndarray) and y.ndim == 1 else None
    if names and y.dtype in (_FROM_ZERO, _LATE_ENTRY):
        return _checked(y)
    if names and set(names) in ({"time", "event"}, {"time", "event", "entry"}):
        return outcome(**{name: y[name] for name in names})
    if names and len(names) == 2 and y.dtype[0].kind == "b":
        return outcome(y[names[1]], y[names[0]])
    raise InputError(
        f"y must be a time-to-event outcome, not {type(y).__name__}. "
        "Build it with riskset.outcome(time, event)."
    )


def entry_of(y: Outcome) -> Floats | None:
    """The entry times, or None if everyone is at risk from the start."""
    return np.ascontiguousarray(y["entry"]) if y.dtype == _LATE_ENTRY else None


def enters_late(y: Outcome) -> bool:
    """Whether any row joins after time 0."""
    return y.dtype == _LATE_ENTRY and bool(y["entry"].any())


def causes_of(y: Outcome) -> list[int]:
    """The causes that occur, in order."""
    return [int(cause) for cause in np.flatnonzero(np.bincount(y["event"])) if cause]


def resolve_cause(y: Outcome, cause: int | None) -> int:
    """The cause of interest, which must be stated if several occur."""
    if cause is None:
        causes = causes_of(y)
        if len(causes) > 1:
            raise InputError(
                f"The outcome has several causes ({listing(causes)}). "
                f"Say which one is of interest, as in cause={causes[0]}."
            )
        return causes[0] if causes else 1
    if np.ndim(cause):
        raise InputError("cause must be one event code, such as 1. Pass groups by name, as by=.")
    if not isinstance(cause, int | np.integer) or cause < 1:
        raise InputError(f"cause must be an event code of 1 or more, not {cause!r}.")
    return int(cause)


def warn_if_absent(y: Outcome, cause: int) -> None:
    """For a result that would otherwise be a plausible 0: other causes occur, but not this one."""
    if (causes := causes_of(y)) and cause not in causes:
        warn(
            f"No row has an event of cause {cause}, only of {listing(causes)}. "
            "Check cause= and the event coding."
        )


def check_intervals(y: Outcome, patient: Ints) -> None:
    """Refuse start-stop rows that put one patient at risk twice at once."""
    entry = entry_of(y)
    if entry is None:
        return
    order = np.lexsort((entry, patient))
    earlier, later = order[:-1], order[1:]
    overlapping = np.zeros(len(y), bool)
    overlapping[later] = (patient[earlier] == patient[later]) & (entry[later] < y["time"][earlier])
    if overlapping.any():
        raise InputError(
            f"Intervals of one patient overlap in {rows(overlapping)}. "
            "Each must start at or after the end of the one before."
        )


def _checked(y: Outcome) -> Outcome:
    if not len(y):
        raise InputError("The outcome has no rows.")
    for field in y.dtype.names or ():
        if not (valid := (y[field] >= 0) & (y[field] < np.inf)).all():
            raise InputError(
                f"{field} is negative or not finite in {rows(~valid)}. "
                "Correct or remove those rows."
            )
    if y.dtype == _LATE_ENTRY and (empty := y["entry"] >= y["time"]).any():
        raise InputError(
            f"entry is not before time in {rows(empty)}. "
            "Those rows are never at risk: correct or remove them."
        )
    return y


def _event_codes(event: pl.Series, codes: Mapping[Any, int] | None, time: Floats) -> Floats:
    if codes is not None:
        if not isinstance(codes, Mapping):
            raise InputError("codes must map each value of event to a number, as in {1: 0, 2: 1}.")
        found = event.drop_nulls().unique(maintain_order=True).to_list()
        if unknown := [value for value in found if value not in codes]:
            raise InputError(f"event holds {listing(unknown)}, which codes= does not explain.")
        event = event.replace_strict(
            pl.Series(found, dtype=event.dtype),
            pl.Series([codes[value] for value in found], strict=False),
            default=None,
        )
    elif event.dtype in (pl.String, pl.Categorical, pl.Enum):
        raise InputError(
            f"event is text ({listing(event.drop_nulls().unique().sort())}). Say what each value "
            "means, with 0 for censored, as in codes={'alive': 0, 'dead': 1}."
        )
    values = as_floats(event, "event")
    if values.max(initial=0) > _FEW_CAUSES and np.isin(time, (0, 1)).all():
        raise InputError(
            f"time is only ever 0 or 1, while event reaches {values.max():g}. "
            "Are they swapped? The order is outcome(time, event)."
        )
    if (odd := (values != np.round(values)) | (values < 0) | (values > MAX_CAUSES)).any():
        raise InputError(
            f"event must be 0 for censored or a cause from 1 to {MAX_CAUSES}, "
            f"but is something else in {rows(odd)}."
        )
    if codes is None and len(values) and values.min() > 0 and values.max() > 1:
        raise InputError(
            f"event holds {listing(np.unique(values).astype(int))} and no 0, so it is unclear "
            "which means censored. If 1 is censored and 2 the event, pass codes={1: 0, 2: 1}; "
            "if both are causes, pass codes={1: 1, 2: 2}."
        )
    return values


def _merge_near_ties(times: Floats) -> Floats:
    """Give times that differ only by rounding the smallest of their values."""
    if (times == np.round(times)).all():
        return times
    order = np.argsort(times)
    ordered = times[order]
    tolerance = TIE_TOLERANCE * np.abs(ordered)
    starts = np.diff(ordered, prepend=-np.inf) > tolerance
    smallest = ordered[starts][np.cumsum(starts) - 1]
    # Dense times far from 0, such as calendar years, must not chain into one.
    merged = np.empty_like(times)
    merged[order] = np.where(ordered - smallest > tolerance, ordered, smallest)
    return merged
