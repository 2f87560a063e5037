"""A study: its file, the data that follow from it, and the steps that analyse them."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from riskset.cohort import Cohort, assign_exposure, build_cohort, build_features, find_codes
from riskset.cohort.sequences import build_sequences
from riskset.cohort.stages import build_transitions
from riskset.core.errors import InputError
from riskset.core.progress import step
from riskset.core.sequences import VisitSequences
from riskset.records import Records, open_records
from riskset.study.association.from_study import correct_associations
from riskset.study.baseline import BaselineTable
from riskset.study.curves import CodedIncidence
from riskset.study.data import StudyData
from riskset.study.exposure import compare_groups
from riskset.study.file import check_study, read_study_file
from riskset.study.incidence.from_study import correct_incidence
from riskset.study.prediction.from_study import compare_models
from riskset.study.progression import follow_stages
from riskset.study.results import Part, Results, StoredModel
from riskset.study.review.draw import draw_sheet
from riskset.study.review.sheet import write_sheet
from riskset.study.risk_factors import find_risk_factors
from riskset.study.settings import StudyFile
from riskset.study.summary import CohortSummary, DataQuality


class Study:
    """A study as its file describes it. Records are opened once, when first needed.

    `spark` is a SparkSession on which to run, in place of the engine that the file names.
    """

    def __init__(self, settings: StudyFile, *, spark: Any = None) -> None:
        self.settings = settings
        self._spark = spark

    @classmethod
    def from_file(cls, path: str | Path, *, spark: Any = None) -> "Study":
        """Read and check a study file."""
        return cls(read_study_file(Path(path), StudyFile), spark=spark)

    @classmethod
    def from_dict(
        cls, content: Mapping[str, Any], folder: str | Path = ".", *, spark: Any = None
    ) -> "Study":
        """Check what a study file would hold. Paths are relative to `folder`."""
        return cls(check_study(content, StudyFile, Path(folder), "The study"), spark=spark)

    @cached_property
    def records(self) -> Records:
        """The lazy tables of patients and events."""
        return open_records(self.settings.records, spark=self._spark)

    def codes(self, text: str) -> pl.DataFrame:
        """Codes by prefix or description, with patient counts."""
        return find_codes(self.records, text)

    def cohort(self) -> Cohort:
        """The patients with their follow-up (`.table`), and who was left out (`.attrition`)."""
        return self._grouped_cohort[0]

    def features(self) -> pl.DataFrame:
        """Every baseline feature, with a row per patient in the order of `cohort().table`."""
        return self.data.features.frame()

    def sequences(self, through: float = 0.0) -> VisitSequences:
        """Each patient's visits up to the index date, in the order of `cohort().table`.

        `through` also gathers that many later days, for forecasts at landmarks.
        """
        return build_sequences(self.records, self.cohort(), self.settings.sequences, through)

    def transitions(self) -> pl.DataFrame:
        """`patient_id, from, to, entry, time`: each stay in a stage of `[progression]`."""
        if self.settings.progression is None:
            raise InputError("The study has no stages. Name them under [progression.stages].")
        return build_transitions(self.records, self.cohort(), self.settings.progression)

    @cached_property
    def data(self) -> StudyData:
        """What the steps work on."""
        rules = self.settings
        cohort, group = self._grouped_cohort
        features = build_features(self.records, cohort, rules.features)
        return StudyData(
            self.records, cohort, features, rules.cohort, rules.outcome, group, rules.seed
        )

    def review(
        self,
        charts: int,
        out: str | Path | None = None,
        *,
        design: str | None = None,
        screen_negatives: int | None = None,
    ) -> pl.DataFrame:
        """Draw charts as `riskset review` does, and write the sheet to `out` if that is given."""
        incidence, association = self.settings.incidence, self.settings.association
        horizon = association.horizon if association else None
        sheet = draw_sheet(self.data, charts, incidence, horizon, design, screen_negatives)
        if out is not None:
            write_sheet(sheet, out)
        return sheet

    def run(self) -> Results:
        """Carry out every analysis that the file asks for."""
        settings = self.settings
        if not len(self.cohort()):
            raise InputError(
                f"No patient qualifies. Relax the rule that removed them.\n{self.cohort()}"
            )
        data = self.data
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
            parts["prediction"], models = compare_models(
                data, settings.prediction, settings.sequences
            )
        title = settings.report.title or summary.title
        return Results(title, parts, settings.seed, settings.report.min_count, models)

    @cached_property
    def _grouped_cohort(self) -> tuple[Cohort, pl.Series | None]:
        """Patients who fit no one exposure group leave the whole study, and are counted."""
        rules = self.settings
        cohort = build_cohort(self.records, rules.cohort, rules.outcome, rules.follow_up)
        if rules.exposure is None or not len(cohort):
            return cohort, None
        exposure = assign_exposure(self.records, cohort, rules.exposure)
        return cohort.without(exposure.left_out), exposure.group.drop_nulls()
