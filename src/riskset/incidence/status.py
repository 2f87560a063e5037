"""Current-status data: whether the event had happened by the end of follow-up, but not when."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
import polars as pl

from riskset.core.arrays import Bools, Floats, Ints, rows
from riskset.core.errors import InputError, plural, warn
from riskset.core.frames import Frame, as_frame
from riskset.core.roles import as_names, check_names, read_flags, read_numbers
from riskset.prepare.design import Design
from riskset.prepare.table import Table

MIN_LABELS = 10
MAX_TERMS = 50

_OVERLAP_IS_POOR = 0.4  # The share of the variance in the rank of follow-up.
_FOLLOW_UP_IS_FIXED = 0.75
_WRONG_WAY = -4.0


@dataclass(frozen=True)
class Roles:
    """Which columns of a table play which part."""

    follow_up: str
    label: str | None = None
    screen: str | None = None
    baseline: Sequence[str] = ()
    surrogates: Sequence[str] = ()
    code_times: Sequence[str] = ()
    sampling_probability: str | None = None

    def __post_init__(self) -> None:
        for role in ("baseline", "surrogates", "code_times"):
            object.__setattr__(self, role, tuple(as_names(getattr(self, role))))
        check_names(*self.columns)

    @property
    def columns(self) -> list[str]:
        single = self.follow_up, self.label, self.screen, self.sampling_probability
        named = [name for name in single if name is not None]
        return [*named, *self.baseline, *self.surrogates, *self.code_times]


@dataclass(frozen=True)
class CurrentStatus:
    """Patients in order of follow-up. It is no time-to-event outcome, and models refuse it.

    Attributes
    ----------
    row
        Each patient's position in the user's table.
    follow_up
        When status was checked, which is not the onset.
    label
        1 or 0 for a reviewed screen-positive, otherwise NaN.
    probability
        The chance of having been drawn for review, up to a constant.
    baseline, surrogates, code_times
        Patients x terms. A code time is NaN for a patient who was never coded.
    """

    row: Ints
    follow_up: Floats
    label: Floats
    screen: Bools
    probability: Floats
    baseline: Floats
    surrogates: Floats
    code_times: Floats

    @classmethod
    def read(cls, data: Frame, roles: Roles) -> "CurrentStatus":
        """Check a user's table."""
        frame = as_frame(data, columns=roles.columns)
        follow_up = read_numbers(frame[roles.follow_up])
        if (negative := follow_up < 0).any():
            raise InputError(
                f"Column {roles.follow_up!r} is negative in {rows(negative)}. "
                "Correct or remove those rows."
            )
        screen = np.ones(len(frame), bool)
        if roles.screen is not None:
            screen = read_flags(frame[roles.screen]) == 1
        label = _labels(frame, roles, screen)
        patients = cls(
            row=np.arange(len(frame)),
            follow_up=follow_up,
            label=label,
            screen=screen,
            probability=_probabilities(frame, roles.sampling_probability, screen, label),
            baseline=_terms(frame, roles.baseline, "baseline"),
            surrogates=_terms(frame, roles.surrogates, "surrogates"),
            code_times=_code_times(frame, roles.code_times, follow_up),
        )
        return patients.take(np.argsort(follow_up))

    def __len__(self) -> int:
        return len(self.follow_up)

    def take(self, positions: Ints) -> "CurrentStatus":
        """The patients at the given positions."""
        parts = (getattr(self, field.name) for field in fields(self))
        return CurrentStatus(*(part.take(positions, axis=0) for part in parts))

    @property
    def reviewed(self) -> Ints:
        """The positions of the reviewed screen-positives."""
        return np.flatnonzero(~np.isnan(self.label))

    @property
    def spread(self) -> float:
        """The standard deviation of follow-up, which frees every choice of the time unit."""
        return float(self.follow_up.std(ddof=1))

    @property
    def usual_step(self) -> float:
        """The median gap between distinct ends of follow-up, which shows any rounding."""
        steps = np.diff(self.follow_up)
        return float(np.median(steps[steps > 0]))

    def check_follow_up(self, where: str = "") -> None:
        """Refuse patients whose follow-up does not vary."""
        if len(self) < 2 or self.follow_up[0] == self.follow_up[-1]:
            raise InputError(
                f"Follow-up does not vary among the {plural(len(self), 'patient')}{where}, so "
                "their charts show status at one time only and cannot give a curve."
            )

    def check_labels(self, where: str) -> None:
        """Refuse labels from which nothing can be learned."""
        labels = self.label[self.reviewed]
        if len(labels) < MIN_LABELS:
            raise InputError(
                f"There are {plural(len(labels), 'reviewed screen-positive')}{where}; a curve "
                f"needs at least {MIN_LABELS}, and about 200 to be precise. Review more charts."
            )
        if labels.min() == labels.max():
            raise InputError(
                f"All {len(labels):,} reviewed screen-positives{where} are labelled "
                f"{labels[0]:.0f}, so nothing tells cases from non-cases. Review more charts."
            )
        # Among screen-positives alone the share of cases may fall, as false codes mount up.
        cases = np.nan_to_num(self.label / self.probability)
        if max(_trend(self.reviewed, labels), _trend(np.arange(len(self)), cases)) < _WRONG_WAY:
            warn(
                f"Patients{where} with longer follow-up are less often cases, though they had "
                "more time to become one. If follow-up ends at the event, the curve is wrong: "
                "give the end of observation, or use cumulative_incidence for known event times."
            )

    def check_overlap(self, where: str = "") -> None:
        """Refuse baseline covariates that fix follow-up: no weight can stand in for the absent."""
        x = with_intercept(self.baseline)
        rank = np.linspace(-1, 1, len(self))
        residual = rank - x @ np.linalg.lstsq(x.T @ x, rank @ x)[0]
        explained = 1 - residual.var() / rank.var() * len(x) / max(len(x) - x.shape[1], 1)
        message = (
            f"The baseline covariates{where} explain {explained:.0%} of the variation in "
            "follow-up, so some kinds of patient are hardly ever seen at some times. Leave out "
            "whatever fixes follow-up, such as the date of entry under a data cut."
        )
        if explained > _FOLLOW_UP_IS_FIXED:
            raise InputError(message)
        if explained > _OVERLAP_IS_POOR:
            warn(message)


def _trend(ranks: Ints, values: Floats) -> float:
    """Wilcoxon's z, for values that rise with the rank of follow-up."""
    return float(np.corrcoef(ranks, values)[0, 1] * np.sqrt(len(ranks)))


def standardised(columns: Floats) -> Floats:
    """The columns that vary, with mean 0 and standard deviation 1."""
    by_column = np.ascontiguousarray(columns.T)
    varying = by_column[np.ptp(by_column, axis=1) > 0]
    varying -= varying.mean(axis=1, keepdims=True)
    varying /= varying.std(axis=1, keepdims=True)
    return varying.T


def with_intercept(*columns: Floats) -> Floats:
    """A column of ones, then the given columns standardised."""
    return np.column_stack([np.ones(len(columns[0])), standardised(np.column_stack(columns))])


def _labels(frame: pl.DataFrame, roles: Roles, screen: Bools) -> Floats:
    if roles.label is None:
        return np.full(len(frame), np.nan)
    label = read_flags(frame[roles.label], allow_missing=True)
    if (missed := (label == 1) & ~screen).any():
        raise InputError(
            f"Column {roles.label!r} is 1 where {roles.screen!r} is 0, in {rows(missed)}, but a "
            "screen must miss no case. Widen the screen, or make it a surrogate and give each "
            "chart's sampling probability."
        )
    return np.where(screen, label, np.nan)


def _code_times(frame: pl.DataFrame, names: Sequence[str], follow_up: Floats) -> Floats:
    times = np.empty((len(frame), len(names)))
    for j, name in enumerate(names):
        times[:, j] = first = read_numbers(frame[name], allow_missing=True)
        ended = int((first == follow_up).sum())
        if ended >= MIN_LABELS and not (first < follow_up).any():
            raise InputError(
                f"Follow-up ends at the first code, {name!r}, in all {ended:,} coded rows, which "
                "would inflate the curve. Give the end of observation, whether coded or not."
            )
    return times


def _probabilities(frame: pl.DataFrame, name: str | None, screen: Bools, label: Floats) -> Floats:
    if name is None:
        return np.ones(len(frame))
    values = read_numbers(frame[name], allow_missing=True)
    if (unknown := np.isnan(values) & ~np.isnan(label)).any():
        raise InputError(f"Column {name!r} is missing for reviewed charts, in {rows(unknown)}.")
    if (odd := screen & ((values <= 0) | (values > 1))).any():
        raise InputError(
            f"Column {name!r} must be above 0 and at most 1, but is not in {rows(odd)}. "
            "Every screen-positive needs some chance of being reviewed."
        )
    return values


def _terms(frame: pl.DataFrame, names: Sequence[str], role: str) -> Floats:
    """The columns as numbers, with a flag for each level of a category but the first."""
    if not names:
        return np.empty((len(frame), 0))
    for name in names:
        if frame[name].has_nulls():
            raise InputError(
                f"Column {name!r} is missing in {rows(frame[name].is_null().to_numpy())}. Fill "
                "it in, and add a flag for being missing; or give a category a level for it."
            )
    table = Table.learn(frame[list(names)])
    design = Design.learn(table)
    if len(design.terms) > MAX_TERMS:
        raise InputError(
            f"The {role} columns make {len(design.terms):,} terms; the limit is {MAX_TERMS}. "
            "Use fewer columns, or group the levels of categories."
        )
    return design.dense(table)
