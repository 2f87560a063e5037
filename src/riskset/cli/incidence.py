"""The command that corrects incidence in a ready table."""

from typing import Annotated, Any

from riskset.cli.options import (
    FolderOption,
    MinCount,
    Patient,
    TableArgument,
    column,
    columns,
    names,
)
from riskset.cli.terminal import publish
from riskset.core.files import check_folder


def incidence(
    table: TableArgument,
    follow_up: Annotated[str, column("When observation ended, even if the event came earlier.")],
    label: Annotated[str, column("Had the event happened by then? Blank if not reviewed.")],
    out: FolderOption,
    screen: Annotated[str | None, column("1 for anyone who could be a case.")] = None,
    baseline: Annotated[str | None, columns("Covariates known at time 0.")] = None,
    surrogates: Annotated[str | None, columns("Scores or counts of codes.")] = None,
    code_times: Annotated[
        str | None, columns("When each code was first recorded; blank if never.")
    ] = None,
    sampling_probability: Annotated[str | None, column("Each chart's chance of review.")] = None,
    by: Annotated[str | None, column("Groups, for a curve each and their differences.")] = None,
    times: Annotated[
        str | None, column("The times to estimate at; by default a grid.", "T,U")
    ] = None,
    method: Annotated[str, column("pooled, scornet, ipcw, weibull or cox.", "NAME")] = "pooled",
    bootstrap: Annotated[int | None, column("Take standard errors from N resamples.", "N")] = None,
    patient: Patient = None,
    min_count: MinCount = 5,
    *,
    options: Any,
) -> str:
    """Estimate incidence from a ready table with reviewed charts."""
    from riskset.incidence.status import Roles
    from riskset.study import Results
    from riskset.study.incidence.from_table import incidence_from_table

    check_folder(out)
    lists = names(baseline), names(surrogates), names(code_times)
    roles = Roles(follow_up, label, screen, *lists, sampling_probability)
    part = incidence_from_table(table, roles, by, names(times), method, bootstrap, options, patient)
    title = f"Incidence from chart reviews in {table.name}"
    return publish(Results(title, {"incidence": part}, min_count=min_count), out)
