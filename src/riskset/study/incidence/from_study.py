"""`[incidence]`: correct the code-based curve by reviewed charts."""

from pathlib import Path

import polars as pl

from riskset.cohort import Cohort
from riskset.core.arrays import Floats
from riskset.core.errors import InputError
from riskset.core.progress import step
from riskset.core.tables import file_rows, find_column, open_alone, read_table
from riskset.incidence import reviewed_incidence
from riskset.study.data import StudyData
from riskset.study.incidence.findings import CorrectedIncidence, first_code_outcome, noting_cautions
from riskset.study.incidence.settings import IncidenceSettings
from riskset.study.review.cohort import ReviewCohort, baseline_terms, check_entry, completed
from riskset.study.review.sheet import ANSWER, read_reviews

_GROUP = "(group)"


def correct_incidence(data: StudyData, settings: IncidenceSettings) -> CorrectedIncidence:
    """Estimate the outcome's cumulative incidence from the sheet's answers."""
    if settings.reviews is None:
        raise InputError(
            "[incidence] needs reviewed charts. Draw them with riskset review, fill in the sheet, "
            'and name it there, as in reviews = "review.csv".'
        )
    check_entry(data, settings)
    with step("Correcting incidence by chart review"), noting_cautions() as cautions:
        patients = ReviewCohort.of(data, settings.screen, settings.clock)
        reviews = read_reviews(settings.reviews, data.cohort, ANSWER, patients.table["window"])
        reviews.check_screen(patients.table["screen"])
        baseline, scores = baseline_terms(data, settings), _scores(settings.scores, data.cohort)
        table = patients.table.hstack(reviews.table.drop("screen"))
        table = table.with_columns(*_groups(data, settings.by), **baseline, **scores)
        unscreened = table.filter(~pl.col("screen"))["answer"]
        # A screen that is seen to miss cases can no longer rule anyone out.
        leaks = bool(unscreened.sum())
        curve = reviewed_incidence(
            table,
            follow_up="follow_up",
            label="answer",
            screen=None if leaks else "screen",
            baseline=list(baseline),
            surrogates=[*patients.surrogates, *scores, *(["screen"] if leaks else [])],
            code_times=patients.code_times,
            sampling_probability="sampling_probability",
            by=settings.by and _GROUP,
            method=settings.method,
        )
    coded = data.cohort.outcome
    if settings.clock == "age":
        coded = first_code_outcome(table["follow_up"], table[patients.code_times[:1]])
    return CorrectedIncidence(
        curve=curve,
        case_follow_up=table.filter(answer=1)["follow_up"].to_numpy(),
        coded=coded,
        clock=settings.clock,
        screen_negatives=(unscreened.count(), int(unscreened.sum())),
        cautions=[*cautions, *_design_cautions(data, settings, patients)],
        design=_describe(data, settings),
    )


def _scores(path: Path | None, cohort: Cohort) -> dict[str, Floats]:
    if path is None:
        return {}
    file = open_alone(path)
    scores = read_table(file, ids=["patient_id"], numbers=file.columns)
    scores = scores.rename({find_column(scores.columns, "patient_id", path): "patient_id"})
    ids = scores["patient_id"]
    if (faulty := ids.is_null() | ids.is_duplicated()).any():
        raise InputError(
            f"patient_id is empty or repeated in {file_rows(path, faulty)}. "
            "Give each patient one row."
        )
    scores = cohort.align(scores).drop("patient_id")
    if not any(column.count() for column in scores):
        raise InputError(f"{path} has no score for any patient in the cohort. Check its ids.")
    return completed(scores, "score")


def _groups(data: StudyData, by: str | None) -> list[pl.Series]:
    if by is None:
        return []
    if by == "exposure" and data.group is not None:
        return [data.group.alias(_GROUP)]
    column = data.features.frame(data.covariates([by], "[incidence] by")).to_series()
    if column.has_nulls() or column.n_unique() > 10:
        raise InputError(f"[incidence] by needs a few groups that hold everyone; {by!r} is not so.")
    if not column.dtype.is_numeric():
        return [column.alias(_GROUP)]
    return [(f"{by} = " + column.cast(pl.String)).alias(_GROUP)]


def _design_cautions(
    data: StudyData, settings: IncidenceSettings, patients: ReviewCohort
) -> list[str]:
    cautions = []
    if patients.drawn_follow_up:
        cautions.append(
            "The records do not say how long some of the dead would have been observed. That was "
            "drawn at random from the follow-up of patients still observed on the day of death."
        )
    if data.cohort.follow_up.until == "last_visit":
        cautions.append(
            "Follow-up ends at the last visit. If the outcome keeps patients in care for longer, "
            "the corrected curve is too low early and too high late."
        )
    if settings.clock == "age":
        cautions.append(
            "The curve describes patients who lived to enter the cohort, and assumes that earlier "
            "and later generations have the same incidence by age."
        )
    return cautions


def _describe(data: StudyData, settings: IncidenceSettings) -> str:
    wider = f", or of {settings.screen.describe()}" if settings.screen else ""
    scores = ", phenotype scores" if settings.scores else ""
    return (
        f"Charts were drawn from patients with a record of the outcome{wider}. Status was imputed "
        f"from first codes, counts of codes and visits{scores} and baseline features. Patients who "
        "died were given the follow-up that they would have had, so that death competes with the "
        "outcome."
    )
