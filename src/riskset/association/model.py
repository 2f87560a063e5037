"""One data set's likelihood under any treatment of accuracy, and its maximum."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import logit

from riskset.association.accuracy import JointPrior
from riskset.association.charts import chart_weights
from riskset.association.compress import Rows
from riskset.association.discrete import PeriodSurface
from riskset.association.groups import make_groups
from riskset.association.joint import Maximised
from riskset.association.likelihood import FlagSurface, Integrated, Penalty, Sum, Verified
from riskset.association.newton import Maximum, Objective, inverse_information, maximise
from riskset.association.priors import PriorLike
from riskset.association.profile import Profile
from riskset.association.sample import Sample, Terms
from riskset.core.arrays import Bools, Floats

_INTERCEPT_SD, _SLOPE_SD = 5.0, 2.5
# Log-odds per SD of a measurement, or per unit of a flag, allowing for correlated columns.
_HUGE_COEFFICIENT, _HUGE_ERROR, _REACH = 20.0, 30.0, 50.0
_OUTLIER = 6.0


@dataclass(frozen=True)
class Fit:
    """The top of one likelihood, on the standardised scale."""

    terms: Terms
    objective: Objective
    top: Maximum

    @cached_property
    def covariance(self) -> Floats:
        return inverse_information(self.top.at.hessian)

    @cached_property
    def found_maximum(self) -> bool:
        return self.top.converged and bool(np.linalg.eigvalsh(self.top.at.hessian)[-1] < 1e-5)

    @cached_property
    def runaway(self) -> Bools:
        """Which reported coefficients have no finite estimate.

        The likelihood flattens far out, so a small gradient proves nothing. A level that runs
        away alone leaves the other terms at their proper limits.
        """
        if not self.found_maximum:
            return np.ones(len(self.terms.names), bool)
        sizes, errors = np.abs(self.top.point), np.sqrt(self.covariance.diagonal())
        huge = np.maximum(sizes / _HUGE_COEFFICIENT, errors / _HUGE_ERROR) > self.terms.inflation
        return (self.terms.to_reported != 0) @ huge

    def profile(self, term: int) -> Profile:
        return Profile(self.objective, self.top, self.terms.to_reported[term], _reach(self.terms))

    def accuracy(self) -> tuple[Floats, Floats]:
        """Each group's sensitivity and specificity in turn: their mean and joint covariance.

        The covariance takes in the uncertainty of the coefficients.
        """
        moments = self.top.at.accuracy
        moves = np.vstack([group.with_score for group in moments])
        covariance = moves @ self.covariance @ moves.T
        for k, group in enumerate(moments):
            covariance[2 * k : 2 * k + 2, 2 * k : 2 * k + 2] += group.covariance
        return np.concatenate([group.mean for group in moments]), covariance


class Model:
    """The likelihood's parts. With independent priors, the groups' integrals simply add."""

    def __init__(
        self, sample: Sample, priors: Mapping[str, PriorLike] | None, penalty: bool = False
    ) -> None:
        self.terms, self.has_priors = sample.terms, priors is not None
        self._surface = FlagSurface if sample.periods is None else PeriodSurface
        is_intercept = np.arange(len(self.terms.names)) < self.terms.intercepts
        self._penalty = Penalty(np.where(is_intercept, _INTERCEPT_SD, _SLOPE_SD))
        self._shared: list[Any] = [self._penalty] if penalty else []
        self._verified, reviews = [], None
        if sample.truth is not None:
            reviews = chart_weights(sample.flagged, sample.truth, sample.sampling_probability)
            read = reviews > 0
            charts = Rows.merged(sample.columns[:, read], sample.truth[read] == 1, reviews[read])
            self._verified.append(Verified(charts))
        self.groups = make_groups(sample, reviews, priors)
        self._start = is_intercept * logit(np.clip(self.groups[0].share, 1e-3, 1 - 1e-3))
        self._rough = min(sample.flagged.sum(), (~sample.flagged).sum()) / 1_000

    def parts(self, accuracy: Floats) -> list[Any]:
        """The likelihood's terms when each group's accuracy, a row of `accuracy`, is known."""
        return self._under([JointPrior.known(*pair) for pair in accuracy])

    @cached_property
    def naive(self) -> Fit:
        """The flag taken as the truth, for everyone."""
        perfect = JointPrior.known(1.0, 1.0)
        parts = [Integrated(group.everyone, perfect, self._surface) for group in self.groups]
        return self._fit([*parts, *self._shared], self._start)

    @cached_property
    def centre(self) -> Floats:
        """Groups x 2: the accuracy that is expected before fitting."""
        return np.array([group.plausible.mean for group in self.groups])

    @cached_property
    def fixed(self) -> Fit:
        """Accuracy held at the prior's centre."""
        return self.at_accuracy(self.centre)

    def at_accuracy(self, accuracy: Floats) -> Fit:
        """Accuracy held at the given values, a row for each group."""
        return self._fit(self.parts(accuracy), self._safe_start)

    @cached_property
    def pie(self) -> Fit:
        """Accuracy integrated over its prior."""
        if not any(group.stated.uncertain for group in self.groups):
            return self.fixed
        return self._fit(self._under([group.prior for group in self.groups]), self._safe_start)

    @cached_property
    def joint(self) -> Fit:
        """Accuracy estimated along with the coefficients."""
        parts = [Maximised(group.everyone) for group in self.groups]
        # It may have several peaks, so even its start owes nothing to a prior.
        return self._fit([*parts, *self._shared], self._start_at(np.ones_like(self.centre)))

    @cached_property
    def _safe_start(self) -> Floats:
        return self._start_at(self.centre)

    def _start_at(self, accuracy: Floats) -> Floats:
        """A rough fixed-accuracy fit, clear of the flat regions where Newton would stall.

        Outliers are clipped, since one with a wrong flag makes a false peak at a slope of 0.
        """
        parts: list[Objective] = [self._penalty]
        for group, centre in zip(self.groups, accuracy, strict=True):
            cautious = np.maximum(centre, [(1 + group.share) / 2, 1 - group.share / 2])
            rows = replace(group.everyone, columns=group.everyone.columns.clip(-_OUTLIER, _OUTLIER))
            parts.append(Integrated(rows, JointPrior.known(*cautious), self._surface))
        return maximise(Sum(parts), self._start, tolerance=self._rough).point

    def _under(self, priors: Sequence[JointPrior]) -> list[Any]:
        flags = [
            Integrated(group.unreviewed, prior, self._surface)
            for group, prior in zip(self.groups, priors, strict=True)
        ]
        return [*flags, *self._verified, *self._shared]

    def _fit(self, parts: Sequence[Objective], start: Floats) -> Fit:
        objective = Sum(parts)
        return Fit(self.terms, objective, maximise(objective, start, reach=_reach(self.terms)))


def _reach(terms: Terms) -> float:
    return _REACH * float(terms.inflation.max())
