"""Estimated curves: their values, tables, summaries and plots."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import polars as pl

from riskset.core.arrays import Bools, Floats, Vector, as_times
from riskset.core.display import Printable, axes
from riskset.core.errors import InputError, check_choice, listing
from riskset.core.outcome import TIE_TOLERANCE
from riskset.curves.drawing import draw_steps
from riskset.curves.groups import in_group, stacked
from riskset.curves.intervals import limits
from riskset.curves.sample import Sample
from riskset.curves.steps import nudged, ratio, to_end

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ESTIMATES = ("estimate", "se", "lower", "upper")


class Curve(Printable):
    """A step function of time for each group. With `by=`, every table starts with `group`."""

    _origin: ClassVar[float] = 0.0
    _ceiling: ClassVar[float] = 1.0
    _axis: ClassVar[str]

    def __init__(
        self, samples: Mapping[Any, Sample], title: str, interval: str, level: float, start: float
    ) -> None:
        self._samples = samples
        self.title, self.interval, self.level, self.start = title, interval, level, start

    @abstractmethod
    def _estimate(self, sample: Sample) -> tuple[Floats, Floats]:
        """The estimate and its standard error at each of the sample's times."""

    @cached_property
    def _values(self) -> dict[Any, Floats]:
        """Per group, the four estimates at the origin and then at each time."""
        values = {}
        for label, sample in self._samples.items():
            estimate, se = self._estimate(sample)
            estimate = np.append(self._origin, estimate)
            # Before the first event only rounding gives an error, and with it no upper limit.
            se = np.where(estimate == self._origin, 0, np.append(0, se))
            bounds = limits(estimate, se, self.interval, self.level, self._ceiling)
            values[label] = np.stack([estimate, se, *bounds])
        return values

    @property
    def groups(self) -> list[Any]:
        """The groups in order; empty without `by=`."""
        return [label for label in self._samples if label is not None]

    def at(self, times: Vector | float, *, beyond: str = "error") -> pl.DataFrame:
        """`time, estimate, se, lower, upper` at the given times, in the order given.

        A time after a group's follow-up is refused, or gives nulls with `beyond="missing"`.
        """
        times = as_times(times)

        def columns(label: Any, sample: Sample) -> dict[str, Any]:
            values = self._values[label][:, np.searchsorted(sample.times, nudged(times), "right")]
            values[:, self._unknown(label, times, beyond)] = np.nan
            return {"time": times, **dict(zip(_ESTIMATES, values, strict=True))}

        return self._stack(columns)

    def at_risk(self, times: Vector | float) -> pl.DataFrame:
        """`time, at_risk`, and the `events`, `competing` events and `censored` up to that time.

        With weights, these are sums of weights.
        """
        times = as_times(times)

        def columns(_: Any, sample: Sample) -> dict[str, Any]:
            passed = np.searchsorted(sample.times, nudged(times), "right")
            so_far = {
                name: np.append(0, np.cumsum(counts))[passed]
                for name, counts in _exits(sample).items()
            }
            return {"time": times, "at_risk": sample.at_risk(nudged(times, -1)), **so_far}

        return self._stack(columns)

    @property
    def table(self) -> pl.DataFrame:
        """Every step: `time, at_risk, events, competing, censored, estimate, se, lower, upper`."""
        return self._stack(
            lambda label, sample: {
                "time": sample.times,
                "at_risk": sample.steps.at_risk,
                **_exits(sample),
                **dict(zip(_ESTIMATES, self._values[label][:, 1:], strict=True)),
            }
        )

    def summary(self) -> pl.DataFrame:
        """Per group, the unweighted numbers of `rows` and `events`, and the `end` of follow-up."""
        return self._stack(
            lambda _, sample: {
                "rows": [sample.size],
                "events": [sample.n_events],
                "end": [sample.times[-1]],
            }
        )

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw each group's curve and interval, to the end of its follow-up."""
        ax = axes(ax)
        for label, sample in self._samples.items():
            draw_steps(
                ax, np.append(self.start, sample.times), self._values[label][[0, 2, 3]], label
            )
        ax.set(xlabel="Time", ylabel=self._axis)
        ax.set_xlim(left=self.start)
        ax.set_ylim(bottom=0)
        if self.groups:
            ax.legend(frameon=False)
        return ax

    def _display(self) -> tuple[str, pl.DataFrame]:
        return self.title, self.summary()

    def _stack(self, columns: Callable[[Any, Sample], dict[str, Any]]) -> pl.DataFrame:
        return stacked({label: columns(label, sample) for label, sample in self._samples.items()})

    def _unknown(self, label: Any, times: Floats, beyond: str) -> Bools:
        check_choice("beyond", beyond, ("error", "missing"))
        end = self._samples[label].times[-1]
        late = nudged(times, -1) > end
        if late.any() and beyond == "error":
            raise InputError(
                f"Follow-up{in_group(label)} ends at {end:.10g}, so the curve is unknown at "
                f"{listing(times[late])}. Ask for earlier times, or pass beyond='missing'."
            )
        return late


class HazardCurve(Curve):
    """Nelson-Aalen cumulative hazards."""

    _ceiling = np.inf
    _axis = "Cumulative hazard"

    def _estimate(self, sample: Sample) -> tuple[Floats, Floats]:
        each = ratio(1.0, sample.steps.at_risk)
        variance = sample.noise.variance(np.stack([each, np.zeros_like(each)]))
        return np.cumsum(each * sample.steps.events), np.sqrt(variance)


class ProbabilityCurve(Curve):
    """A curve of probabilities, which has quantiles and a restricted mean."""

    @abstractmethod
    def _area_sensitivity(self, sample: Sample, widths: Floats) -> Floats:
        """The sensitivity of the area under the curve, whose steps have these widths."""

    def quantile(self, probabilities: Vector | float) -> pl.DataFrame:
        """`probability, estimate, lower, upper`: when that share has had the event.

        Null means not reached. Where the curve rests exactly on the probability, the estimate is
        the middle of that stretch.
        """
        shares = as_times(probabilities, "probabilities")
        if (odd := (shares <= 0) | (shares >= 1)).any():
            raise InputError(f"probabilities must lie between 0 and 1, not {listing(shares[odd])}.")

        def columns(label: Any, sample: Sample) -> dict[str, Any]:
            estimate, _, lower, upper = np.abs(self._values[label][:, 1:] - self._origin)
            early, late = (lower, upper) if self._origin else (upper, lower)
            curves = {"estimate": estimate, "lower": early, "upper": late}
            crossings = {name: _crossing(sample.times, c, shares) for name, c in curves.items()}
            return {"probability": shares, **crossings}

        return self._stack(columns)

    def median(self) -> pl.DataFrame:
        """`estimate, lower, upper`: when half have had the event. Null means not reached."""
        return self.quantile(0.5).drop("probability")

    def restricted_mean(self, horizon: Vector | float, *, beyond: str = "error") -> pl.DataFrame:
        """`horizon, estimate, se, lower, upper`: the area under the curve up to the horizon.

        For survival this is the mean time free of events; for incidence, the mean time lost to
        the cause. It is counted from `start`.
        """
        horizons = as_times(horizon, "horizon")

        def columns(label: Any, sample: Sample) -> dict[str, Any]:
            area, se = np.full((2, len(horizons)), np.nan)
            edges = np.concatenate([[self.start], sample.times, [np.inf]])
            for k in np.flatnonzero(~self._unknown(label, horizons, beyond)):
                widths = np.diff(np.minimum(edges, horizons[k]))
                area[k] = widths @ self._values[label][0]
                sensitivity = self._area_sensitivity(sample, widths[1:])
                se[k] = np.sqrt(sample.noise.variance(sensitivity)[-1])
            lower, upper = limits(area, se, "plain", self.level, np.inf)
            upper = np.minimum(upper, np.maximum(horizons - self.start, 0))
            return {"horizon": horizons, "estimate": area, "se": se, "lower": lower, "upper": upper}

        return self._stack(columns)

    def _display(self) -> tuple[str, pl.DataFrame]:
        median = self.median()
        words = [
            pl.Series(name, ["not reached" if t is None else f"{t:.5g}" for t in median[column]])
            for name, column in {"median": "estimate", "lower": "lower", "upper": "upper"}.items()
        ]
        heading = f"{self.title}; median with a {100 * self.level:g}% interval"
        if median["estimate"].has_nulls():
            heading += "\nWhere the median is not reached, use .restricted_mean(horizon)."
        return heading, self.summary().with_columns(words)


class SurvivalCurve(ProbabilityCurve):
    """Kaplan-Meier curves. Where one has reached 0, its standard error and limits are null."""

    _origin = 1.0
    _axis = "Event-free survival"

    def _estimate(self, sample: Sample) -> tuple[Floats, Floats]:
        survival = sample.steps.survival
        se = survival * np.sqrt(sample.noise.variance(sample.on_survival))
        return survival, np.where(survival > 0, se, np.nan)

    def _area_sensitivity(self, sample: Sample, widths: Floats) -> Floats:
        return to_end(widths * sample.steps.survival) * sample.on_survival


class IncidenceCurve(ProbabilityCurve):
    """Aalen-Johansen cumulative incidence of one cause."""

    _axis = "Cumulative incidence"

    def _estimate(self, sample: Sample) -> tuple[Floats, Floats]:
        # What accrues between s and t is F(t) - F(s): split off F(t) to get running sums.
        incidence = sample.steps.incidence
        own = sample.on_incidence(sample.steps.mass, -incidence)
        return incidence, np.sqrt(sample.noise.variance(own, sample.on_survival, incidence))

    def _area_sensitivity(self, sample: Sample, widths: Floats) -> Floats:
        incidence, remaining = sample.steps.incidence, to_end(widths)
        later = to_end(widths * incidence) - remaining * incidence
        return sample.on_incidence(remaining * sample.steps.mass, later)


def _exits(sample: Sample) -> dict[str, Floats]:
    return {name: getattr(sample.steps, name) for name in ("events", "competing", "censored")}


def _crossing(times: Floats, risk: Floats, shares: Floats) -> Floats:
    """When a curve first reaches each share; NaN if it never does."""
    highest = np.maximum.accumulate(np.nan_to_num(risk))
    reached = np.searchsorted(highest, shares - TIE_TOLERANCE)
    passed = np.minimum(np.searchsorted(highest, shares + TIE_TOLERANCE), len(times) - 1)
    return (np.append(times, np.nan)[reached] + times[passed]) / 2
