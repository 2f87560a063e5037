"""Which analyses a study runs, and in what order."""

from riskset.core.progress import step
from riskset.study.association.from_study import correct_associations
from riskset.study.data import StudyData
from riskset.study.description.baseline import BaselineTable
from riskset.study.description.cohort import CohortSummary
from riskset.study.description.curves import CodedIncidence
from riskset.study.description.quality import DataQuality
from riskset.study.hazards.exposure import compare_groups
from riskset.study.hazards.progression import follow_stages
from riskset.study.hazards.risk_factors import find_risk_factors
from riskset.study.incidence.from_study import correct_incidence
from riskset.study.prediction.from_study import compare_models
from riskset.study.results import Part, Results, StoredModel
from riskset.study.settings import StudyFile


def run_steps(data: StudyData, settings: StudyFile) -> Results:
    """Describe the cohort, and carry out each analysis that has a section."""
    with step("Describing the cohort"):
        summary = CohortSummary.of(data)
        parts: dict[str, Part] = {
            "cohort": summary,
            "baseline": BaselineTable.of(data),
            "data_quality": DataQuality.of(data),
            "curves": CodedIncidence.of(data),
        }
    models: dict[str, StoredModel] = {}
    if settings.incidence:
        parts["incidence"] = correct_incidence(data, settings.incidence)
    if settings.exposure:
        parts["exposure"] = compare_groups(data, settings.exposure)
    parts["risk_factors"] = find_risk_factors(data, settings.risk_factors)
    if settings.progression:
        parts["progression"] = follow_stages(data, settings.progression)
    if settings.association:
        adjust = settings.exposure.adjust if settings.exposure else None
        sheet = settings.incidence.reviews if settings.incidence else None
        parts["association"] = correct_associations(data, settings.association, adjust, sheet)
    if settings.prediction:
        parts["prediction"], models = compare_models(data, settings.prediction, settings.sequences)
    title = settings.report.title or summary.title
    return Results(title, parts, settings.seed, settings.report.min_count, models)
