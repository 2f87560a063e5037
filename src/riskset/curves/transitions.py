"""Transition rows, checked once for the curves and models that take them."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from riskset.core.arrays import Ints, Vector, as_groups, as_series, level_names, rows
from riskset.core.errors import InputError, suggestion
from riskset.core.frames import Frame, as_frame
from riskset.core.outcome import Outcome, check_intervals, outcome

COLUMNS = ("patient_id", "from", "to", "entry", "time")
MAX_STATES = 20
_CENSORING = frozenset({"", "0", "censor", "censored", "censoring", "na", "nan", "none"})


@dataclass(frozen=True, eq=False)
class Stays:
    """Stays in a state, in the caller's order.

    Attributes
    ----------
    patient
        A number from 0.
    source, target
        Positions in `states`. A stay that ends without a transition has its source as target.
    y
        When each stay began and ended, and whether in a transition.
    """

    states: tuple[str, ...]
    patient: Ints
    source: Ints
    target: Ints
    y: Outcome

    @classmethod
    def read(cls, transitions: Frame) -> "Stays":
        """Check a table of `COLUMNS`, in which `to` is missing for a censored stay."""
        table = as_frame(transitions, "transitions", COLUMNS)
        states = _states(table["from"], table["to"])
        source = state_positions(table["from"], states, "from")
        target = level_names(table["to"]).fill_null(level_names(table["from"]))
        moved = table["to"].is_not_null().to_numpy()
        stays = cls(
            states,
            as_groups(table["patient_id"], "patient_id", len(table))[0],
            source,
            state_positions(target, states, "to"),
            outcome(table["time"], moved, table["entry"]),
        )
        if (idle := moved & (stays.source == stays.target)).any():
            raise InputError(
                f"from and to are the same in {rows(idle)}. "
                "Leave to missing where a stay ends without a transition."
            )
        stays._check_censoring()
        stays._check_paths()
        return stays

    def __len__(self) -> int:
        return len(self.y)

    def take(self, chosen: Ints | slice) -> "Stays":
        """Some of the rows, with the same states. Their patients are numbered afresh."""
        patient = self.patient[chosen]
        if len(patient) < len(self):
            patient = np.unique(patient, return_inverse=True)[1]
        return Stays(self.states, patient, self.source[chosen], self.target[chosen], self.y[chosen])

    def counts(self) -> Ints:
        """Sources x targets: the number of each transition, with 0 on the diagonal."""
        size = len(self.states)
        cells = (self.source * size + self.target)[self.source != self.target]
        return np.bincount(cells, minlength=size**2).reshape(size, size)

    def pairs(self) -> list[tuple[int, int]]:
        """The source and target of each transition that occurs."""
        return [(int(source), int(target)) for source, target in np.argwhere(self.counts())]

    def at_risk_of(self, source: int, target: int) -> tuple[Ints, Outcome]:
        """The rows in the source state, and an outcome in which any other exit is censoring."""
        chosen = np.flatnonzero(self.source == source)
        y = self.y[chosen]
        y["event"] = self.target[chosen] == target
        return chosen, y

    def _check_censoring(self) -> None:
        """Refuse R's way of marking censoring, which would be taken for a final state."""
        for state, name in enumerate(self.states if self.y["event"].all() else ()):
            marked = self.target == state
            if name.strip().casefold() in _CENSORING and marked.any() and state not in self.source:
                raise InputError(
                    f"to is {name!r} in {rows(marked)} and is never missing. Leave it missing "
                    "where a stay is censored or, if that is a real state, rename it."
                )

    def _check_paths(self) -> None:
        check_intervals(self.y, self.patient)
        order = np.lexsort((self.y["entry"], self.patient))
        earlier, later = order[:-1], order[1:]
        jumped = np.zeros(len(self), bool)
        jumped[later] = (
            (self.patient[earlier] == self.patient[later])
            & (self.y["time"][earlier] == self.y["entry"][later])
            & (self.target[earlier] != self.source[later])
        )
        if jumped.any():
            raise InputError(
                f"from is not the state in which the patient's last stay ended, in {rows(jumped)}. "
                "Give that state as the earlier row's to."
            )


def state_positions(names: Vector, states: tuple[str, ...], argument: str) -> Ints:
    """Where each name is among the states."""
    text = level_names(as_series(names, argument))
    if text.has_nulls():
        raise InputError(f"{argument} is missing in {rows(text.is_null().to_numpy())}.")
    found = text.cast(pl.Enum(states), strict=False)
    if found.has_nulls():
        name = text.filter(found.is_null())[0]
        raise InputError(f"{argument} cannot be {name!r}. {suggestion(name, states)}")
    return found.to_physical().to_numpy().astype(np.int64)


def _states(source: pl.Series, target: pl.Series) -> tuple[str, ...]:
    """In their declared order, or else sorted; those that are only ever reached come last."""
    states: dict[str, None] = {}
    for column in source, target:
        names = column.dtype.categories if isinstance(column.dtype, pl.Enum) else None
        if names is None:
            names = level_names(column.drop_nulls().unique().sort())
        states |= dict.fromkeys(names.head(MAX_STATES + 1))
    if len(states) > MAX_STATES:
        raise InputError(f"from and to name more than {MAX_STATES} states. Merge some.")
    return tuple(states)
