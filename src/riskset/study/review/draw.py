"""Drawing the charts of a study for review."""

import numpy as np
import polars as pl

from riskset.core.errors import InputError, plural
from riskset.core.progress import step
from riskset.incidence import choose_charts
from riskset.study.data import StudyData
from riskset.study.incidence.from_study import baseline_terms, check_entry
from riskset.study.incidence.settings import IncidenceSettings
from riskset.study.review.cohort import ReviewCohort, fixed_windows
from riskset.study.review.sheet import ANSWER, FIXED_ANSWER, blank_sheet


def draw_sheet(
    data: StudyData,
    charts: int,
    incidence: IncidenceSettings | None,
    horizon: float | None,
    design: str | None = None,
    screen_negatives: int | None = None,
) -> pl.DataFrame:
    """A blank sheet, in random order so that reviewers may stop at any row.

    It asks the question of `[incidence]`, unless the study has only an association's `horizon`.
    """
    if not len(data.cohort):
        raise InputError(f"No patient qualifies, so there is no chart to draw.\n{data.cohort}")
    for_incidence = incidence is not None or horizon is None
    settings = incidence or IncidenceSettings()
    design = design or ("targeted" if for_incidence else "random")
    if design == "targeted" and not for_incidence:
        raise InputError("A targeted design serves [incidence], which this study lacks.")
    rng = np.random.default_rng(data.seed)
    with step("Drawing charts"):
        patients = ReviewCohort.of(data, settings.screen, settings.clock)
        table, questions = patients.table, {}
        if for_incidence:
            check_entry(data, settings)
            questions[ANSWER] = table["window"]
        if horizon is not None:
            questions[FIXED_ANSWER] = fixed_windows(data, horizon)
        screen = table["screen"]
        if screen_negatives is None and horizon is not None:
            screen_negatives = min(charts // 2, int((~screen).sum()))
        elif screen_negatives is None and settings.screen is None:
            # Nobody has said that the outcome's codes miss no case, so look among the uncoded too.
            screen_negatives = min(charts // 3, int((~screen).sum()))
            charts -= screen_negatives
        baseline = baseline_terms(data, settings) if design == "targeted" else {}
        drawn = choose_charts(
            table.with_columns(**baseline),
            charts,
            follow_up="follow_up",
            screen="screen",
            baseline=list(baseline),
            code_times=patients.code_times[:1] if design == "targeted" else (),
            design=design,
            random_state=rng,
        )
    drawn = _with_screen_negatives(drawn, screen, screen_negatives or 0, rng)
    sheet = blank_sheet(data.cohort, questions, screen, drawn)
    return sheet[rng.permutation(len(sheet))]


def _with_screen_negatives(
    drawn: pl.DataFrame, screen: pl.Series, count: int, rng: np.random.Generator
) -> pl.DataFrame:
    negatives = (~screen).arg_true().to_numpy()
    if not 0 <= count <= len(negatives):
        raise InputError(
            f"Cannot draw {count:,} charts from {plural(len(negatives), 'screen-negative')}."
        )
    if not count:
        return drawn
    rows = np.sort(rng.choice(negatives, count, replace=False))
    return drawn.with_columns(
        drawn["chosen"].clone().scatter(rows, True),
        drawn["sampling_probability"].set(~screen, count / len(negatives)),
    )
