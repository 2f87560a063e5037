"""Risks for new patients from a model file, and the model's accuracy where outcomes are known."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from riskset.cohort import whole_days
from riskset.core.display import Printable
from riskset.core.errors import InputError, check_choice, listing, plural, warn
from riskset.core.outcome import Outcome
from riskset.core.settings import parse_duration
from riskset.core.table_options import TableOptions
from riskset.curves.steps import nudged
from riskset.metrics import brier_score, calibration, concordance, time_dependent_auc
from riskset.models.files import load_with_recipe
from riskset.models.state import with_argument
from riskset.prepare.table import UNKNOWN
from riskset.study.prediction.new_rows import read_new_rows
from riskset.study.prediction.ready import size_in_words
from riskset.study.prediction.recipe import Recipe

_MANY, _CERTAIN = 20, 0.999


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
        if any(roles.values()) and not (roles["time"] and roles["event"]):
            raise InputError("Validation needs both --time and --event.")
        others = [roles[role] for role in ("time", "event", "entry") if roles[role]]
        ready, X = read_new_rows(self.model, path, options, patient, others)
        found = ready.ids(patient)
        who = ready.table[found[:1]] if found else pl.DataFrame({"row": range(1, len(X) + 1)})
        risks = self.risks(X)
        notes = [f"Predicted for {plural(len(X), 'row')}, {self.when()}."]
        if empty := [column.name for column in X if not column.count()]:
            notes.append(f"No row has a value of {listing(empty, 10)}.")
        if not others:
            notes.append("To validate the model here, give --time and --event.")
            return Risks(who.hstack(risks), notes)
        heading, validation = self.validate(X, risks, ready.outcome(**roles))
        return Risks(who.hstack(risks), [*notes, heading], validation)

    def risks(self, X: Any) -> pl.DataFrame:
        """A column for each horizon."""
        risks = self.model.predict_risk(X, list(self.horizons.values()))
        highest = risks.max(axis=1)
        if len(risks) >= _MANY and (not highest.any() or np.median(highest) > _CERTAIN):
            warn(
                "Most risks are 0 or 1. Check that the horizon and every column are in the units "
                f"of training, where follow-up ran to {self.model.max_time_:g}."
            )
        return pl.DataFrame(dict(zip(self.horizons, risks.T, strict=True)))

    def validate(self, X: Any, risks: pl.DataFrame, y: Outcome) -> tuple[str, pl.DataFrame]:
        """A heading and the scores. In `y` the event is 1, whatever it was in training."""
        if (last := y["time"].max()) < nudged(np.array(max(self.horizons.values())), -1):
            raise InputError(
                f"Follow-up here ends at {last:g}, before the horizon; in training it ran to "
                f"{self.model.max_time_:g}. Convert it if its unit differs, or else give a "
                "shorter --horizon."
            )
        score = None if len(self.model.causes_) > 1 else self.model.predict(X)
        rows = []
        for horizon, risk in zip(self.horizons.values(), risks, strict=True):
            scores: dict[str, Any] = {
                "concordance": concordance(y, risk if score is None else score, cause=1),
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
        heading = f"Validation on {size_in_words(y)}, if the model never saw them:"
        columns = ["horizon", "measure", "estimate", "lower", "upper"]
        return heading, pl.DataFrame(rows, columns, orient="row")

    def when(self) -> str:
        """The horizons, in words."""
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
