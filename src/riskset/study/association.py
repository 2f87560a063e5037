"""`[association]`: odds ratios for the true outcome within a window, corrected for coding errors."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

import polars as pl
from pydantic import AfterValidator, ValidationInfo, model_validator

from riskset.association.priors import as_joint_prior, as_prior
from riskset.cohort import whole_days
from riskset.cohort.rules import Span
from riskset.core.errors import InputError
from riskset.core.settings import Section
from riskset.study.association_window import Window
from riskset.study.data import StudyData
from riskset.study.odds_ratios import OddsRatios

EXPOSURE = "exposure"
_FLAG, _ANSWER, _PROBABILITY = "(flag)", "(answer)", "(probability)"  # No feature has such a name.
_MEASURED_BY = {False: ("unflagged", "sensitivity"), True: ("flagged", "specificity")}


def _readable(given: Any, info: ValidationInfo) -> Any:
    """Refuse a mistyped prior when the file is read, not after the cohort is built."""
    for prior in given.values() if isinstance(given, dict) else [given]:
        if info.field_name == "accuracy":
            as_joint_prior(prior)
        else:
            as_prior(prior, "the prior")
    return given


WrittenPrior = Annotated[Any, AfterValidator(_readable)]
"""A number, text such as "beta(80, 20)", or a table of those by group."""


class AssociationSettings(Section):
    """The outcome counts if it comes after the index date and no later than `horizon` after it.

    `predictors` and `by` name features, or "exposure" for the study's groups. The other keys are
    the arguments of `corrected_association`.
    """

    horizon: Span
    predictors: tuple[str, ...] | None = None
    sensitivity: WrittenPrior = None
    specificity: WrittenPrior = None
    accuracy: WrittenPrior = None
    by: str | None = None
    method: Literal["pie", "fixed", "joint", "bayes"] = "pie"
    interval: Literal["likelihood", "wald"] = "likelihood"
    penalty: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.predictors == ():
            raise InputError("predictors needs at least one name.")
        return self

    @property
    def days(self) -> int:
        """The fixed date, in whole days from the index date."""
        return whole_days(self.horizon)


def correct_associations(
    data: StudyData,
    settings: AssociationSettings,
    adjust: Sequence[str] | None = None,
    charts: pl.DataFrame | None = None,
) -> OddsRatios:
    """Fit the naive and corrected models on those who could be followed through the window.

    `adjust` is that of `[exposure]`. `charts` has a row per patient of the cohort: the `screen`,
    the `probability` of being drawn, and the `answer` at the fixed date, null if not reviewed.
    """
    window = Window.of(data.cohort, settings.horizon, data.seed)
    names = settings.predictors or _default_predictors(data, adjust)
    everyone, labels = _columns(data, [*names, *filter(None, [settings.by])])
    table = everyone.with_columns(window.flagged.alias(_FLAG)).filter(window.kept)
    # Nobody asked for the default predictors, so one that says nothing is no error.
    names = [
        name for name in names if settings.predictors or table[name].drop_nulls().n_unique() > 1
    ]
    options = settings.model_dump(exclude={"horizon", "predictors"})
    cautions: list[str] = []
    if charts is not None:
        reviewed, cautions = _usable_charts(charts.filter(window.kept), table, settings.by)
        if reviewed[_ANSWER].count():
            table = table.hstack(reviewed)
            options |= {"reviewed": _ANSWER, "sampling_probability": _PROBABILITY}
    try:
        window.require_flags()
        ratios = OddsRatios.fit(
            table, _FLAG, names, labels, missing="indicator", random_state=data.seed, **options
        )
    except InputError as error:
        raise InputError(" ".join([f"[association]: {error}", *cautions])) from error
    return replace(ratios, window=window, cautions=tuple(cautions))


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
    charts: pl.DataFrame, table: pl.DataFrame, by: str | None
) -> tuple[pl.DataFrame, list[str]]:
    """The answers that can stand for all flagged or all unflagged patients, and their chances.

    The screen splits the unflagged into very different halves. Each must have been reviewed, and
    each is weighted up to its own size, which allows for a sheet that is only partly filled in.
    """
    charts = charts.with_columns(table[_FLAG], group=table[by] if by else 0)
    side, answered = ("group", _FLAG), pl.col("answer").is_not_null()
    weight = pl.when(answered).then(1 / pl.col("probability"))
    charts = charts.with_columns(
        chance=(weight.sum() / pl.len()).over(*side, "screen") / weight,
        covered=answered.any().over(*side, "screen"),
    ).with_columns(usable=pl.col("covered").all().over(side))
    cautions = []
    for flagged in charts.filter(~pl.col("usable"))[_FLAG].unique().sort():
        kind, measure = _MEASURED_BY[flagged]
        cautions.append(
            f"The review does not cover the {kind} patients{' of every group' if by else ''}"
            f"{'' if flagged else ' on both sides of the screen'}, so {measure} rests on its prior."
        )
    reviewed = charts.select(
        pl.when("usable").then("answer").alias(_ANSWER),
        # Only ratios matter within a side, and these must be probabilities.
        (pl.col("chance") / pl.col("chance").max()).alias(_PROBABILITY),
    )
    return reviewed, cautions
