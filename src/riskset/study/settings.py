"""The sections of the study file. Reading one loads none of the statistics."""

from typing import Self

from pydantic import Field, model_validator

from riskset.cohort import (
    CohortRules,
    ExposureRules,
    FeatureRules,
    FollowUpRules,
    OutcomeRules,
    SequenceRules,
)
from riskset.cohort.stages import StageRules
from riskset.core.errors import InputError
from riskset.core.settings import Section
from riskset.records import RecordsSettings
from riskset.study.association.settings import AssociationSettings
from riskset.study.incidence.settings import IncidenceSettings
from riskset.study.prediction.settings import PredictionSettings
from riskset.study.sharing.disclosure import Disclosure


class RiskFactorSettings(Section):
    """`[risk_factors]`: the model's `variables`, or a `formula` in them.

    By default they are age, sex and the named features. If none is named, the commonest codes
    are added while there are ten events for each variable.
    """

    variables: tuple[str, ...] | None = None
    formula: str | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.formula is not None and self.variables is not None:
            raise InputError("Give variables or a formula, not both.")
        if self.names == ():
            raise InputError("The model needs at least one variable.")
        return self

    @property
    def names(self) -> tuple[str, ...] | None:
        if self.formula is None:
            return self.variables
        from riskset.prepare.formula import Formula

        return tuple(Formula.parse(self.formula).columns)


class ExposureSettings(ExposureRules):
    """`[exposure]`: the groups, and what to `adjust` for."""

    adjust: tuple[str, ...] | None = None


class ProgressionSettings(StageRules):
    """`[progression]`: the stages, and the `variables` of their models."""

    variables: tuple[str, ...] | None = None


class ReportSettings(Section):
    """`[report]`"""

    title: str | None = None
    min_count: int = Field(default=Disclosure.min_count, ge=1)


class StudyFile(Section):
    """Everything that a study file says."""

    seed: int = Field(default=0, ge=0, lt=2**31)
    records: RecordsSettings
    cohort: CohortRules
    outcome: OutcomeRules
    follow_up: FollowUpRules = FollowUpRules()
    features: FeatureRules = FeatureRules()
    sequences: SequenceRules = SequenceRules()
    risk_factors: RiskFactorSettings = RiskFactorSettings()
    exposure: ExposureSettings | None = None
    progression: ProgressionSettings | None = None
    incidence: IncidenceSettings | None = None
    association: AssociationSettings | None = None
    prediction: PredictionSettings | None = None
    report: ReportSettings = ReportSettings()
