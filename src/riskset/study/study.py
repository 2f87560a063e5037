"""A study: its file, the data that follow from it, and the steps that analyse them.

The steps load when they are run, which spares `riskset cohort` a second of imports.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from riskset.cohort import (
    Cohort,
    FeatureRules,
    assign_exposure,
    build_cohort,
    build_features,
    find_codes,
)
from riskset.cohort.codesets import code_sets_in
from riskset.cohort.near_misses import find_near_misses
from riskset.cohort.stages import build_transitions
from riskset.core.errors import InputError, warn
from riskset.records import Records, open_records
from riskset.study.data import StudyData
from riskset.study.file import check_study, read_study_file
from riskset.study.results import Results
from riskset.study.settings import StudyFile

if TYPE_CHECKING:
    from riskset.core.sequences import VisitSequences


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

    def sequences(self, through: float = 0.0) -> "VisitSequences":
        """Each patient's visits up to the index date, in the order of `cohort().table`.

        `through` also gathers that many later days, for forecasts at landmarks.
        """
        from riskset.cohort.sequences import build_sequences

        return build_sequences(self.records, self.cohort(), self.settings.sequences, through)

    def transitions(self) -> pl.DataFrame:
        """`patient_id, from, to, entry, time`: each stay in a stage of `[progression]`."""
        if self.settings.progression is None:
            raise InputError("The study has no stages. Name them under [progression.stages].")
        return build_transitions(self.records, self.cohort(), self.settings.progression)

    @cached_property
    def data(self) -> StudyData:
        """What the steps work on."""
        return self._data_with(self.settings.features)

    def review(
        self,
        charts: int,
        out: str | Path | None = None,
        *,
        design: str | None = None,
        screen_negatives: int | None = None,
    ) -> pl.DataFrame:
        """Draw charts as `riskset review` does, and write the sheet to `out` if that is given."""
        from riskset.study.review.draw import draw_sheet
        from riskset.study.review.sheet import write_sheet

        incidence, association = self.settings.incidence, self.settings.association
        horizon = association.horizon if association else None
        # Only a targeted draw reads features.
        baseline = incidence.baseline if incidence else None
        is_random = design == "random" or (incidence is None and horizon is not None)
        data = self._data_for(() if is_random else baseline)
        sheet = draw_sheet(data, charts, incidence, horizon, design, screen_negatives)
        if out is not None:
            write_sheet(sheet, out)
        return sheet

    def run(self) -> Results:
        """Carry out every analysis that the file asks for."""
        from riskset.study.steps import run_steps

        if not len(self.cohort()):
            raise InputError(
                f"No patient qualifies. Relax the rule that removed them.\n{self.cohort()}"
            )
        return run_steps(self.data, self.settings)

    def _data_for(self, names: Sequence[str] | None) -> StudyData:
        """Data with at least the features `names`, or all expert ones. The others are slow."""
        if "data" in vars(self):
            return self.data
        rules = self.settings.features
        named = {name: own for name, own in rules.named.items() if names is None or name in names}
        data = self._data_with(rules.model_copy(update={"named": named, "per_source": 0}))
        expert = {column.name for column in data.features.expert}
        return data if expert.issuperset(names or ()) else self.data

    def _data_with(self, wanted: FeatureRules) -> StudyData:
        rules = self.settings
        cohort, group = self._grouped_cohort
        features = build_features(self.records, cohort, wanted)
        return StudyData(
            self.records, cohort, features, rules.cohort, rules.outcome, group, rules.seed
        )

    @cached_property
    def _grouped_cohort(self) -> tuple[Cohort, pl.Series | None]:
        """Patients who fit no one exposure group leave the whole study, and are counted."""
        rules = self.settings
        cohort = build_cohort(self.records, rules.cohort, rules.outcome, rules.follow_up)
        for message in (missed := find_near_misses(self.records, code_sets_in(rules))):
            warn(message)
        cohort = replace(cohort, cautions=(*cohort.cautions, *missed.values()))
        if rules.exposure is None or not len(cohort):
            return cohort, None
        exposure = assign_exposure(self.records, cohort, rules.exposure)
        return cohort.without(exposure.left_out), exposure.group.drop_nulls()
