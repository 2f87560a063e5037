"""`[prediction]`: compare models on the cohort's features and visit sequences."""

from functools import cache, partial
from typing import Any

import polars as pl

from riskset.cohort import FeatureColumn, SequenceRules, whole_days
from riskset.cohort.sequences import build_sequences
from riskset.cohort.static import static_columns
from riskset.core.arrays import Ints
from riskset.core.errors import InputError
from riskset.core.settings import describe_duration
from riskset.evaluate.comparison import compare
from riskset.evaluate.lineup import standard_models
from riskset.evaluate.splits import split_by_site, split_by_time
from riskset.study.data import StudyData
from riskset.study.prediction.explanation import explain
from riskset.study.prediction.findings import ModelComparison
from riskset.study.prediction.recipe import Recipe
from riskset.study.prediction.settings import PredictionSettings
from riskset.study.results import StoredModel


def compare_models(
    data: StudyData, settings: PredictionSettings, sequence_rules: SequenceRules
) -> tuple[ModelComparison, dict[str, StoredModel]]:
    """The comparison, and each model with the recipe for its inputs."""
    features, y, horizon = data.features, data.cohort.outcome, whole_days(settings.horizon)
    expert = tuple(own for own in features.expert if own.name != settings.site)

    # Folds choose much the same columns, so each is built once and shared.
    build = cache(lambda own: features.frame([own]).to_series())

    def columns(training: Ints) -> tuple[FeatureColumn, ...]:
        def values(own: FeatureColumn) -> bytes:
            return build(own).gather(training).cast(pl.Float64).to_numpy().tobytes()

        # A code that just repeats a named feature would split its importance.
        taken = {values(own) for own in expert if own.kind == "named"}
        chosen = features.choose(training)
        return expert + tuple(own for own in chosen if not taken or values(own) not in taken)

    named = [own.name for own in expert] if features.rules.named else []
    names = settings.models
    if "models" not in settings.model_fields_set and not any(c.kind == "age" for c in expert):
        names = tuple(name for name in names if name != "age")
    comparison = compare(
        standard_models(names, named=named, random_state=data.seed),
        lambda training: pl.DataFrame(map(build, columns(training))),
        y,
        horizon=horizon,
        split=_split(data, settings),
        sequences=build_sequences(data.records, data.cohort, sequence_rules)
        if "lstm" in names
        else None,
        cause=1,
        random_state=data.seed,
    )
    final = columns(comparison.training_rows)
    X, labels = pl.DataFrame(map(build, final)), {own.name: own.label for own in final}
    explanation = explain(comparison, X, labels, settings.explain, data.seed)
    recipe = partial(Recipe, horizon=horizon, cohort=data.cohort_rules, outcome=data.outcome_rules)
    of_table, of_visits = (
        recipe(features=features.rules, columns=final),
        recipe(sequences=sequence_rules),
    )
    stored = {
        name: StoredModel(model, (of_visits if name == "lstm" else of_table).stored())
        for name, model in comparison.models.items()
    }
    return ModelComparison(comparison, describe_duration(settings.horizon), explanation), stored


def _split(data: StudyData, settings: PredictionSettings) -> Any:
    if settings.site:
        sites = static_columns(data.records, data.cohort, [settings.site]).to_series()
        return split_by_site(sites, settings.test_sites)
    if settings.split != "time":
        return settings.split
    if data.records.shifted:
        raise InputError(
            "[prediction] split: each patient's dates are shifted in these records, so calendar "
            'time means nothing. Use split = "random".'
        )
    return split_by_time(data.cohort.table["index_date"], settings.test_from)
