"""What is believed of sensitivity and specificity, one at a time or together."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from riskset.association.quadrature import LogDensity, Nodes, Range, integrate
from riskset.core.arrays import Floats

MEASURES = ("sensitivity", "specificity")


@dataclass(frozen=True, repr=False)
class Prior:
    """A prior for a sensitivity or a specificity. The functions in `riskset.priors` make them."""

    name: str
    bounds: Range
    log_density: Callable[[Floats], Floats] = np.zeros_like

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True, repr=False)
class JointPrior:
    """A prior for sensitivity and specificity together, used where their sum exceeds 1."""

    name: str
    bounds: tuple[Range, Range]
    log_density: LogDensity

    def __repr__(self) -> str:
        return self.name

    @classmethod
    def independent(cls, sensitivity: Prior, specificity: Prior) -> "JointPrior":
        return cls(
            f"sensitivity {sensitivity}, specificity {specificity}",
            (sensitivity.bounds, specificity.bounds),
            partial(_separately, sensitivity.log_density, specificity.log_density),
        )

    @classmethod
    def known(cls, sensitivity: float, specificity: float) -> "JointPrior":
        return cls.independent(point(sensitivity), point(specificity))

    @property
    def uncertain(self) -> list[int]:
        """Which of `MEASURES` have a spread."""
        return [axis for axis, (lowest, highest) in enumerate(self.bounds) if lowest < highest]

    @cached_property
    def nodes(self) -> Nodes | None:
        """The prior as weighted points; None if it has no mass."""
        if any(lowest > highest for lowest, highest in self.bounds):
            return None
        if self.uncertain:
            return integrate(self.log_density, *self.bounds)
        values = np.array([[lowest for lowest, _ in self.bounds]])
        return Nodes(values, np.ones(1), 0.0) if values.sum() > 1 else None

    def times(self, log_factor: LogDensity) -> "JointPrior":
        """The prior multiplied by a likelihood."""
        return replace(self, log_density=partial(_together, self.log_density, log_factor))

    def above(self, sensitivity: float, specificity: float) -> "JointPrior":
        """The part of the prior in which each is at least the given value."""
        (a, a_top), (b, b_top) = self.bounds
        return replace(self, bounds=((max(a, sensitivity), a_top), (max(b, specificity), b_top)))

    def share(self, part: Nodes | None) -> float:
        """The probability of a part of the prior."""
        if part is None or self.nodes is None:
            return 0.0
        return min(float(np.exp(part.log_mass - self.nodes.log_mass)), 1.0)


def point(value: float) -> Prior:
    """A value known for certain."""
    return Prior(f"{value:.4g}", (float(value), float(value)))


def _separately(
    first: Callable[[Floats], Floats], second: Callable[[Floats], Floats], a: Floats, b: Floats
) -> Floats:
    return first(a) + second(b)


def _together(first: LogDensity, second: LogDensity, a: Floats, b: Floats) -> Floats:
    return first(a, b) + second(a, b)
