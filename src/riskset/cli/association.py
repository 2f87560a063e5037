"""Corrected associations from a ready table."""

from typing import Annotated, Any

import typer

from riskset.cli.options import (
    FolderOption,
    MinCount,
    TableArgument,
    column,
    columns,
    names,
    number,
)
from riskset.cli.terminal import publish
from riskset.core.errors import InputError, check_choice
from riskset.core.files import check_folder


def _prior(text: str) -> Any:
    return column(f"{text} With --by, it may be repeated as GROUP:PRIOR.", "PRIOR")


def association(
    table: TableArgument,
    outcome: Annotated[str, column("The recorded outcome: 1/0 or yes/no.")],
    predictors: Annotated[str, columns("The columns to estimate odds ratios for.")],
    out: FolderOption,
    sensitivity: Annotated[list[str] | None, _prior("A number or a prior.")] = None,
    specificity: Annotated[list[str] | None, _prior("A number or a prior.")] = None,
    accuracy: Annotated[
        list[str] | None, _prior("A validation table, in place of those two.")
    ] = None,
    reviewed: Annotated[str | None, column("The true status; blank if not reviewed.")] = None,
    sampling_probability: Annotated[str | None, column("Each chart's chance of review.")] = None,
    by: Annotated[str | None, column("Groups whose accuracy differs.")] = None,
    periods: Annotated[str | None, column("The period of the first flag or of censoring.")] = None,
    categories: Annotated[str | None, columns("Numeric predictors that are categories.")] = None,
    method: Annotated[str, column("pie, naive, fixed, joint or bayes.", "NAME")] = "pie",
    interval: Annotated[str, column("likelihood or wald.", "NAME")] = "likelihood",
    gaps: Annotated[
        str, column("error, or indicator to allow gaps in predictors.", "HOW")
    ] = "error",
    penalty: Annotated[
        bool, typer.Option("--penalty", help="Shrink odds ratios that would be unbounded.")
    ] = False,
    min_count: MinCount = 5,
    seed: Annotated[int, number("Seeds the method bayes.")] = 0,
    *,
    options: Any,
) -> str:
    """Correct a ready table's odds ratios for a misclassified outcome.

    \b
    A prior is a number, or one of these in quotes:
      "beta(81, 21)"               80 right and 20 wrong, plus 1 each
      "uniform(0.7, 0.9)"          anywhere in that range
      "interval(0.78, 0.91)"       a published 95% interval
      "reported(0.8, 0.85, 0.9)"   what other sites found
    A validation table states how its charts were drawn:
      "validation(tp=80, fp=5, fn=20, tn=95, sampled_by=truth)"
    """
    import polars as pl

    from riskset.core.tables import file_rows, find_column, read_table, yes_no
    from riskset.study import Results
    from riskset.study.association.odds_ratios import OddsRatios

    check_folder(out)
    if not names(predictors):
        raise InputError("--predictors needs at least one column.")
    check_choice("--gaps", gaps, ("error", "indicator"))
    roles = {
        "reviewed": reviewed,
        "sampling_probability": sampling_probability,
        "by": by,
        "periods": periods,
    }
    wanted = [outcome, *names(predictors), *filter(None, roles.values())]
    flags = [outcome, *filter(None, [reviewed])]
    data = read_table(table, columns=wanted, text=flags, ids=names(categories), options=options)

    def spelled(name: str) -> str:
        return find_column(data.columns, name, str(table))

    for name in map(spelled, names(categories)):
        # Read as text, to allow a stage 4a; but 2 still comes before 10.
        value = pl.col(name).cast(pl.Float64, strict=False)
        levels = data.select(name).drop_nulls().unique().sort(value, name, nulls_last=True)
        data = data.cast({name: pl.Enum(levels[name])})
    for name in map(spelled, names(predictors)):
        if gaps == "error" and data[name].has_nulls():
            raise InputError(
                f"Column {name!r} is empty in {file_rows(table, data[name].is_null(), options)}. "
                "Fill it in, or allow that with --gaps indicator."
            )
    ratios = OddsRatios.fit(
        data.with_columns(yes_no(data[spelled(name)], table, options) for name in flags),
        spelled(outcome),
        [spelled(name) for name in names(predictors)],
        {},
        sensitivity=_priors("--sensitivity", sensitivity),
        specificity=_priors("--specificity", specificity),
        accuracy=_priors("--accuracy", accuracy),
        **{role: name and spelled(name) for role, name in roles.items()},
        method=method,
        interval=interval,
        missing=gaps,
        penalty=penalty,
        random_state=seed,
    )
    title = f"What goes with {spelled(outcome)}"
    return publish(Results(title, {"association": ratios}, seed, min_count), out)


def _priors(option: str, given: list[str] | None) -> str | dict[str, str] | None:
    """One prior for everyone, or one for each group. A prior never holds a colon."""
    if not given:
        return None
    by_group = {group: prior for group, _, prior in (text.rpartition(":") for text in given)}
    if len(by_group) < len(given) or ("" in by_group and len(given) > 1):
        raise InputError(f"Give {option} once, or once for each group as GROUP:PRIOR.")
    return by_group.get("", by_group)
