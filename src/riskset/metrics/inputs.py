"""Checks on the predictions that metrics are given."""

import numpy as np

from riskset.core.arrays import Floats, Vector, as_floats
from riskset.core.errors import InputError


def as_score(score: Vector, length: int) -> Floats:
    """One finite number per row, higher for an earlier event."""
    shape = getattr(score, "shape", ())
    if len(shape) == 2 and shape[1] == 1:
        score = np.asarray(score)[:, 0]
    elif len(shape) > 1:
        raise InputError(
            f"score has shape {shape}, like a table of curves. Pass one number per row, higher "
            "for an earlier event: model.predict(X), or the risk at one time."
        )
    return as_floats(score, "score", length)
