"""What `corrected_association` returns."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from scipy.special import chdtrc

from riskset.association import inference
from riskset.association.accuracy import MEASURES
from riskset.association.diagnostics import Diagnostic, contradicted
from riskset.association.groups import Group
from riskset.association.model import Fit, Model
from riskset.core.arrays import Floats, Vector, as_floats
from riskset.core.display import PALETTE, Printable, axes, plain
from riskset.core.errors import InputError, check_choice, listing, plural

if TYPE_CHECKING:
    from matplotlib.axes import Axes

TITLES = {
    "pie": "Corrected for misclassification (PIE)",
    "naive": "Not corrected for misclassification",
    "fixed": "Corrected at a fixed accuracy",
    "joint": "Corrected with accuracy estimated by maximum likelihood",
    "bayes": "Corrected for misclassification (full Bayes)",
}
INTERVAL_NAMES = {"likelihood": "likelihood-ratio", "wald": "Wald", "credible": "credible"}
_GRID = (3, 7)


@dataclass(frozen=True, repr=False)
class Association(Printable):
    """Odds ratios for the true outcome. It keeps the rows, so that it can refit them.

    Attributes
    ----------
    accuracy
        A row per group and measure: the mean and SD that were `expected` before fitting, and
        those `fitted`. Except with `"bayes"` the fitted SD is conditional on the coefficients.
        `share_probability` is the prior's probability of allowing the group's `flagged_share`.
    diagnostics
        Reasons for doubt, each also issued as a warning.
    effective_draws
        With `"bayes"`, the effective size of the posterior sample.
    """

    method: str
    interval: str
    level: float
    patients: int
    flagged: int
    reviewed: int
    accuracy: pl.DataFrame
    diagnostics: tuple[Diagnostic, ...]
    effective_draws: float | None
    _estimates: inference.Estimates
    _model: Model
    _fit: Fit

    @property
    def terms(self) -> list[str]:
        """The coefficients' names, intercept first."""
        return self._estimates.names

    @property
    def slopes(self) -> list[str]:
        """The terms that are not intercepts."""
        return self.terms[self._model.terms.intercepts :]

    @property
    def covariance(self) -> Floats:
        """The covariance of the coefficients, in the order of `terms`."""
        return self._estimates.covariance

    @property
    def priors(self) -> dict[Any, str]:
        """Each group's prior as text, under None if there are no groups."""
        model = self._model
        return {group.label: group.stated.name for group in model.groups if model.has_priors}

    def summary(self) -> pl.DataFrame:
        """A row per term: log odds ratio, SE, interval and p, then the odds ratio and its interval.

        A coefficient that ran away has no estimate. A likelihood-ratio limit may be infinite.
        """
        return self._estimates.table()

    def comparison(self) -> pl.DataFrame:
        """The summary beside the naive and fixed-accuracy fits, which have Wald intervals."""
        model = self._model
        tables = {"naive": inference.wald(model.naive, self.level).table()}
        # With known accuracy, "pie" is the fixed fit.
        if model.has_priors and self._fit is not model.fixed:
            tables["fixed"] = inference.wald(model.fixed, self.level, contradicted(model)).table()
        tables[self.method] = self.summary()
        return pl.concat(
            table.select(pl.lit(method).alias("method"), pl.all())
            for method, table in tables.items()
        )

    def test(self, term: str, value: float = 0.0) -> float:
        """The likelihood-ratio p-value for a log odds ratio of `value`; NaN without a maximum."""
        check_choice("term", term, self.terms)
        if self.method == "bayes":
            raise InputError("A Bayesian fit has no likelihood-ratio test. Read its interval.")
        held = as_floats([value], "value")[0]
        if not self._fit.found_maximum or np.isnan(self._estimates.p).all():
            return np.nan
        return float(chdtrc(1, self._fit.profile(self.terms.index(term)).statistic(held)))

    def over_accuracy(
        self,
        sensitivity: Vector | None = None,
        specificity: Vector | None = None,
        group: Any = None,
    ) -> pl.DataFrame:
        """Fixed-accuracy fits at every pairing of the values, by default the plausible ones.

        With groups, the accuracy of `group` varies and the others stay at their centres. Pairs
        that cannot give the flagged share are blank.
        """
        labels = [each.label for each in self._model.groups]
        if group not in labels:
            raise InputError(
                f"Say whose accuracy varies: group is one of {listing(labels)}, not {group!r}."
            )
        k = labels.index(group)
        chosen, accuracy = self._model.groups[k], self._model.centre.copy()
        grids = [self._grid(chosen, *each) for each in enumerate((sensitivity, specificity))]
        tables = []
        for a, b in product(*grids):
            possible = 1 - b < chosen.share < a
            accuracy[k] = a, b
            fit = self._model.at_accuracy(accuracy) if possible else self._fit
            table = inference.wald(fit, self.level, withhold=not possible).table()
            tables.append(
                table.select(pl.lit(a).alias(MEASURES[0]), pl.lit(b).alias(MEASURES[1]), pl.all())
            )
        return pl.concat(tables)

    def plot(self, ax: Axes | None = None, term: str | None = None, **grid: Any) -> Axes:
        """One odds ratio, by default the first, over the accuracies of `over_accuracy(**grid)`."""
        term = (self.slopes or self.terms)[0] if term is None else term
        check_choice("term", term, self.terms)
        own = pl.col("term") == term
        fits = self.over_accuracy(**grid).filter(own)
        return _draw_over_accuracy(axes(ax), fits, self.comparison().filter(own))

    def _grid(self, group: Group, axis: int, given: Vector | None) -> Floats:
        name = MEASURES[axis]
        if given is not None:
            values = as_floats(np.atleast_1d(given), name)
            if not len(values) or values.min() <= 0 or values.max() > 1:
                raise InputError(f"{name} must be proportions above 0 and up to 1.")
            return np.unique(values)
        centre = group.plausible.mean[axis]
        lowest, highest = group.belief.bounds[axis]
        margin = 2 * np.sqrt(group.plausible.covariance[axis, axis])
        if not self._model.has_priors:
            raise InputError(f"This fit has no prior to say what is plausible. Pass {name} values.")
        if lowest == highest:  # A known value: from half its error rate to half as much again.
            lowest, highest, margin = 0.0, 1.0, (1 - centre) / 2
        ends = max(centre - margin, lowest), min(centre + margin, highest)
        return np.unique(np.linspace(*ends, _GRID[axis]))

    def _display(self) -> tuple[str, pl.DataFrame]:
        charts = f", {plural(self.reviewed, 'chart')} reviewed" if self.reviewed else ""
        lines = [
            f"{TITLES[self.method]}: {plural(self.patients, 'patient')}, "
            f"{self.flagged:,} flagged{charts}."
        ]
        for row in self.accuracy.iter_rows(named=True) if self.method != "naive" else ():
            lines.append(_describe_accuracy(row, self.method))
        lines += [f"Warning: {diagnostic.message}" for diagnostic in self.diagnostics]
        table = self.summary().select(
            "term", odds_ratio="ratio", lower="ratio_lower", upper="ratio_upper", p="p"
        )
        beside = self.comparison().filter(pl.col("method") != self.method)
        for (method,), other in beside.group_by("method", maintain_order=True):
            table = table.with_columns(other["ratio"].alias(str(method)))
        lines.append(
            f"Odds ratios with {100 * self.level:g}% {INTERVAL_NAMES[self.interval]} intervals"
            + (", beside those of other fits." if len(beside) else ".")
        )
        return "\n".join(lines), table


def _draw_over_accuracy(ax: Axes, fits: pl.DataFrame, comparison: pl.DataFrame) -> Axes:
    """Draw one term's rows of `over_accuracy()` against its rows of `comparison()`."""
    across, lines = MEASURES[::-1] if fits[MEASURES[1]].n_unique() > 1 else MEASURES
    for colour, ((value,), line) in enumerate(fits.group_by(lines, maintain_order=True)):
        style: dict[str, Any] = {
            "color": PALETTE[colour % len(PALETTE)],
            "marker": "o",
            "markersize": 3.5,
        }
        ax.plot(line[across], line["ratio"].cast(float), label=f"{lines} {value:.3g}", **style)
    naive, final = comparison.row(0, named=True), comparison.row(-1, named=True)
    if final["method"] != "naive" and final["ratio"] is not None:
        ax.axhline(final["ratio"], color="black", linewidth=1.2, label="corrected, with interval")
    if naive["ratio"] is not None:
        ax.axhline(naive["ratio"], color=PALETTE[-1], linestyle="--", linewidth=1.2, label="naive")
    ax.set(yscale="log", xlabel=f"Assumed {across}", ylabel=plain(f"Odds ratio, {final['term']}"))
    if final["method"] != "naive" and final["ratio"] is not None:
        # An open end runs to the edge of what is drawn.
        band = np.array([final["ratio_lower"], final["ratio_upper"]])
        ax.axhspan(
            *np.where((band > 0) & (band < np.inf), band, ax.get_ylim()), color="0.92", zorder=0
        )
    ax.yaxis.set_major_formatter("{x:g}")
    narrow = ax.get_ylim()[1] < 10 * ax.get_ylim()[0]
    ax.yaxis.set_minor_formatter("{x:g}" if narrow else "")
    ax.legend(frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def _describe_accuracy(row: dict[str, Any], method: str) -> str:
    name = row["measure"].capitalize() + ("" if row["group"] is None else f" in {row['group']}")
    fitted = "not estimated" if row["fitted"] is None else f"{row['fitted']:.3f} in the fit"
    if row["expected"] is None:
        return f"{name}: {fitted}."
    if not row["expected_sd"] and method != "joint":
        return f"{name}: {row['expected']:.4g}, taken as known."
    if method == "fixed":
        fitted = "and taken as known, so the intervals leave out its uncertainty"
    return f"{name}: {row['expected']:.3f} (SD {row['expected_sd']:.3f}) expected, {fitted}."
