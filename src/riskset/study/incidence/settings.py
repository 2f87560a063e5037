"""The keys of `[incidence]`."""

from typing import Literal, TypeAlias

from riskset.cohort import CodeSet
from riskset.core.settings import Section, StudyPath

Clock: TypeAlias = Literal["index", "age"]


class IncidenceSettings(Section):
    """`[incidence]`

    Attributes
    ----------
    reviews
        The filled-in sheet. It need not exist until the study is run.
    screen
        Codes that, beside the outcome's own, mark a patient who could be a case.
    baseline
        Features that may bear on both follow-up and onset.
    scores
        A table of `patient_id` and the user's own phenotype scores.
    by
        A feature, or "exposure", whose groups each get a curve.
    """

    reviews: StudyPath | None = None
    screen: CodeSet | None = None
    baseline: tuple[str, ...] | None = None
    scores: StudyPath | None = None
    by: str | None = None
    clock: Clock = "index"
    method: Literal["pooled", "scornet"] = "pooled"
