"""`[association]`: odds ratios for the outcome within a window, corrected for coding errors."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from riskset.core.errors import InputError
from riskset.core.table_files import folded
from riskset.core.tables import read_table
from riskset.study.association.odds_ratios import OddsRatios
from riskset.study.association.settings import AssociationSettings
from riskset.study.association.window import Window
from riskset.study.data import StudyData
from riskset.study.review.cohort import fixed_windows
from riskset.study.review.sheet import FIXED_ANSWER, Reviews, read_reviews

EXPOSURE = "exposure"
_FLAG = "(flag)"  # Brackets keep these apart from the features.
_CHART_COLUMNS = {"reviewed": "(answer)", "sampling_probability": "(probability)"}
_ONE_SIDED = (
    "Charts were not reviewed on both sides of the screen, so they cannot show how many cases the "
    "codes miss. The unflagged ones are set aside, and sensitivity rests on its prior."
)


def correct_associations(
    data: StudyData,
    settings: AssociationSettings,
    adjust: Sequence[str] | None = None,
    shared_sheet: Path | None = None,
) -> OddsRatios:
    """Fit the naive and corrected models on those who could be followed through the window.

    `adjust` is that of `[exposure]`, and `shared_sheet` the reviews of `[incidence]`.
    """
    sheet = _sheet(settings, shared_sheet)
    window = Window.of(data.cohort, settings.horizon, data.seed)
    names = settings.predictors or _default_predictors(data, adjust)
    everyone, labels = _columns(data, [*names, *filter(None, [settings.by])])
    table = everyone.with_columns(window.flagged.alias(_FLAG)).filter(window.kept)
    if not settings.predictors:  # Nobody asked for these, so one that says nothing is no error.
        names = [name for name in names if table[name].drop_nulls().n_unique() > 1]
    options = settings.model_dump(exclude={"horizon", "predictors", "reviews"})
    cautions: list[str] = []
    if sheet is not None:
        reviews = read_reviews(
            sheet, data.cohort, FIXED_ANSWER, fixed_windows(data, settings.horizon)
        )
        reviews.check_screen(data.cohort.table["event"] == 1, or_wider=True)
        charts, cautions = _usable_charts(reviews, window, table, settings.by)
        table, options = table.hstack(charts), options | _CHART_COLUMNS
    try:
        ratios = OddsRatios.fit(
            table, _FLAG, names, labels, missing="indicator", random_state=data.seed, **options
        )
    except InputError as error:
        raise InputError(" ".join([f"[association]: {error}", *cautions])) from error
    return replace(ratios, window=window, cautions=tuple(cautions))


def _sheet(settings: AssociationSettings, shared: Path | None) -> Path | None:
    """The sheet that supplies the validation, if one does."""
    if settings.reviews is not None or settings.method == "joint":
        return settings.reviews
    for column in read_table(shared, text=True) if shared else ():
        if folded(column.name) == folded(FIXED_ANSWER) and column.count():
            return shared
    if settings.accuracy is None and None in (settings.sensitivity, settings.specificity):
        raise InputError(
            "[association] needs a prior for both sensitivity and specificity, as in sensitivity = "
            '"beta(80, 20)", or charts: draw them with riskset review, fill in '
            f'{FIXED_ANSWER}, and name the sheet, as in reviews = "review.csv".'
        )
    return None


def _default_predictors(data: StudyData, adjust: Sequence[str] | None) -> list[str]:
    features = [column.name for column in data.covariates(adjust, "[exposure] adjust")]
    return features if data.group is None else [EXPOSURE, *features]


def _columns(data: StudyData, names: Sequence[str]) -> tuple[pl.DataFrame, dict[str, str]]:
    """The named features, or the exposure groups, for the whole cohort; and their labels."""
    groups = [data.group.alias(EXPOSURE)] if data.group is not None and EXPOSURE in names else []
    features = [name for name in names if not (groups and name == EXPOSURE)]
    columns = data.covariates(features, "[association]")
    table = pl.DataFrame([*groups, *(data.features.frame(columns) if columns else ())])
    return table, {column.name: column.label for column in columns}


def _usable_charts(
    reviews: Reviews, window: Window, table: pl.DataFrame, by: str | None
) -> tuple[pl.DataFrame, list[str]]:
    """The answers that can stand for all flagged or all unflagged patients, with any caution.

    Unflagged screen-positives are mostly cases coded late. Without screen-negatives beside them,
    they would make sensitivity look dismal.
    """
    sides = [0, 1] if reviews.screen_negatives else [1]
    answered = pl.when(pl.col("answer").is_not_null()).then("screen")
    covered = pl.all_horizontal((answered == side).any() for side in sides)
    charts = reviews.table.filter(window.kept).with_columns(
        table[_FLAG], group=table[by] if by else 0
    )
    usable = charts.select(pl.col(_FLAG) | covered.over("group")).to_series()
    charts = charts.select(pl.when(usable).then("answer"), "sampling_probability")
    if not charts["answer"].count():
        raise InputError(
            "[association]: the sheet has no usable answer at the fixed date. Review more charts, "
            "or give both priors and remove reviews."
        )
    charts.columns = list(_CHART_COLUMNS.values())
    return charts, [] if usable.all() else [_ONE_SIDED]
