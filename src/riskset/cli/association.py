"""Corrected associations from a ready table."""

from pathlib import Path
from typing import Annotated, Any

import typer

from riskset.cli.options import FolderOption, names
from riskset.cli.terminal import publish
from riskset.core.errors import InputError

_BY_GROUP = " With --by, it may be repeated as GROUP:PRIOR."


def _column(text: str) -> Any:
    return typer.Option(metavar="COL", help=text)


def _prior(text: str) -> Any:
    return typer.Option(metavar="PRIOR", help=text + _BY_GROUP)


def association(
    table: Annotated[Path, typer.Argument(metavar="TABLE", help="A file with a row per patient.")],
    outcome: Annotated[str, _column("The recorded outcome: 1/0 or yes/no.")],
    predictors: Annotated[str, typer.Option(metavar="A,B", help="The model's columns.")],
    out: FolderOption,
    sensitivity: Annotated[list[str] | None, _prior("A number or a prior.")] = None,
    specificity: Annotated[list[str] | None, _prior("A number or a prior.")] = None,
    accuracy: Annotated[
        list[str] | None, _prior("A validation table, in place of those two.")
    ] = None,
    reviewed: Annotated[str | None, _column("The true status; blank if not reviewed.")] = None,
    sampling_probability: Annotated[str | None, _column("Each chart's chance of review.")] = None,
    by: Annotated[str | None, _column("Groups whose accuracy differs.")] = None,
    periods: Annotated[str | None, _column("The period of the first flag or of censoring.")] = None,
    categories: Annotated[
        str | None, typer.Option(metavar="A,B", help="Numeric predictors that are categories.")
    ] = None,
    method: Annotated[str, typer.Option(help="pie, naive, fixed, joint or bayes.")] = "pie",
    interval: Annotated[str, typer.Option(help="likelihood or wald.")] = "likelihood",
    missing: Annotated[str, typer.Option(help="error, or indicator to allow gaps.")] = "error",
    penalty: Annotated[
        bool, typer.Option("--penalty", help="Hold in a fit that runs away.")
    ] = False,
    min_count: Annotated[int, typer.Option(min=1, help="Hide smaller counts of patients.")] = 5,
    seed: Annotated[int, typer.Option(min=0, help="For the method bayes.")] = 0,
) -> str:
    """Odds ratios corrected for a misclassified outcome.

    \b
    A prior is a number, or one of these in quotes:
      "beta(81, 21)"               80 right and 20 wrong, plus 1 each
      "uniform(0.7, 0.9)"          anywhere in that range
      "interval(0.78, 0.91)"       a published 95% interval
      "reported(0.8, 0.85, 0.9)"   what other sites found
    A validation table states how its charts were drawn:
      "validation(tp=80, fp=5, fn=20, tn=95, sampled_by=truth)"
    """
    from riskset.core.tables import find_column, read_table, yes_no
    from riskset.study import Results
    from riskset.study.odds_ratios import OddsRatios

    if not names(predictors):
        raise InputError("--predictors needs at least one column.")
    roles = {
        "reviewed": reviewed,
        "sampling_probability": sampling_probability,
        "by": by,
        "periods": periods,
    }
    wanted = [outcome, *names(predictors), *filter(None, roles.values())]
    data = read_table(table, columns=wanted, text=[outcome, *filter(None, [reviewed])])

    def spelled(name: str) -> str:
        return find_column(data.columns, name, str(table))

    answers = [spelled(name) for name in (outcome, reviewed) if name]
    ratios = OddsRatios.fit(
        data.with_columns(yes_no(data[name], table) for name in answers),
        spelled(outcome),
        [spelled(name) for name in names(predictors)],
        {},
        sensitivity=_priors("--sensitivity", sensitivity),
        specificity=_priors("--specificity", specificity),
        accuracy=_priors("--accuracy", accuracy),
        **{role: name and spelled(name) for role, name in roles.items()},
        categories=[spelled(name) for name in names(categories)],
        method=method,
        interval=interval,
        missing=missing,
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
