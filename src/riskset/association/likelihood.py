"""The likelihood of misclassified flags, and its integral over a prior for their accuracy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Protocol, TypeAlias

import numpy as np
from scipy.special import expit

from riskset.association.accuracy import JointPrior
from riskset.association.compress import Rows
from riskset.association.newton import Evaluation, Moments, Objective
from riskset.association.quadrature import Nodes, integrate
from riskset.core.arrays import Floats

TINY = 1e-300


class Surface(Protocol):
    """The log likelihood at one set of coefficients, as a function of accuracy."""

    def loglik(self, a: Floats, b: Floats) -> Floats:
        """Its value at each pair of sensitivity `a` and specificity `b`."""

    def derivatives(self, nodes: Nodes) -> tuple[Floats, Floats]:
        """By the coefficients: the score at each node, and the Hessian averaged over them."""


SurfaceType: TypeAlias = Callable[[Rows, Floats, bool], Surface]


class FlagSurface:
    """One flag a patient, whose chance is a p + (1 - b)(1 - p) if p is that of being a case."""

    def __init__(self, rows: Rows, coefs: Floats, fine: bool) -> None:
        self.cells = rows.cells(coefs, fine)
        self.case, self.control = expit(self.cells.eta), expit(-self.cells.eta)
        flagged = self.cells.kinds == 1
        self._ways = np.array(
            [chance * seen for chance in (self.case, self.control) for seen in (flagged, ~flagged)]
        )

    def chances(self, a: Floats, b: Floats) -> Floats:
        """Nodes x cells: the chance of the flag that was seen."""
        return np.array([a, 1 - a, 1 - b, b]).T @ self._ways + TINY

    def loglik(self, a: Floats, b: Floats) -> Floats:
        chances = self.chances(a, b)
        return np.log(chances, out=chances) @ self.cells.weights

    def derivatives(self, nodes: Nodes) -> tuple[Floats, Floats]:
        a, b = nodes.points.T
        truly = (np.array([a, 1 - a]).T @ self._ways[:2]) / self.chances(a, b)
        curvature = nodes.weights @ (truly * (1 - truly)) - self.case * self.control
        return (truly - self.case) @ self.cells.sums, self.cells.outer(curvature)


class Integrated:
    """log ∫∫ likelihood x prior, with derivatives by Louis' identity. A known value is a node."""

    def __init__(self, rows: Rows, prior: JointPrior, surface: SurfaceType = FlagSurface) -> None:
        self._rows, self._prior, self._surface = rows, prior, surface
        self._fine = not prior.uncertain

    def __call__(self, coefs: Floats) -> Evaluation:
        surface = self._surface(self._rows, coefs, self._fine)
        nodes = self._posterior(surface)
        scores, hessian = surface.derivatives(nodes)
        gradient = nodes.weights @ scores
        centred = scores - gradient
        weighted = centred * nodes.weights[:, None]
        moments = Moments(nodes.mean, nodes.covariance, (nodes.points - nodes.mean).T @ weighted)
        return Evaluation(nodes.log_mass, gradient, hessian + centred.T @ weighted, (moments,))

    def value(self, coefs: Floats) -> float:
        """The value alone."""
        rows = replace(self._rows, derivatives=False)
        return self._posterior(self._surface(rows, coefs, self._fine)).log_mass

    def _posterior(self, surface: Surface) -> Nodes:
        prior = self._prior
        if prior.uncertain:
            nodes = integrate(prior.times(surface.loglik).log_density, *prior.bounds)
            assert nodes is not None, "a prior without mass is refused before fitting"
            return nodes
        points = np.array(prior.bounds)[None, :, 0]
        return Nodes(points, np.ones(1), float(surface.loglik(*points.T)[0]))


class Verified(Integrated):
    """Rows whose true status is known: ordinary logistic regression."""

    def __init__(self, rows: Rows) -> None:
        super().__init__(rows, JointPrior.known(1.0, 1.0))

    def __call__(self, coefs: Floats) -> Evaluation:
        at = super().__call__(coefs)
        return Evaluation(at.value, at.gradient, at.hessian)


@dataclass(frozen=True)
class Penalty:
    """The log density of independent normal priors, centred on 0, for the coefficients."""

    sd: Floats

    def __call__(self, coefs: Floats) -> Evaluation:
        return Evaluation(self.value(coefs), -coefs / self.sd**2, np.diag(-1 / self.sd**2))

    def value(self, coefs: Floats) -> float:
        return float(-np.square(coefs / self.sd).sum() / 2)


@dataclass(frozen=True)
class Sum:
    """Independent parts of one likelihood."""

    parts: Sequence[Objective]

    def __call__(self, coefs: Floats) -> Evaluation:
        return reduce(add, (part(coefs) for part in self.parts))
