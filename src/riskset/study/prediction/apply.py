"""Risks for new patients from a model file, and the model's accuracy where outcomes are known."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
from sklearn.pipeline import Pipeline

from riskset.cohort import (
    CohortRules,
    OutcomeRules,
    Population,
    build_cohort,
    build_features,
    eligible_patients,
    whole_days,
)
from riskset.cohort.sequences import build_sequences
from riskset.core.display import Printable
from riskset.core.errors import InputError, check_choice, plural
from riskset.core.outcome import Outcome
from riskset.core.settings import parse_duration
from riskset.core.table_options import TableOptions
from riskset.core.tables import read_table
from riskset.evaluate.fitting import ranking
from riskset.evaluate.wrapper import Wrapper
from riskset.metrics import brier_score, calibration, concordance, time_dependent_auc
from riskset.models.files import load_with_recipe
from riskset.models.state import with_argument
from riskset.prepare.table import UNKNOWN, Variable
from riskset.records import Records, open_records
from riskset.study.file import read_study_file
from riskset.study.prediction.ready import ID_NAMES, ReadyTable, size_in_words
from riskset.study.prediction.recipe import Recipe
from riskset.study.settings import StudyFile


class _NewRecords(StudyFile):
    """A study file that may leave the cohort and the outcome to the model's recipe."""

    cohort: CohortRules | None = None  # type: ignore[assignment]
    outcome: OutcomeRules | None = None  # type: ignore[assignment]


@dataclass(frozen=True, repr=False)
class Risks(Printable):
    """Each patient's risk (`table`), and the `validation` that was possible or why none was."""

    table: pl.DataFrame
    notes: list[str]
    validation: pl.DataFrame | None = None

    def _display(self) -> tuple[str, pl.DataFrame | None]:
        return "\n".join(self.notes), self.validation


@dataclass(frozen=True)
class StoredPredictor:
    """A model file, and the horizons at which to apply it."""

    model: Any
    recipe: Recipe
    horizons: dict[str, float]

    @classmethod
    def open(
        cls, path: str | Path, horizons: Sequence[str] = (), unknown: str | None = None
    ) -> "StoredPredictor":
        """A horizon is a number in the unit of training; for a study's model, also "5y"."""
        model, stored = load_with_recipe(path)
        recipe = Recipe.read(stored, Path(path))
        if not hasattr(model, "predict_risk"):
            raise InputError(f"{path} holds a {type(model).__name__}, which predicts no risk.")
        if unknown is not None:
            check_choice("--unknown", unknown, UNKNOWN)
            model = with_argument(model, "unknown", unknown)
        times = {
            f"risk_{text}" if len(horizons) > 1 else "risk": _time(text, recipe)
            for text in horizons
        }
        if not times and recipe.horizon is None:
            raise InputError(f"{path} does not say when to predict for. Give --horizon.")
        return cls(model, recipe, times or {"risk": recipe.horizon or 0})

    def on_table(
        self, path: Path, options: TableOptions, patient: str | None, **roles: Any
    ) -> Risks:
        """Predict for each row. `roles` name the outcome's columns, if it is known."""
        variables = _variables(self.model)
        ids = [patient] if patient else ID_NAMES
        labels = [variable.name for variable in variables if variable.kind == "category"]
        ready = ReadyTable(path, read_table(path, ids=[*ids, *labels], options=options), options)
        X = pl.DataFrame(
            {own.name: _respelt(ready.table[ready.name(own.name)], own.levels) for own in variables}
        )
        found = ready.ids(patient)
        who = ready.table[found[:1]] if found else pl.DataFrame({"row": range(1, len(X) + 1)})
        table = self._risks(who, X)
        notes = [f"Predicted for {plural(len(table), 'row')}, {self._when()}."]
        if not any(roles.values()):
            return Risks(table, [*notes, "To validate the model here, give --time and --event."])
        if not (roles["time"] and roles["event"]):
            raise InputError("Validation needs both --time and --event.")
        y = ready.outcome(**roles)
        return Risks(table, [*notes, f"Validation on {size_in_words(y)}:"], self._validate(X, y))

    def on_study(self, path: Path) -> Risks:
        """Predict for every eligible patient in a study file's records, followed up or not."""
        recipe, settings = self.recipe, read_study_file(path, _NewRecords)
        if recipe.cohort is None or recipe.outcome is None:
            raise InputError(
                "This model was not fitted by a study, so it needs a table of its columns."
            )
        records = open_records(settings.records)
        rules, outcome = settings.cohort or recipe.cohort, settings.outcome or recipe.outcome
        patients = eligible_patients(records, rules, outcome)
        if not len(patients):
            raise InputError(f"No patient in the records of {path} qualifies.\n{patients}")
        X = self._inputs(records, patients)
        table = self._risks(patients.table.select("patient_id", "index_date"), X)
        notes = [
            str(patients),
            "",
            f"Predicted for {plural(len(table), 'patient')}, {self._when()}.",
        ]
        try:
            cohort = build_cohort(records, rules, outcome, settings.follow_up)
            followed = (
                table["patient_id"]
                .is_in(cohort.table["patient_id"].implode())
                .arg_true()
                .to_numpy()
            )
            validation = self._validate(X[followed], cohort.outcome)
        except InputError as error:
            return Risks(table, [*notes, f"Not validated. {str(error).splitlines()[0]}"])
        return Risks(
            table,
            [
                *notes,
                f"Validation on {size_in_words(cohort.outcome)}, if the model never saw them:",
            ],
            validation,
        )

    def _inputs(self, records: Records, patients: Population) -> Any:
        recipe = self.recipe
        if recipe.sequences:
            return build_sequences(records, patients, recipe.sequences)
        return build_features(records, patients, recipe.features, recipe.columns).frame(
            recipe.columns
        )

    def _risks(self, who: pl.DataFrame, X: Any) -> pl.DataFrame:
        risks = self.model.predict_risk(X, list(self.horizons.values()))
        return who.with_columns(
            pl.Series(name, own) for name, own in zip(self.horizons, risks.T, strict=True)
        )

    def _validate(self, X: Any, y: Outcome) -> pl.DataFrame:
        rows = []
        for horizon in self.horizons.values():
            risk = self.model.predict_risk(X, horizon)[:, 0]
            scores: dict[str, Any] = {
                "concordance": concordance(y, ranking(self.model, X, y, horizon), cause=1),
                "AUC": time_dependent_auc(y, risk, horizon, cause=1),
                "Brier score": brier_score(y, risk, horizon, cause=1),
            }
            rows += [
                (horizon, name, own.estimate, own.lower, own.upper) for name, own in scores.items()
            ]
            fit = calibration(y, risk, horizon, cause=1)
            points = {
                "calibration score": fit.score,
                "calibration slope": fit.slope,
                "observed / expected": fit.observed_expected,
            }
            rows += [(horizon, name, value, None, None) for name, value in points.items()]
        return pl.DataFrame(
            rows, ["horizon", "measure", "estimate", "lower", "upper"], orient="row"
        )

    def _when(self) -> str:
        times = ", ".join(f"{time:g}" for time in self.horizons.values())
        when = f"at {times} days" if self.recipe.cohort else f"at time {times}"
        # A file from `riskset.save` keeps the codes of its own training outcome.
        if self.recipe.horizon is None and len(self.model.causes_) > 1:
            return f"{when}, the risk of cause {self.model.cause_}"
        return when


def _time(text: str, recipe: Recipe) -> float:
    try:
        return float(text)
    except ValueError:
        if recipe.cohort is None:
            raise InputError(
                f"--horizon must be a number in the unit of training, not {text!r}."
            ) from None
        return whole_days(parse_duration(text))


def _variables(model: Any) -> list[Variable]:
    """The columns that a model reads, found at its first step."""
    if isinstance(model, Pipeline):
        return _variables(next(own for _, own in model.steps if own not in (None, "passthrough")))
    if isinstance(model, Wrapper):
        return _variables(model.model_)
    if not hasattr(model, "schema_"):
        raise InputError("This model reads visits, so it needs a study file, not a table.")
    variables = {variable.name: variable for variable in model.schema_.variables}
    if strata := getattr(model, "strata_", None):
        for name, levels in zip(strata.columns, strata.levels, strict=True):
            variables[name] = Variable(name, "category", tuple(levels.unique()))
    return list(variables.values())


def _respelt(column: pl.Series, levels: Sequence[str]) -> pl.Series:
    """Categories as training spelt them, which a file may give as TRUE for true or 1,0 for 1."""
    if not levels:
        return column
    text, known = column.cast(pl.String), pl.Series(levels, dtype=pl.String)
    keys, wanted = (
        own.str.normalize("NFC").str.to_lowercase().str.replace(",", ".").str.strip_suffix(".0")
        for own in (known, text)
    )
    clear = keys.is_unique()
    return wanted.replace_strict(keys.filter(clear), known.filter(clear), default=text)
