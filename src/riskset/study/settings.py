"""The sections of the study file."""

from pydantic import Field

from riskset.cohort import CohortRules, FeatureRules, FollowUpRules, OutcomeRules
from riskset.cohort.sequences import SequenceRules
from riskset.core.settings import Section
from riskset.records import RecordsSettings
from riskset.study.association.settings import AssociationSettings
from riskset.study.disclosure import Disclosure
from riskset.study.exposure import ExposureSettings
from riskset.study.incidence.settings import IncidenceSettings
from riskset.study.prediction.from_study import PredictionSettings
from riskset.study.progression import ProgressionSettings
from riskset.study.risk_factors import RiskFactorSettings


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
