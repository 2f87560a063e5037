"""Corrected associations from a ready table."""

from typing import Annotated, Any

import typer

from riskset.cli.options import (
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
    positive: Annotated[
        str | None, column("The outcome's value that means yes, if not 1 or yes.", "VALUE")
    ] = None,
    patient: Patient = None,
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
    from riskset.core.patient_rows import check_one_row_each
    from riskset.core.tables import find_column, numbered_as_in, open_alone
    from riskset.study import Results
    from riskset.study.association.from_table import read_patients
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
    file = open_alone(table, options)

    def spelled(name: str) -> str:
        return find_column(file.columns, name, table, options)

    outcome, terms = spelled(outcome), list(map(spelled, names(predictors)))
    roles = {role: name and spelled(name) for role, name in roles.items()}
    data = read_patients(file, outcome, terms, roles, names(categories), positive, gaps)
    check_one_row_each(file, data.columns, patient)
    with numbered_as_in(file, len(data)):
        ratios = OddsRatios.fit(
            data,
            outcome,
            terms,
            {},
            sensitivity=_priors("--sensitivity", sensitivity),
            specificity=_priors("--specificity", specificity),
            accuracy=_priors("--accuracy", accuracy),
            **roles,
            method=method,
            interval=interval,
            missing=gaps,
            penalty=penalty,
            random_state=seed,
        )
    title = f"What goes with {outcome}"
    return publish(Results(title, {"association": ratios}, seed, min_count), out)


def _priors(option: str, given: list[str] | None) -> str | dict[str, str] | None:
    """One prior for everyone, or one for each group. A prior never holds a colon."""
    if not given:
        return None
    by_group = {group: prior for group, _, prior in (text.rpartition(":") for text in given)}
    if len(by_group) < len(given) or ("" in by_group and len(given) > 1):
        raise InputError(f"Give {option} once, or once for each group as GROUP:PRIOR.")
    return by_group.get("", by_group)
