"""Counts of transitions, and curves of states, from which no small count follows."""

from itertools import pairwise

import numpy as np
import polars as pl

from riskset.core.arrays import Floats, Ints
from riskset.core.outcome import Outcome
from riskset.curves.multistate import state_probabilities
from riskset.curves.transitions import Stays
from riskset.study.results import Document
from riskset.study.sharing.curves import TimeAxis
from riskset.study.sharing.disclosure import Disclosure


def owners(transitions: pl.DataFrame) -> Ints:
    """Each stay's row in the cohort. Every patient has a stay, and they come in cohort order."""
    return transitions["patient_id"].rle_id().to_numpy()


def shared_states(
    transitions: pl.DataFrame, stays: Stays, y: Outcome, disclosure: Disclosure
) -> Document:
    """Pool neighbouring stages until their curves can be shown for half of follow-up."""
    axis = TimeAxis.spanning(y["time"], disclosure)
    # Points of the cohort's own curves only, or together they would show finer steps.
    whole = np.intersect1d(axis.grid(y, 1, disclosure), axis.grid(y, 2, disclosure))
    candidates = [np.intersect1d(whole, axis.times()), whole]
    # Taking those curves' deaths from all deaths leaves the ones that followed an event.
    died = stays.target == len(stays.states) - 1
    later = died & (y["event"][owners(transitions)] != 2)
    cuts = list(range(1, len(stays.states)))
    while True:
        changes = [stays.y["time"][later], *_changes(stays, cuts)]
        grid = _well_occupied(disclosure.grid(candidates, changes), stays, cuts, disclosure)
        if len(grid) > 2 and grid[-1] - grid[0] >= axis.end / 2:
            break
        if len(cuts) == 1:
            return {"states": []}
        cuts.remove(min(cuts[:-1], key=lambda cut: len(_crossings(stays, cut))))
    points = state_probabilities(_pooled(transitions, stays.states, cuts)).at(grid)
    states = [
        {"name": name, "points": own.drop("state", "se")}
        for (name,), own in points.group_by("state", maintain_order=True)
    ]
    return {
        "axis": axis.shareable(),
        "states": states,
        "pooled": len(states) < len(stays.states),
    }


def shared_counts(stays: Stays, disclosure: Disclosure) -> list[Document]:
    """Each transition's count, unless it is small or would reveal one that is.

    If the outcome is reaching some stage, the report has the total of the transitions that do so,
    and of the deaths before it.
    """
    counts, pairs = stays.counts(), stays.pairs()
    death = len(stays.states) - 1
    hidden = set()
    for cut in range(1, death + 1):
        reaching = [(a, b) for a, b in pairs if a < cut <= b < death]
        dying = [(a, b) for a, b in pairs if a < cut and b == death]
        for summed in reaching, dying:
            shown = disclosure.parts([counts[pair] for pair in summed])
            hidden |= {pair for pair, count in zip(summed, shown, strict=True) if count is None}
    return [
        {"from": stays.states[a], "to": stays.states[b]}
        | {"patients": None if (a, b) in hidden else counts[a, b]}
        for a, b in pairs
    ]


def _crossings(stays: Stays, cut: int) -> Floats:
    """When patients passed from the states before position `cut` to the others."""
    return stays.y["time"][(stays.source < cut) & (stays.target >= cut)]


def _changes(stays: Stays, cuts: list[int]) -> list[Floats]:
    """The times of the moves that shape each band of the stack, and each boundary."""
    source, target = (np.searchsorted(cuts, ends, "right") for ends in (stays.source, stays.target))
    bands = [
        stays.y["time"][(source != target) & (ends == band)]
        for ends in (source, target)
        for band in range(len(cuts) + 1)
    ]
    return bands + [_crossings(stays, cut) for cut in cuts]


def _well_occupied(grid: Floats, stays: Stays, cuts: list[int], disclosure: Disclosure) -> Floats:
    """The times at which the states between two cuts never hold a small number of patients."""
    safe = grid >= stays.y["entry"].min()
    for low, high in pairwise([0, *cuts]):
        own = stays.y[(stays.source >= low) & (stays.source < high)]
        # Those whose observation ends on a day are still in their state on that day.
        left = np.sort(own["time"] + 0.5 * (own["event"] == 0))
        entered = np.searchsorted(np.sort(own["entry"]), grid, "right")
        present = entered - np.searchsorted(left, grid, "right")
        safe &= np.array([not disclosure.is_small(count) for count in present], bool)
    return grid[safe]


def _pooled(transitions: pl.DataFrame, states: tuple[str, ...], cuts: list[int]) -> pl.DataFrame:
    """The rows with the states between two cuts made one."""
    runs = [states[low:high] for low, high in pairwise([0, *cuts, len(states)])]
    names = {state: " or ".join(run) for run in runs for state in run}
    pooled = pl.Enum(list(dict.fromkeys(names.values())))
    source, target = (
        pl.col(column).cast(pl.String).replace(names).cast(pooled) for column in ("from", "to")
    )
    return transitions.with_columns(source, to=pl.when(target != source).then(target))
