"""`[risk_factors]`: one Cox model that a person can read, and how well it ranks new patients."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from riskset.cohort import FeatureColumn
from riskset.core.arrays import Ints
from riskset.core.display import Printable
from riskset.core.outcome import entry_of, outcome
from riskset.core.progress import step
from riskset.metrics import concordance
from riskset.metrics.concordances import Concordance
from riskset.prepare.folds import assign_folds
from riskset.study.common_features import commonest
from riskset.study.data import StudyData
from riskset.study.hazards.ratios import LEAST_EVENTS, HazardRatios, fit_cox
from riskset.study.results import Document
from riskset.study.settings import RiskFactorSettings
from riskset.study.sharing.disclosure import Disclosure

FOLDS = 5

_EVENTS_PER_VARIABLE = 10
_MOST_VARIABLES = 12


@dataclass(frozen=True, repr=False)
class RiskFactors(Printable):
    """Mutually adjusted `ratios`, and the cross-validated `concordance` of their model.

    Both are None if there were too few events or no variables.
    """

    columns: list[FeatureColumn]
    ratios: HazardRatios | None
    concordance: Concordance | None

    def shareable(self, disclosure: Disclosure) -> Document:
        if (
            not self.ratios
            or not self.concordance
            or disclosure.is_small(self.ratios.model.n_events_)
        ):
            return {"terms": [], "concordance": None}
        return {
            **self.ratios.shareable(disclosure),
            "formula": self.ratios.model.formula,
            "concordance": {
                k: getattr(self.concordance, k) for k in ("estimate", "se", "lower", "upper")
            },
            "methods": "Hazard ratios come from one Cox model of the outcome's cause-specific "
            "hazard, with Efron's method for ties. A missing value was given the mean and a term "
            f"of its own. Concordance is Harrell's, on held-out patients in {FOLDS}-fold "
            "cross-validation, with the variables chosen and the model fitted anew in each fold.",
        }

    def _display(self) -> tuple[str, pl.DataFrame | None]:
        if not self.ratios or not self.concordance:
            return f"Risk factors: a model needs {LEAST_EVENTS} events and a variable", None
        held_out = self.concordance
        heading = (
            f"Hazard ratios, mutually adjusted; held-out concordance {held_out.estimate:.3f} "
            f"({held_out.lower:.3f} to {held_out.upper:.3f})"
        )
        return heading, self.ratios.table.drop("term", "per", "patients")


def find_risk_factors(data: StudyData, settings: RiskFactorSettings) -> RiskFactors:
    """Fit the model on everyone, and again without each fold."""
    y = data.cohort.outcome
    named = data.covariates(settings.names, "[risk_factors]")
    automatic = settings.names is None and not data.features.rules.named

    def choose(rows: Ints) -> list[FeatureColumn]:
        affordable = int((y["event"][rows] == 1).sum()) // _EVENTS_PER_VARIABLE
        room = min(affordable, _MOST_VARIABLES) - len(named) if automatic else 0
        return named + commonest(data.features, named, room, rows)

    columns = choose(np.arange(len(y)))
    if (y["event"] == 1).sum() < LEAST_EVENTS or not columns:
        return RiskFactors(columns, None, None)
    with step("Fitting hazard ratios", total=FOLDS) as advance:
        labels = {column.name: column.label for column in columns}
        ratios = HazardRatios.fit(data.features.frame(columns), y, labels, settings.formula)
        folds, score = assign_folds(y, FOLDS, random_state=data.seed), np.zeros(len(y))
        for fold in range(FOLDS):
            training, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
            if own := choose(training):
                X = data.features.frame(own)
                score[test] = fit_cox(X[training], y[training], settings.formula).predict(X[test])
            advance()
    # The score is for the cause-specific hazard, so other causes count as censoring.
    alone = outcome(y["time"], y["event"] == 1, entry_of(y))
    return RiskFactors(columns, ratios, concordance(alone, score, strata=folds))
