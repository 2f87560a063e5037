"""Checks on the predictions and horizons that metrics are given."""

import numpy as np

from riskset.core.arrays import Floats, Vector, as_floats, as_times, rows
from riskset.core.errors import InputError


def as_score(score: Vector, length: int, name: str = "score") -> Floats:
    """One finite number per row, higher for an earlier event."""
    shape: tuple[int, ...] = getattr(score, "shape", ())
    if len(shape) == 2 and shape[1] == 1:
        score = np.asarray(score)[:, 0]
    elif len(shape) > 1:
        raise InputError(
            f"{name} has shape {shape}, like a table of curves. Pass one number per row, higher "
            "for an earlier event, such as the predicted risk at one time."
        )
    return as_floats(score, name, length)


def as_risk(risk: Vector, length: int) -> Floats:
    """One probability per row."""
    values = as_score(risk, length, "risk")
    if (outside := (values < 0) | (values > 1)).any():
        raise InputError(
            f"risk is outside 0 to 1 in {rows(outside)}. Pass the probability of the event by the "
            "horizon, as from model.predict_risk(X, horizon), not a score or a percentage."
        )
    return values


def as_horizon(horizon: float) -> float:
    """One time."""
    times = as_times(horizon, "horizon")
    if len(times) != 1:
        raise InputError(f"horizon must be one time, not {len(times)}.")
    return float(times[0])


def columns_for(predictions: Vector, times: Floats, name: str) -> list[Vector]:
    """The columns of a rows x times table; a plain vector is one column."""
    if np.ndim(predictions) != 2:
        return [predictions]
    table = np.asarray(predictions)
    if table.shape[1] != len(times):
        raise InputError(
            f"{name} has {table.shape[1]:,} columns for {len(times):,} times. "
            "Pass one column per time, as from model.predict_risk(X, times)."
        )
    return list(table.T)
