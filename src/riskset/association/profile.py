"""Likelihood-ratio tests and intervals, from the profile likelihood of one coefficient."""

from collections.abc import Iterable

import numpy as np
from scipy.linalg import null_space

from riskset.association.newton import Maximum, Objective, inverse_information, maximise
from riskset.core.arrays import Floats

_TOLERANCE = 1e-4
_CLOSE = 2e-3  # On the scale of z. The last Newton step, taken unchecked, leaves about its square.
_MAX_TRIALS = 60
_GROWTH = 3.0
_LONGEST_FIRST_STEP = 2.0


class Profile:
    """The likelihood maximised with `contrast @ coefficients` held at a value.

    An interval that is still open when the coefficients pass `reach` has an infinite end.
    """

    def __init__(self, objective: Objective, top: Maximum, contrast: Floats, reach: float) -> None:
        self._objective, self._top, self._reach = objective, top, reach
        self._scale = float(np.linalg.norm(contrast))
        self._axis = contrast / self._scale
        self._others = null_space(self._axis[None])
        self._centre = float(self._axis @ top.point)

    def statistic(self, value: float) -> float:
        """Twice the log likelihood ratio against `value`."""
        shift = value / self._scale - self._centre
        paths = [self._tangent(self._top)]
        # From far off, the ridge's direction can be a worse guide than standing still.
        if abs(shift) > min(3 * self._standard_error(), _LONGEST_FIRST_STEP):
            paths.append(self._axis)
        return self._deviance(self._climb(self._top.point + shift * path for path in paths))

    def end(self, z: float) -> float:
        """The interval's end at which the signed root of the statistic is `z`."""
        sign, target = np.sign(z), abs(z)
        inside, near, far = self._top, 0.0, np.inf
        distance = min(target * self._standard_error(), _LONGEST_FIRST_STEP)
        for _ in range(_MAX_TRIALS):
            here = self._climb([inside.point + sign * (distance - near) * self._tangent(inside)])
            root = np.sqrt(self._deviance(here))
            fall = -sign * float(here.at.gradient @ self._tangent(here))
            guess = distance + (target - root) * root / fall if fall > 0 and root > 0 else np.inf
            if abs(root - target) < _CLOSE:
                distance = guess if abs(guess - distance) < distance / 100 else distance
                break
            if root > target:
                far = distance
            else:
                inside, near = here, distance
                if sign * self._centre + near > self._reach:
                    return float(sign * np.inf)
                if guess > far and near > 0.99 * far:
                    far = (
                        np.inf
                    )  # A long stride had fallen off the ridge, and misjudged that point.
            if np.isinf(far):
                distance = min(guess, _GROWTH * near)
            else:
                distance = guess if near < guess < far else (near + far) / 2
        return float((self._centre + sign * distance) * self._scale)

    def _climb(self, starts: Iterable[Floats]) -> Maximum:
        start, *rivals = starts
        if rivals:
            start = max(start, *rivals, key=lambda point: self._objective(point).value)
        reach = 2 * max(self._reach, np.abs(start).max())
        return maximise(self._objective, start, self._others, tolerance=_TOLERANCE, reach=reach)

    def _tangent(self, here: Maximum) -> Floats:
        """How the best coefficients move as the held one does."""
        hessian = here.at.hessian
        follow = inverse_information(hessian, self._others) @ hessian @ self._axis
        return self._axis + follow

    def _standard_error(self) -> float:
        return float(np.sqrt(self._axis @ inverse_information(self._top.at.hessian) @ self._axis))

    def _deviance(self, held: Maximum) -> float:
        return max(2 * (self._top.value - held.value), 0.0)
