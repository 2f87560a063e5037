"""`[progression]`: the chance of each stage over time, and hazard ratios of each transition."""

from dataclasses import dataclass

import polars as pl

from riskset.cohort.stages import build_transitions
from riskset.core.display import Printable
from riskset.core.errors import InputError
from riskset.core.outcome import Outcome
from riskset.core.progress import step
from riskset.curves.multistate import StateCurves, state_probabilities
from riskset.curves.transitions import Stays
from riskset.models.multistate import MultiStateCox
from riskset.study.data import StudyData
from riskset.study.hazards.ratios import GROUP, LEAST_EVENTS, HazardRatios
from riskset.study.results import Document
from riskset.study.settings import ProgressionSettings
from riskset.study.sharing.disclosure import Disclosure
from riskset.study.sharing.stages import owners, shared_counts, shared_states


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
            "transitions": shared_counts(stays, disclosure),
            **shared_states(self.transitions, stays, self.outcome, disclosure),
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
        owner = owners(transitions)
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
