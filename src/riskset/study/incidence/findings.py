"""The corrected incidence curve as a part of the results, and what may be shared of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from riskset.core.arrays import Floats
from riskset.core.display import Printable
from riskset.core.errors import held_warnings, warn
from riskset.core.outcome import Outcome, causes_of, outcome
from riskset.incidence import ReviewedIncidence
from riskset.incidence.times import N_DEFAULT_TIMES
from riskset.study.results import Document
from riskset.study.sharing.curves import TimeAxis, shared_curve
from riskset.study.sharing.disclosure import Disclosure

_METHODS = {
    "pooled": "a pooled imputation model with a local correction, a refinement of SCORNET",
    "scornet": "SCORNET (Ahuja et al. 2021)",
    "ipcw": "a kernel mean of the labels, weighted by the inverse density of follow-up",
    "weibull": "a Weibull model for current status",
    "cox": "a Cox model for current status",
}
_MOST_TICKS = 8
_WEIGHTS = ["effective_labels", "largest_weight"]


@dataclass(frozen=True, repr=False)
class CorrectedIncidence(Printable):
    """Incidence from chart reviews, beside that from codes.

    Attributes
    ----------
    curve
        The exact estimate; in days for a study.
    case_follow_up
        The follow-up of each reviewed case.
    coded
        The outcome that first codes give, on the same clock.
    clock
        "index" or "age" for a study; None for a table, whose unit of time is not known.
    screen_negatives
        How many were reviewed, and how many of those were cases; None if there is no screen.
    design
        Sentences for the report's methods.
    chosen_times
        Whether the user chose the times; otherwise round ones are read off the curve.
    """

    curve: ReviewedIncidence
    case_follow_up: Floats
    coded: Outcome | None
    clock: str | None = None
    screen_negatives: tuple[int, int] | None = None
    cautions: list[str] = field(default_factory=list)
    design: str = ""
    chosen_times: bool = False

    def shareable(self, disclosure: Disclosure) -> Document:
        label, per, candidates = self._axis(disclosure)
        times = self.curve.table["time"].to_numpy()
        # Fewer than the default are the steps of coarse follow-up, between which nothing is known.
        if self.chosen_times or len(np.unique(times)) < N_DEFAULT_TIMES:
            within = [np.unique(times)]
            candidates = within + candidates
        else:
            within = [own[(own >= times.min()) & (own <= times.max())] for own in candidates]
        grid = disclosure.grid(within, [self.case_follow_up])
        groups = self._shared_groups(grid, disclosure)
        ticks = np.intersect1d(within[0], grid)
        return {
            "method": self.curve.method,
            "axis": {"label": label, "per": per, "ticks": ticks},
            "groups": groups,
            "differences": self._shared_differences(ticks, groups),
            "coded": self._shared_coded(candidates, disclosure),
            "screen_negatives": self._shared_screen_negatives(disclosure),
            "cautions": self.cautions,
            "methods": "Reviewers said only whether the outcome had happened by the end of "
            f"follow-up. Its cumulative incidence was estimated by {_METHODS[self.curve.method]}. "
            f"{self.design}".strip(),
        }

    def _axis(self, disclosure: Disclosure) -> tuple[str, float, list[Floats]]:
        """Its label, its unit in those of the curve, and round times from coarse to fine."""
        if self.clock is None or self.coded is None:
            end = self.curve.table["time"].to_numpy().max()
            tenth = _round_spacing(end) / 10
            finest: Floats = tenth * np.arange(end // tenth + 1, dtype=np.float64)
            return "Time", 1.0, [finest[::10], finest[::5], finest]
        axis = TimeAxis.spanning(self.coded["time"], disclosure)
        label = (
            f"age in {axis.unit}" if self.clock == "age" else f"{axis.unit} since the index date"
        )
        return label.capitalize(), axis.days, [axis.times(per_tick) for per_tick in (1, 5, 20)]

    def _shared_groups(self, grid: Floats, disclosure: Disclosure) -> list[Document]:
        sample = self.curve.sample
        groups: list[Document] = [{"name": name} for name in self.curve.groups or [None]]
        # Each count is part of the one before. It is hidden in all groups or in none.
        shown = sample["patients"]
        for name in "patients", "screened", "reviewed", "cases":
            counts = sample[name]
            hide = disclosure.is_small(*counts, *(shown - counts), self._beyond_coded(name))
            shown = shown if hide else counts
            for group, count in zip(groups, counts, strict=True):
                group[name] = None if hide else count
        curves = self.curve.table.hstack(self.curve.diagnostics[_WEIGHTS])
        parts = curves.partition_by("group", include_key=False) if self.curve.groups else [curves]
        for group, curve, cases in zip(groups, parts, sample["cases"], strict=True):
            # An estimate that rests on a few charts tells their answers.
            points = _at(curve, grid).filter(pl.col("effective_labels") >= disclosure.min_count)
            group["points"] = [] if disclosure.is_small(cases) else points.drop(_WEIGHTS)
            # With equal weights, these two are the number reviewed and its inverse.
            told = group["reviewed"] is not None
            group["effective_labels"] = curve["effective_labels"].round(1).min() if told else None
            group["largest_weight"] = curve["largest_weight"].round(3).max() if told else None
        return groups

    def _shared_differences(
        self, ticks: Floats, groups: list[Document]
    ) -> pl.DataFrame | list[Document]:
        """Only where every group's own estimate is shown."""
        for group in groups:
            ticks = np.intersect1d(ticks, group["points"]["time"] if len(group["points"]) else [])
        return _at(self.curve.differences(), ticks) if len(groups) > 1 and len(ticks) else []

    def _beyond_coded(self, name: str) -> int:
        """How far a count is from the number of coded events, which a study shows elsewhere."""
        if name != "screened" or self.coded is None:
            return 0
        return abs(int(self.curve.sample[name].sum()) - int((self.coded["event"] == 1).sum()))

    def _shared_coded(
        self, candidates: list[Floats], disclosure: Disclosure
    ) -> pl.DataFrame | list[Document]:
        y = self.coded
        if y is None:
            return []
        if self.clock == "index":  # The very points shown elsewhere, or the two would tell more.
            from riskset.study.description.curves import CodedIncidence  # Loads Ibis.

            causes = {cause: str(cause) for cause in sorted({1, *causes_of(y)})}
            curves = CodedIncidence(y, causes).shareable(disclosure)["curves"]
            return next((curve["points"] for curve in curves if curve["name"] == "1"), [])
        grid = disclosure.grid(candidates, [y["time"][y["event"] == 1]])
        return shared_curve("codes", y, 1, grid, disclosure)["points"]

    def _shared_screen_negatives(self, disclosure: Disclosure) -> Document | None:
        if self.screen_negatives is None:
            return None
        reviewed, cases = self.screen_negatives
        whole = self.curve.sample.select("patients", "screened", "reviewed", "cases").sum()
        patients, screened, all_reviewed, all_cases = whole.row(0)
        if not cases:
            return {"reviewed": disclosure.count(reviewed, patients - screened), "cases": 0}
        # The curve's own counts now include these charts, so the screen-positives' would follow.
        others, other_cases = all_reviewed - reviewed, all_cases - cases
        if disclosure.is_small(others, other_cases, others - other_cases):
            return {"reviewed": None, "cases": None}
        return {"reviewed": disclosure.count(reviewed), "cases": disclosure.count(cases, reviewed)}

    def _display(self) -> tuple[str, pl.DataFrame | None]:
        heading, table = self.curve._display()
        if self.clock is not None:
            label, per, _ = self._axis(Disclosure())
            heading += f"\nTime: {label.lower()}"
            table = table.with_columns(pl.col("time") / per)
        if self.screen_negatives and not self.screen_negatives[0]:
            heading += (
                "\nNo screen-negative was reviewed: cases that the screen missed are left out"
            )
        return heading, table


@contextmanager
def noting_cautions() -> Iterator[list[str]]:
    """Warnings from the block still reach the user, and are listed for the report too."""
    with held_warnings() as cautions:
        yield cautions
    for message in cautions:
        warn(message)


def first_code_outcome(follow_up: pl.Series, code_times: pl.DataFrame) -> Outcome:
    """The outcome that takes the earliest code within follow-up for the onset."""
    first = code_times.cast(pl.Float64).min_horizontal().clip(0)
    coded = (first <= follow_up).fill_null(False)
    return outcome(first.zip_with(coded, follow_up.cast(pl.Float64)), coded)


def _round_spacing(span: float) -> float:
    """1, 2 or 5 times a power of ten, giving a handful of ticks."""
    power = 10 ** np.floor(np.log10((span or 1) / _MOST_TICKS))
    return next(power * n for n in (1, 2, 5, 10) if power * n * (_MOST_TICKS + 1) > span)


def _at(curves: pl.DataFrame, times: Floats) -> pl.DataFrame:
    """Curves on a fine grid, read off at other times within it."""
    if "group" in curves.columns:
        return pl.concat(
            _at(curve.drop("group"), times).select(
                pl.lit(curve["group"][0]).alias("group"), pl.all()
            )
            for curve in curves.partition_by("group")
        )
    curves = curves.sort("time")
    return pl.DataFrame({own.name: np.interp(times, curves["time"], own) for own in curves})
