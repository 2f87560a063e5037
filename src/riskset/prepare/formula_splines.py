"""Regression splines for formulas, with the bases that R's `bs` and `ns` give."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from riskset.core.arrays import Floats, as_floats
from riskset.core.errors import InputError

MAX_DF = 50


@dataclass(frozen=True)
class Spline:
    """B-splines on `knots`, mixed by `weights` into the columns of a basis.

    Beyond the training range, a natural spline goes on straight and any other stays level.
    """

    knots: Floats
    weights: Floats
    degree: int
    natural: bool

    @classmethod
    def learn(
        cls,
        values: Floats,
        name: str,
        natural: bool,
        df: Any = None,
        knots: Any = None,
        degree: Any = 3,
    ) -> "Spline":
        """Without `knots`, they go at quantiles of `values`; tied ones count once."""
        from scipy.interpolate import BSpline

        seen = values[~np.isnan(values)]
        if not len(seen):
            raise InputError(f"{name} needs values, but every one is missing. Leave it out.")
        if degree not in (1, 2, 3) or (df is None) == (knots is None):
            raise InputError(f"{name} needs either df or knots, and a degree of 1, 2 or 3.")
        low, high, degree = seen.min(), seen.max(), int(degree)
        if low == high:  # Any range will do: the columns are constant, and so not estimable.
            high += abs(high) + 1
        if knots is None:
            least = 1 if natural else degree
            if df not in range(least, MAX_DF + 1):
                raise InputError(f"{name} needs a whole df from {least} to {MAX_DF}.")
            inner = np.quantile(seen, np.linspace(0, 1, int(df) - least + 2))
        else:
            inner = as_floats(np.ravel(knots), f"knots of {name}")
            if ((inner <= low) | (inner >= high)).any():
                raise InputError(f"The knots of {name} must lie between {low:g} and {high:g}.")
        padded = np.pad(np.union1d(inner, [low, high]), degree, mode="edge")
        # The first B-spline is dropped, because the baseline hazard plays the intercept.
        weights = np.eye(len(padded) - degree - 1)[:, 1:]
        if natural:
            bend = BSpline(padded, weights, degree)([low, high], nu=2)
            weights = weights @ np.linalg.qr(bend.T, mode="complete").Q[:, 2:]
        return cls(padded, np.ascontiguousarray(weights), degree, natural)

    @property
    def width(self) -> int:
        return int(self.weights.shape[1])

    def basis(self, values: Floats) -> Floats:
        """Rows x `width`."""
        from scipy.interpolate import BSpline

        curve = BSpline(self.knots, self.weights, self.degree)
        inside = np.clip(values, self.knots[0], self.knots[-1])
        if self.natural:
            return curve(inside) + (values - inside)[:, None] * curve(inside, nu=1)
        return curve(inside)
