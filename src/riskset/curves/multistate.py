"""The chance of being in each of several states over time (Aalen-Johansen)."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from riskset.core.arrays import Floats, Ints, Vector, as_times
from riskset.core.display import Printable, axes, plain
from riskset.core.errors import InputError, check_choice, listing, plural, warn
from riskset.core.frames import Frame, as_frame
from riskset.curves.drawing import draw_steps, visible
from riskset.curves.groups import in_group, split, stacked
from riskset.curves.intervals import INTERVALS, check_level, limits
from riskset.curves.occupancy import Occupancy
from riskset.curves.steps import nudged
from riskset.curves.transitions import Stays, state_positions

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FEW = 10


@dataclass(frozen=True, repr=False, eq=False)
class StateCurves(Printable):
    """The probability of each state over time. With `by=`, every table starts with `group`."""

    _groups: Mapping[Any, Occupancy]
    states: tuple[str, ...]
    interval: str
    level: float
    start: float

    @property
    def groups(self) -> list[Any]:
        """The groups in order; empty without `by=`."""
        return [label for label in self._groups if label is not None]

    def at(self, times: Vector | float, *, beyond: str = "error") -> pl.DataFrame:
        """`time, state, estimate, se, lower, upper`: a row per state at each of the times.

        A time before `start` or after a group's follow-up is refused, or gives nulls with
        `beyond="missing"`.
        """
        asked = as_times(times)
        check_choice("beyond", beyond, ("error", "missing"))

        def columns(label: Any, group: Occupancy) -> dict[str, Any]:
            unknown = (nudged(asked) < self.start) | (nudged(asked, -1) > group.times[-1])
            if unknown.any() and beyond == "error":
                raise InputError(
                    f"Follow-up{in_group(label)} runs from {self.start:.10g} to "
                    f"{group.times[-1]:.10g}, so the states are unknown at "
                    f"{listing(asked[unknown])}. Ask for other times, or pass beyond='missing'."
                )
            values = self._values(group, np.searchsorted(group.times, nudged(asked), "right"))
            for value in values.values():
                value[unknown] = np.nan
            return self._by_state(asked, values)

        return self._stack(columns, "state")

    @property
    def table(self) -> pl.DataFrame:
        """Every step: `time, state, at_risk, leaving, estimate, se, lower, upper`."""

        def columns(_: Any, group: Occupancy) -> dict[str, Any]:
            counts = {"at_risk": group.at_risk, "leaving": group.leaving}
            return self._by_state(group.times, counts | self._values(group, slice(1, None)))

        return self._stack(columns, "state")

    def summary(self) -> pl.DataFrame:
        """`from, to, transitions`: how often each transition was seen."""

        def columns(_: Any, group: Occupancy) -> dict[str, Any]:
            counts = group.stays.counts()
            source, target = np.nonzero(counts)
            return {"from": source, "to": target, "transitions": counts[source, target]}

        return self._stack(columns, "from", "to")

    def plot(self, ax: Axes | None = None, *, state: str | None = None, group: Any = None) -> Axes:
        """Stack the states of one `group`, or draw one `state` with its interval in every group."""
        if group is not None and group not in self.groups:
            raise InputError(f"There is no group {group!r}. The groups: {listing(self.groups)}.")
        chosen = self._groups if group is None else {group: self._groups[group]}
        if state is None and len(chosen) > 1:
            raise InputError("Say which group= to stack, or which state= to compare groups on.")
        column = None if state is None else state_positions([state], self.states, "state")[0]
        ax = axes(ax)
        for label, own in chosen.items():
            times = np.append(self.start, own.times)
            if column is None:
                shown = visible(times, own.estimate.T)
                ax.stackplot(*shown, labels=map(plain, self.states), step="post")
                ax.set_ylim(top=1)
            else:
                values = np.array(list(self._values(own, np.s_[:, column]).values()))
                draw_steps(ax, times, values[[0, 2, 3]], state if label is None else label)
        ax.set(
            xlabel="Time",
            ylabel=f"Probability of {'each state' if state is None else plain(state)}",
        )
        ax.set_xlim(self.start, max(own.times[-1] for own in chosen.values()))
        ax.set_ylim(bottom=0)
        ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1), reverse=state is None)
        return ax

    def _display(self) -> tuple[str, pl.DataFrame]:
        return f"Aalen-Johansen probabilities of {listing(self.states, 10)}", self.summary()

    def _values(self, group: Occupancy, cells: Any) -> dict[str, Floats]:
        estimate, se = group.estimate[cells], group.se[cells]
        lower, upper = limits(estimate, se, self.interval, self.level)
        return {"estimate": estimate, "se": se, "lower": lower, "upper": upper}

    def _by_state(self, times: Floats, values: Mapping[str, Any]) -> dict[str, Any]:
        time, state = np.meshgrid(times, np.arange(len(self.states)), indexing="ij")
        return {name: v.ravel() for name, v in {"time": time, "state": state, **values}.items()}

    def _stack(
        self, columns: Callable[[Any, Occupancy], dict[str, Any]], *positions: str
    ) -> pl.DataFrame:
        """One table for all groups, with the states' names in place of their `positions`."""
        table = stacked({label: columns(label, group) for label, group in self._groups.items()})
        names = pl.Series(self.states, dtype=pl.Enum(self.states))
        return table.with_columns(names[table[column]].alias(column) for column in positions)


def state_probabilities(
    transitions: Frame,
    by: str | Vector | None = None,
    *,
    start: float | None = None,
    state: str | None = None,
    interval: str = "log",
    level: float = 0.95,
) -> StateCurves:
    """The chance of being in each state over time, by the Aalen-Johansen product.

    Standard errors are the infinitesimal jackknife's over patients, as in R's `survfit`.

    Parameters
    ----------
    transitions
        `patient_id, from, to, entry, time`: a row per stay in the state `from`, at risk over
        (entry, time]. `to` is missing where the stay ends without a transition.
    by
        A column of `transitions`, or each row's group.
    start
        Begin at this time, in place of the earliest entry: only later transitions count.
    state
        Begin with everyone in this state, in place of the shares observed at the start.
    interval
        The scale on which limits are symmetric: "log", "log-log" or "plain".
    """
    check_choice("interval", interval, INTERVALS)
    check_level(level)
    stays = Stays.read(transitions)
    if isinstance(by, str):
        by = as_frame(transitions, "transitions", [by]).to_series()
    origin = float(stays.y["entry"].min() if start is None else as_times([start], "start")[0])
    after = nudged(np.array(origin))
    observed = stays.y["entry"] <= after
    if start is None and _entries_differ(stays) and stays.y["event"].any():
        # Nobody has changed state before the first transition, so all who have entered count.
        first = stays.y["time"][stays.y["event"] > 0].min()
        observed = (stays.y["entry"] < first) & (stays.y["time"] >= first)
    groups = {}
    for label, rows in split(by, len(stays), only=stays.y["time"] > after).items():
        if not len(own := stays.take(rows)):
            raise InputError(
                f"No row{in_group(label)} is at risk after start={origin:g}. Start earlier."
            )
        if state is None:
            patients, initial = _starters(own, np.flatnonzero(observed[rows]), label)
        else:
            patients, initial = own.patient[:1], state_positions([state], own.states, "state")
        groups[label] = Occupancy(own, patients, initial)
        _warn_if_thin(groups[label], label)
    return StateCurves(groups, stays.states, interval, level, origin)


def _entries(stays: Stays) -> Floats:
    """For each row, when its patient was first observed."""
    earliest = np.full(stays.patient.max() + 1, np.inf)
    np.minimum.at(earliest, stays.patient, np.ascontiguousarray(stays.y["entry"]))
    return earliest[stays.patient]


def _entries_differ(stays: Stays) -> bool:
    return bool(np.ptp(_entries(stays)))


def _starters(stays: Stays, observed: Ints, label: Any) -> tuple[Ints, Ints]:
    """The patients whose states give the shares at the start, and those states."""
    opening = np.flatnonzero(stays.y["entry"] == _entries(stays))
    if not np.ptp(stays.source[opening]):
        observed = opening[:1]
    elif not len(observed):
        raise InputError(
            f"Patients{in_group(label)} enter in different states, and none is observed at the "
            "start. Pass a later start=, or the state= to begin in."
        )
    elif len(observed) < min(_FEW, len(opening) / _FEW):
        warn(
            f"The shares of the states at the start rest on {plural(len(observed), 'patient')}"
            f"{in_group(label)}. Pass a later start=, or the state= to begin in."
        )
    return stays.patient[observed], stays.source[observed]


def _warn_if_thin(group: Occupancy, label: Any) -> None:
    """Warn where one of a few early entrants moves a tenth of all probability."""
    at_risk = group.at_risk
    later = np.maximum.accumulate(at_risk[::-1])[::-1]
    thin = (group.leaving > 0) & (_FEW * group.estimate[:-1] > at_risk) & (later >= _FEW * at_risk)
    if thin.any():
        step, state = np.argwhere(thin)[-1]
        warn(
            f"Late entry leaves only {plural(at_risk[step, state], 'patient')} in "
            f"{group.stays.states[state]!r}{in_group(label)} for the transition at time "
            f"{group.times[step]:.10g}, which sways the curves. Pass that time or later as start=."
        )
