"""Commands that take a study file."""

from typing import Annotated

import typer

from riskset.cli.options import FileOption, FolderOption, StudyArgument, number
from riskset.cli.terminal import publish
from riskset.core.files import check_folder


def codes(
    study: StudyArgument,
    text: Annotated[
        str,
        typer.Argument(metavar="TEXT", help="The start of a code, or words of its description."),
    ],
    limit: Annotated[int, number("The most codes to show.", least=1)] = 40,
) -> str:
    """Find codes by text or prefix, with patient counts.

    The study file needs only its [records] section.
    """
    from riskset.study.codes import search_codes

    return str(search_codes(study, text, limit))


def cohort(study: StudyArgument, out: FileOption) -> str:
    """Write each patient's follow-up, and print who was left out."""
    from riskset.core.export import check_not_data, check_table_path, write_table
    from riskset.study import Study

    check_table_path(out)
    check_not_data(out)
    found = Study.from_file(study).cohort()
    columns = "patient_id", "index_date", "entry", "time", "event", "reason"
    write_table(found.table.select(columns), out)
    return f"{found}\n\nWrote {out}. It holds patient ids, so keep it on the server."


def run(study: StudyArgument, out: FolderOption) -> str:
    """Run a study, and write report.html, results.json and models/."""
    from riskset.study import Study

    check_folder(out)
    return publish(Study.from_file(study).run(), out)
