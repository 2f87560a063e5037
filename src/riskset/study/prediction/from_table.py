"""Comparing models on a ready table."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from riskset.core.arrays import Ints
from riskset.core.display import Printable
from riskset.core.errors import InputError, check_choice, listing
from riskset.core.outcome import Outcome
from riskset.core.patient_rows import ID_NAMES, is_serial_number, refuse_copies
from riskset.core.progress import step
from riskset.core.table_files import folded
from riskset.core.table_options import TableOptions
from riskset.core.tables import open_alone, read_table, refuse_padded_numbers
from riskset.evaluate.comparison import compare
from riskset.evaluate.lineup import DEFAULT, LINEUP, expand_names, standard_models
from riskset.evaluate.splits import split_by_site, split_by_time
from riskset.study.prediction.explanation import explain
from riskset.study.prediction.findings import ModelComparison, cases_and_others
from riskset.study.prediction.ready import ReadyTable, size_in_words
from riskset.study.prediction.screening import check_predictors
from riskset.study.results import Document, Results, StoredModel
from riskset.study.sharing.disclosure import Disclosure


@dataclass(frozen=True)
class TableRequest:
    """The options of `riskset compare`."""

    time: str
    event: str
    horizon: float
    entry: str | None
    censored: str | None
    cause: str | None
    patient: str | None
    models: list[str]
    named: list[str]
    exclude: list[str]
    categories: list[str]
    age: str | None
    split: str
    split_by: str | None
    explain: str | None
    seed: int
    min_count: int


@dataclass(frozen=True, repr=False)
class TableSummary(Printable):
    """The size of a ready table, and the part that each column played."""

    outcome: Outcome
    patient: Ints
    design: dict[str, str]

    def shareable(self, disclosure: Disclosure) -> Document:
        events, others = cases_and_others(self.outcome["event"] == 1, self.patient)
        size = events + others
        return {
            "patients": disclosure.count(size),
            "events": disclosure.count(events, size),
            "design": self.design,
        }

    def _display(self) -> tuple[str, pl.DataFrame | None]:
        return "\n".join([size_in_words(self.outcome), *self.design.values()]), None


def compare_table(path: Path, request: TableRequest, options: TableOptions) -> Results:
    """Every column without another part to play is a predictor."""
    names = expand_names(request.models or DEFAULT)
    _check_models(request, names)
    with step("Reading the table"):
        file = open_alone(path, options)
        table = read_table(
            file,
            text=request.exclude,
            ids=[request.patient] if request.patient else ID_NAMES,
            categories=request.categories,
            numbers=list(filter(None, [request.time, request.event, request.entry, request.age])),
        )
    ready = ReadyTable(path, table, options)
    y = ready.outcome(request.time, request.event, request.entry, request.censored, request.cause)
    ids = ready.ids(request.patient)
    named = list(map(ready.name, request.named))
    X, left_out = _predictors(ready, request, ids, named)
    if not ids:
        refuse_copies(file, table)
    refuse_padded_numbers(X, path, options)
    check_predictors(X, y)
    age = (
        ready.name(request.age)
        if request.age
        else next((c for c in X.columns if folded(c) == "age"), None)
    )
    if age is None and "age" in (*request.models, request.explain):
        raise InputError(f"{path} has no column 'age'. Name it with --age.")
    names = [name for name in names if age or name != "age"]
    patients = ready.complete(ids[0]) if ids else None
    comparison = compare(
        standard_models(names, named=named, age=age or "age", random_state=request.seed),
        X,
        y,
        horizon=request.horizon,
        split=_split(ready, request),
        groups=patients if patients is not None and patients.is_duplicated().any() else None,
        cause=1,
        random_state=request.seed,
    )
    explanation = explain(comparison, X, {}, request.explain, request.seed)
    parts: dict[str, Any] = {
        "cohort": TableSummary(y, comparison.patients, _design(request, X, named, left_out)),
        "prediction": ModelComparison(comparison, f"time {request.horizon:g}", explanation),
    }
    recipe = {"horizon": request.horizon}  # A `Recipe`, without the cost of importing its rules.
    models = {name: StoredModel(model, recipe) for name, model in comparison.models.items()}
    return Results(
        f"Risk prediction in {path.name}", parts, request.seed, request.min_count, models
    )


def _check_models(request: TableRequest, names: list[str]) -> None:
    if "lstm" in names:
        raise InputError("The model 'lstm' reads visits, so it needs a study file, not a table.")
    if request.explain:
        check_choice("--explain", request.explain, names)
    if request.age and "age" not in names:
        raise InputError("--age applies only to the model 'age'. Add that to --models.")
    if request.named and not any(LINEUP[name].limit for name in names):
        raise InputError(
            f"--named does not apply to {listing(names)}. Add a model such as 'cox' to --models, "
            "or leave other columns out with --exclude."
        )


def _predictors(
    ready: ReadyTable, request: TableRequest, ids: list[str], named: list[str]
) -> tuple[pl.DataFrame, list[str]]:
    """The predictors, and the names of the other columns apart from the outcome's."""
    roles = list(map(ready.name, filter(None, [request.time, request.event, request.entry])))
    left_out = [*ids, *map(ready.name, filter(None, [request.split_by, *request.exclude]))]
    if taken := [name for name in named if name in roles + left_out]:
        raise InputError(f"--named lists {listing(taken)}, which has another part to play.")
    rest = [own for own in ready.table if own.name not in roles + left_out]
    left_out += [own.name for own in rest if own.name not in named and is_serial_number(own)]
    categories = set(map(ready.name, request.categories))
    X = pl.DataFrame(
        own.cast(pl.Categorical) if own.name in categories else own
        for own in rest
        if own.name not in left_out
    )
    if not X.width:
        raise InputError(f"{ready.path} has no column left to predict from.")
    return X, left_out


def _split(ready: ReadyTable, request: TableRequest) -> Any:
    check_choice("--split", request.split, ("auto", "random", "cv", "time", "site"))
    if (request.split in ("time", "site")) != bool(request.split_by):
        raise InputError(
            "--split time and --split site go with --split-by, which names the column."
        )
    if request.split_by is None:
        return request.split
    by = split_by_time if request.split == "time" else split_by_site
    return by(ready.complete(request.split_by))


def _design(
    request: TableRequest, X: pl.DataFrame, named: list[str], left_out: list[str]
) -> dict[str, str]:
    outcome = f"Follow-up is {request.time!r}, and the event is {request.event!r}"
    outcome += f" = {request.cause}, with any other event competing" if request.cause else ""
    outcome += f", from entry at {request.entry!r}" if request.entry else ""
    predictors = f"The predictors are {listing(X.columns, 30 if X.width <= 30 else 8)}."
    predictors += f" The named ones are {listing(named, 30)}." if named else ""
    predictors += f" Not used to predict: {listing(left_out, 30)}." if left_out else ""
    return {"Outcome": f"{outcome}.", "Predictors": predictors}
