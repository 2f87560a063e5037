"""The command that corrects incidence in a ready table."""

from pathlib import Path
from typing import Annotated, Any

import typer

from riskset.cli.options import FolderOption, names
from riskset.cli.terminal import publish


def _column(meaning: str, metavar: str = "COL") -> Any:
    return typer.Option(metavar=metavar, help=meaning)


def incidence(
    table: Annotated[Path, typer.Argument(metavar="TABLE", help="A row per patient.")],
    follow_up: Annotated[str, _column("When observation ended; never the first code.")],
    label: Annotated[str, _column("Had it happened by then? Blank if not reviewed.")],
    out: FolderOption,
    screen: Annotated[str | None, _column("1 for anyone who could be a case.")] = None,
    baseline: Annotated[str | None, _column("Covariates known at time 0.", "A,B")] = None,
    surrogates: Annotated[str | None, _column("Scores or counts of codes.", "A,B")] = None,
    code_times: Annotated[str | None, _column("First codes; blank if none.", "A,B")] = None,
    sampling_probability: Annotated[str | None, _column("Each chart's chance of review.")] = None,
    by: Annotated[str | None, _column("Gives a curve per group, and differences.")] = None,
    times: Annotated[
        str | None, _column("By default, a grid over the usable range.", "T,U")
    ] = None,
    method: Annotated[str, _column("pooled, scornet, ipcw, weibull or cox.", "NAME")] = "pooled",
    bootstrap: Annotated[int | None, _column("Take errors from N resamples.", "N")] = None,
    min_count: Annotated[int, typer.Option(min=1, help="Hide smaller counts of patients.")] = 5,
) -> str:
    """Estimate true incidence from a table with a few reviewed charts."""
    from riskset.incidence.status import Roles
    from riskset.study import Results
    from riskset.study.review_table import incidence_from_table

    lists = names(baseline), names(surrogates), names(code_times)
    roles = Roles(follow_up, label, screen, *lists, sampling_probability)
    part = incidence_from_table(table, roles, by, names(times), method, bootstrap)
    title = f"Incidence from chart reviews in {table.name}"
    return publish(Results(title, {"incidence": part}, min_count=min_count), out)
