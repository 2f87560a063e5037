"""The curve that `reviewed_incidence` returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import polars as pl

from riskset.core.display import Printable, axes, plain
from riskset.core.errors import InputError, listing
from riskset.curves.intervals import normal_quantile

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TIMES_PRINTED = 10


@dataclass(frozen=True, repr=False)
class ReviewedIncidence(Printable):
    """Cumulative incidence from chart reviews. With `by=`, every table starts with `group`.

    Attributes
    ----------
    table
        `time`, `estimate`, `se`, `lower` and `upper`.
    diagnostics
        Per time, the `effective_labels` behind the estimate, and the `largest_weight` of any one.
    sample
        The numbers of `patients`, `screened` positive and `reviewed`, the `screened_share`, the
        `cases` among the reviewed, and the bandwidths `a` and `b`.
    unused
        The surrogates and code times that a comparator does without.
    """

    method: str
    table: pl.DataFrame
    diagnostics: pl.DataFrame
    sample: pl.DataFrame
    level: float
    unused: tuple[str, ...] = ()

    @property
    def groups(self) -> list[Any]:
        """The groups in order; empty without `by=`."""
        return self.sample["group"].to_list() if "group" in self.sample.columns else []

    def differences(self, reference: Any = None) -> pl.DataFrame:
        """Each other group's curve less that of `reference`, by default the first group."""
        if len(self.groups) < 2:
            raise InputError("Differences need two or more groups. Name a column in by=.")
        reference = self.groups[0] if reference is None else reference
        if reference not in self.groups:
            raise InputError(f"reference must be one of {listing(self.groups)}, not {reference!r}.")
        curves = self._curves()
        base = curves.pop(reference)
        estimate, se = pl.col("estimate"), pl.col("se")
        margin = normal_quantile(self.level) * se
        return pl.concat(
            curve.with_columns(estimate - base["estimate"], (se**2 + base["se"] ** 2).sqrt())
            for curve in curves.values()
        ).with_columns(lower=(estimate - margin).clip(-1), upper=(estimate + margin).clip(None, 1))

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw each group's curve and interval."""
        ax = axes(ax)
        for group, curve in self._curves().items():
            time, estimate, lower, upper = curve.sort("time")["time", "estimate", "lower", "upper"]
            (line,) = ax.plot(time, estimate, label=None if group is None else plain(group))
            ax.fill_between(time, lower, upper, color=line.get_color(), alpha=0.15, linewidth=0)
        ax.set(xlabel="Time", ylabel="Cumulative incidence")
        ax.set_ylim(bottom=0)
        if self.groups:
            ax.legend(frameon=False)
        return ax

    def _curves(self) -> dict[Any, pl.DataFrame]:
        parts = self.table.partition_by("group") if self.groups else [self.table]
        return dict(zip(self.groups or [None], parts, strict=True))

    def _display(self) -> tuple[str, pl.DataFrame]:
        patients, screened, reviewed = self.sample["patients", "screened", "reviewed"].sum().row(0)
        n_times = len(self.table) // len(self.sample)
        every = max((n_times - 1) // (_TIMES_PRINTED - 1), 1)
        heading = (
            f"Cumulative incidence from chart reviews ({self.method}), with "
            f"{100 * self.level:g}% intervals\n{patients:,} patients, {screened:,} "
            f"screen-positive ({screened / patients:.0%}), {reviewed:,} of them reviewed"
        )
        if self.unused:
            heading += f"\nThis method does without {listing(self.unused)}"
        table = self.table.with_columns(self.diagnostics["effective_labels"].round(1))
        if every > 1:
            heading += f"\nSome of the {n_times:,} times; .table has them all"
        return heading, table.filter(pl.int_range(pl.len()) % n_times % every == 0)
