"""Commands that take a study file."""

from pathlib import Path
from typing import Annotated

import typer

from riskset.cli.options import FolderOption, StudyArgument
from riskset.cli.terminal import publish


def codes(
    study: StudyArgument,
    text: Annotated[
        str,
        typer.Argument(metavar="TEXT", help="The start of a code, or words of its description."),
    ],
    limit: Annotated[int, typer.Option(min=1, help="The most codes to show.")] = 40,
) -> str:
    """Find codes by text or prefix, with patient counts.

    The study file needs only its [records] section.
    """
    from riskset.study.codes import search_codes

    return str(search_codes(study, text, limit))


def cohort(
    study: StudyArgument,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .csv or .parquet file to write.")],
) -> str:
    """Write each patient's follow-up, and print who was left out."""
    from riskset.core.export import check_table_path, write_table
    from riskset.study import Study

    check_table_path(out)
    found = Study.from_file(study).cohort()
    write_table(
        found.table.select("patient_id", "index_date", "entry", "time", "event", "reason"), out
    )
    return f"{found}\n\nWrote {out}. It holds patient ids, so keep it on the server."


def run(study: StudyArgument, out: FolderOption) -> str:
    """Run a study, and write report.html, results.json and models/."""
    from riskset.study import Study

    return publish(Study.from_file(study).run(), out)
