"""Risks for the patients in new records, whose inputs are built as a model's study built them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from riskset.cohort import (
    CohortRules,
    OutcomeRules,
    Population,
    build_cohort,
    build_features,
    eligible_patients,
)
from riskset.cohort.sequences import build_sequences
from riskset.core.errors import InputError, listing, plural
from riskset.records import Records, open_records
from riskset.study.file import read_study_file
from riskset.study.prediction.apply import Risks, StoredPredictor
from riskset.study.prediction.new_rows import respelt, trained_levels
from riskset.study.prediction.recipe import Recipe
from riskset.study.settings import StudyFile


class _NewRecords(StudyFile):
    """A study file that may leave the cohort and the outcome to the model's recipe."""

    cohort: CohortRules | None = None  # type: ignore[assignment]
    outcome: OutcomeRules | None = None  # type: ignore[assignment]


def predict_for_records(predictor: StoredPredictor, path: Path) -> Risks:
    """Predict for every eligible patient in a study file's records, followed up or not."""
    recipe, settings = predictor.recipe, read_study_file(path, _NewRecords)
    if recipe.cohort is None or recipe.outcome is None:
        raise InputError(
            "This model was not fitted by a study, so it needs a table of its columns."
        )
    levels = {} if recipe.sequences else trained_levels(predictor.model)
    cased = [name for name, own in levels.items() if len(set(map(str.lower, own))) < len(own)]
    keep_case = (*settings.records.keep_case, *cased)
    records = open_records(settings.records.model_copy(update={"keep_case": keep_case}))
    rules, outcome = settings.cohort or recipe.cohort, settings.outcome or recipe.outcome
    patients = eligible_patients(records, rules, outcome, settings.follow_up.end)
    if not len(patients):
        raise InputError(f"No patient in the records of {path} qualifies.\n{patients}")
    X = _inputs(recipe, records, patients)
    if text := [name for name in levels if name in X.columns]:
        X = X.with_columns(respelt(X[name], levels[name]).alias(name) for name in text)
    risks = predictor.risks(X)
    table = patients.table.select("patient_id", "index_date").hstack(risks)
    notes = [f"{patients}\n", f"Predicted for {plural(len(X), 'patient')}, {predictor.when()}."]
    notes += _differences(recipe, X, rules, outcome)
    try:
        cohort = build_cohort(records, rules, outcome, settings.follow_up)
        both = cohort.locate(table.select("patient_id").with_row_index("predicted"))
        rows, y = both["predicted"].to_numpy(), cohort.outcome[both["row"]]
        heading, validation = predictor.validate(X[rows], risks[rows], y)
    except InputError as error:
        return Risks(table, [*notes, f"Not validated. {str(error).splitlines()[0]}"])
    return Risks(table, [*notes, heading], validation)


def _inputs(recipe: Recipe, records: Records, patients: Population) -> Any:
    if recipe.sequences:
        return build_sequences(records, patients, recipe.sequences)
    return build_features(records, patients, recipe.features, recipe.columns).frame(recipe.columns)


def _differences(
    recipe: Recipe, X: Any, rules: CohortRules, outcome: OutcomeRules
) -> Iterator[str]:
    """What shows that the model comes from another study, or from other kinds of record."""
    if rules != recipe.cohort:
        yield "The file's [cohort] is not that in which the model was fitted."
    if (own := recipe.outcome) and outcome.model_copy(update={"name": own.name}) != own:
        yield "The file's [outcome] is not the model's, which the risks are still of."
    named = [column.name for column in recipe.columns if column.kind == "named"]
    if absent := [name for name in named if not X[name].ne(0).any()]:
        yield f"No patient has a record for {listing(absent, 10)}. Check the codes."
