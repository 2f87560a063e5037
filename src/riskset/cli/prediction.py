"""Commands that compare models on a ready table, and apply a saved model."""

from pathlib import Path
from typing import Annotated, Any

import typer

from riskset.cli.options import (
    FileOption,
    FolderOption,
    MinCount,
    Patient,
    TableArgument,
    column,
    columns,
    names,
    number,
)
from riskset.cli.terminal import publish
from riskset.core.errors import InputError
from riskset.core.files import check_folder

Entry = Annotated[str | None, column("When follow-up began, if not at 0.")]
Censored = Annotated[str | None, column("The event value that means censored, if not 0.", "VALUE")]
Cause = Annotated[str | None, column("The event of interest, if there are several.", "VALUE")]


def compare(
    table: TableArgument,
    time: Annotated[str, column("When follow-up ended, as a time since 0; not a date.")],
    event: Annotated[str, column("0 if censored, otherwise the event.")],
    horizon: Annotated[str, column("When to judge the risks, in the unit of --time.", "T")],
    out: FolderOption,
    models: Annotated[
        str | None,
        columns(
            "By default age,cox,coxnet,forest,boost,auto. Also cox_discrete and cox_imputed; or "
            "'paper' for those of Steele et al."
        ),
    ] = None,
    named: Annotated[
        str | None, columns("Variables chosen by an expert, for the Cox models.")
    ] = None,
    exclude: Annotated[
        str | None, columns("Columns not to predict from, such as any recorded after time 0.")
    ] = None,
    categories: Annotated[str | None, columns("Numeric columns that are categories.")] = None,
    entry: Entry = None,
    censored: Censored = None,
    cause: Cause = None,
    patient: Patient = None,
    age: Annotated[str | None, column("The age-only model's column, if not called age.")] = None,
    split: Annotated[
        str, column("How to hold out patients: auto, random, cv, time or site.", "HOW")
    ] = "auto",
    split_by: Annotated[str | None, column("The dates or sites to split by.")] = None,
    explain: Annotated[
        str | None, column("The model to explain; by default the best.", "NAME")
    ] = None,
    seed: Annotated[int, number("Seeds the split and the models.", most=2**31 - 1)] = 0,
    min_count: MinCount = 5,
    *,
    options: Any,
) -> str:
    """Compare prediction models on a ready table.

    Every column without another part to play is a predictor.
    """
    from riskset.study.prediction.from_table import TableRequest, compare_table

    check_folder(out)
    try:
        when = float(horizon)
    except ValueError:
        raise InputError(
            f"--horizon must be a number in the unit of {time!r}, not {horizon!r}. "
            "If that is days, five years is 1826."
        ) from None
    request = TableRequest(
        time=time,
        event=event,
        horizon=when,
        entry=entry,
        censored=censored,
        cause=cause,
        patient=patient,
        models=names(models),
        named=names(named),
        exclude=names(exclude),
        categories=names(categories),
        age=age,
        split=split,
        split_by=split_by,
        explain=explain,
        seed=seed,
        min_count=min_count,
    )
    return publish(compare_table(table, request, options), out)


def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model file, as under models/.")],
    table: Annotated[
        Path,
        typer.Argument(
            metavar="TABLE", help="A table, or a study file (.toml) that names new records."
        ),
    ],
    out: FileOption,
    horizon: Annotated[
        str | None, column("The times to predict for; by default the model's own.", "T,U")
    ] = None,
    unknown: Annotated[
        str | None, column("'missing' lets a category unseen in training pass as a gap.", "HOW")
    ] = None,
    time: Annotated[str | None, column("With --event, validates the model on the table.")] = None,
    event: Annotated[str | None, column("0 if censored, otherwise the event.")] = None,
    entry: Entry = None,
    censored: Censored = None,
    cause: Cause = None,
    patient: Patient = None,
    *,
    options: Any,
) -> str:
    """Write risks for new patients.

    Where their outcomes are known, the model is validated too.
    """
    from riskset.core.export import check_not_data, check_table_path, write_table
    from riskset.study.prediction.apply import StoredPredictor

    check_table_path(out)
    check_not_data(out)
    predictor = StoredPredictor.open(model, names(horizon), unknown)
    roles = {"time": time, "event": event, "entry": entry, "censored": censored, "cause": cause}
    if table.suffix.lower() != ".toml":
        risks = predictor.on_table(table, options, patient, **roles)
    elif patient or any(roles.values()) or options.model_fields_set:
        raise InputError("Options about a table do not apply to a study file. Leave them out.")
    else:
        from riskset.study.prediction.new_records import predict_for_records

        risks = predict_for_records(predictor, table)
    write_table(risks.table, out)
    return f"{risks}\n\nWrote {out}. It has a row per patient, so keep it on the server."
