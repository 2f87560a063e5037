"""Drawing the charts of a study for review."""

import numpy as np
import polars as pl

from riskset.core.errors import InputError, plural
from riskset.core.options import as_count
from riskset.core.progress import step
from riskset.incidence import choose_charts
from riskset.study.data import StudyData
from riskset.study.incidence.settings import IncidenceSettings
from riskset.study.review.cohort import ReviewCohort, baseline_terms, check_entry, fixed_windows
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
    charts = as_count("charts", charts)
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
        positives, negatives = _allot(charts, screen_negatives, screen, settings, horizon)
        baseline = baseline_terms(data, settings) if design == "targeted" else {}
        drawn = choose_charts(
            table.with_columns(**baseline),
            positives,
            follow_up="follow_up",
            screen="screen",
            baseline=list(baseline),
            code_times=patients.code_times[:1] if design == "targeted" else (),
            design=design,
            random_state=rng,
        )
    drawn = _with_screen_negatives(drawn, screen, negatives, rng)
    sheet = blank_sheet(data.cohort, questions, screen, drawn)
    return sheet[rng.permutation(len(sheet))]


def _allot(
    charts: int,
    asked: int | None,
    screen: pl.Series,
    settings: IncidenceSettings,
    horizon: float | None,
) -> tuple[int, int]:
    """How many screen-positives and screen-negatives to draw, if `asked` for so many of those."""
    positives, negatives = int(screen.sum()), int((~screen).sum())
    if asked is not None:
        wanted = charts, as_count("screen_negatives", asked, least=0)
    elif horizon is not None:
        wanted = charts, min(charts // 2, negatives)
    elif settings.screen is None:
        # Nobody has said that the outcome's codes miss no case, so look among the uncoded too.
        uncoded = min(charts // 3, negatives)
        wanted = charts - uncoded, uncoded
    else:
        wanted = charts, 0
    if wanted[0] > positives or wanted[1] > negatives:
        raise InputError(
            f"The draw needs {plural(wanted[0], 'screen-positive')} and "
            f"{plural(wanted[1], 'screen-negative')}, but the cohort has {positives:,} and "
            f"{negatives:,}. Ask for fewer charts."
        )
    return wanted


def _with_screen_negatives(
    drawn: pl.DataFrame, screen: pl.Series, count: int, rng: np.random.Generator
) -> pl.DataFrame:
    if not count:
        return drawn
    negatives = (~screen).arg_true().to_numpy()
    rows = np.sort(rng.choice(negatives, count, replace=False))
    return drawn.with_columns(
        drawn["chosen"].clone().scatter(rows, True),
        drawn["sampling_probability"].set(~screen, count / len(negatives)),
    )
