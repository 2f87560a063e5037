"""`[progression]`: the chance of each stage over time, and hazard ratios of each transition."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from riskset.cohort.stages import build_transitions
from riskset.core.arrays import Floats, Ints
from riskset.core.display import Printable
from riskset.core.errors import InputError
from riskset.core.outcome import Outcome
from riskset.core.progress import step
from riskset.curves.multistate import StateCurves, state_probabilities
from riskset.curves.transitions import Stays
from riskset.models.multistate import MultiStateCox
from riskset.study.curves import TimeAxis
from riskset.study.data import StudyData
from riskset.study.disclosure import Disclosure
from riskset.study.hazards import GROUP, LEAST_EVENTS, HazardRatios
from riskset.study.results import Document
from riskset.study.settings import ProgressionSettings


@dataclass(frozen=True, repr=False, eq=False)
class Progression(Printable):
    """The cohort's passage through the stages.

    Attributes
    ----------
    transitions
        `patient_id, from, to, entry, time`, in days from the index date.
    variables
        The models' variables, with a row per row of `transitions`.
    group
        The exposure group of each of those rows, if the study has any.
    fits
        The Cox fit of each transition that has enough events, by source and target.
    outcome
        The cohort's own outcome, whose curve the report shows too.
    """

    design: str
    transitions: pl.DataFrame
    variables: pl.DataFrame
    group: pl.Series | None
    fits: dict[tuple[str, str], HazardRatios]
    outcome: Outcome

    def curves(self, by_group: bool = False) -> StateCurves:
        """The exact state probabilities, in days, for the cohort or for each exposure group."""
        if by_group and self.group is None:
            raise InputError("The study has no groups. Define them under [exposure].")
        return state_probabilities(self.transitions, self.group if by_group else None)

    def model(self) -> MultiStateCox:
        """Fit every transition, the rare ones too, to predict each patient's states."""
        return MultiStateCox(missing="indicator").fit(self.variables, self.transitions)

    @property
    def ratios(self) -> pl.DataFrame:
        """The hazard ratios of `fits`, by `from` and `to`."""
        tables = [
            fit.table.select(pl.lit(source).alias("from"), pl.lit(target).alias("to"), pl.all())
            for (source, target), fit in self.fits.items()
        ]
        return pl.concat(tables).drop("patients") if tables else pl.DataFrame()

    def shareable(self, disclosure: Disclosure) -> Document:
        stays = Stays.read(self.transitions)
        return {
            "design": self.design,
            "transitions": _shared_counts(stays, disclosure),
            **self._shared_curves(stays, disclosure),
            "models": [
                {"from": source, "to": target} | fit.shareable(disclosure)
                for (source, target), fit in self.fits.items()
                if not disclosure.is_small(fit.model.n_events_)
            ],
            "methods": "The probability of each stage was estimated by the Aalen-Johansen method, "
            "with infinitesimal-jackknife standard errors. Each transition with at least "
            f"{LEAST_EVENTS} events had its own Cox model, among the patients then in its first "
            "state, on time since the index date and with variables as they were on that date. A "
            "stage first recorded on the day of death was placed half a day before it.",
        }

    def _shared_curves(self, stays: Stays, disclosure: Disclosure) -> Document:
        """Pool neighbouring stages until their curves can be shown for half of follow-up."""
        y = self.outcome
        axis = TimeAxis.spanning(y["time"], disclosure)
        # Points of the cohort's own curves only, or together they would show finer steps.
        whole = np.intersect1d(axis.grid(y, 1, disclosure), axis.grid(y, 2, disclosure))
        candidates = [np.intersect1d(whole, axis.times()), whole]
        # Taking those curves' deaths from all deaths leaves the ones that followed an event.
        died = stays.target == len(stays.states) - 1
        later = died & (y["event"][_owners(self.transitions)] != 2)
        cuts = list(range(1, len(stays.states)))
        while True:
            changes = [stays.y["time"][later], *_changes(stays, cuts)]
            grid = _well_occupied(disclosure.grid(candidates, changes), stays, cuts, disclosure)
            if len(grid) > 2 and grid[-1] - grid[0] >= axis.end / 2:
                break
            if len(cuts) == 1:
                return {"states": []}
            cuts.remove(min(cuts[:-1], key=lambda cut: len(_crossings(stays, cut))))
        points = state_probabilities(_pooled(self.transitions, stays.states, cuts)).at(grid)
        states = [
            {"name": name, "points": own.drop("state", "se")}
            for (name,), own in points.group_by("state", maintain_order=True)
        ]
        return {
            "axis": axis.shareable(),
            "states": states,
            "pooled": len(states) < len(stays.states),
        }

    def _display(self) -> tuple[str, pl.DataFrame | None]:
        if not self.fits:
            return "Transitions between stages", self.curves().summary()
        return "Hazard ratios of the transitions between stages", self.ratios.drop("term", "per")


def follow_stages(data: StudyData, settings: ProgressionSettings) -> Progression:
    """Build the transition rows, and fit each transition that has enough events."""
    columns = data.covariates(settings.variables, "[progression] variables")
    labels = {column.name: column.label for column in columns} | {GROUP: "group"}
    with step("Following the stages"):
        transitions = build_transitions(data.records, data.cohort, settings)
        stays = Stays.read(transitions)
        owner = _owners(transitions)
        group = None if data.group is None else data.group[owner]
        X = data.features.frame(columns)[owner] if columns else pl.DataFrame()
        if group is not None and settings.variables is None:
            # Groups made from a column of the patients table must not enter twice.
            text = group.cast(pl.String)
            others = [c for c in X if not c.cast(pl.String).equals(text, check_names=False)]
            X = pl.DataFrame([group.alias(GROUP), *others])
        fits = {}
        for source, target in stays.pairs() if X.width else ():
            rows, y = stays.at_risk_of(source, target)
            if y["event"].sum() >= LEAST_EVENTS:
                names = stays.states[source], stays.states[target]
                fits[names] = HazardRatios.fit(X[rows], y, labels)
    return Progression(settings.describe(), transitions, X, group, fits, data.cohort.outcome)


def _owners(transitions: pl.DataFrame) -> Ints:
    """Each stay's row in the cohort. Every patient has a stay, and they come in cohort order."""
    return transitions["patient_id"].rle_id().to_numpy()


def _shared_counts(stays: Stays, disclosure: Disclosure) -> list[Document]:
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
