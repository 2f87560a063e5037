"""The command that draws charts for review."""

from pathlib import Path
from typing import Annotated

import typer

from riskset.cli.options import StudyArgument


def review(
    study: StudyArgument,
    charts: Annotated[int, typer.Option(min=1, metavar="N", help="How many charts to draw.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The .csv sheet to write.")],
    design: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="targeted (the default for incidence: more precise) or random."
        ),
    ] = None,
    screen_negatives: Annotated[
        int | None,
        typer.Option(
            min=0,
            metavar="N",
            help="How many to add. By default some, with [association] or no screen.",
        ),
    ] = None,
) -> str:
    """Draw the charts to review, as a sheet to fill in."""
    from riskset.core.export import check_table_path
    from riskset.study import Study
    from riskset.study.review.sheet import WINDOWS, check_unused

    check_table_path(out)
    check_unused(out)
    sheet = Study.from_file(study).review(
        charts, out, design=design, screen_negatives=screen_negatives
    )
    negatives = int((sheet["screen"] == 0).sum())
    lines = [
        f"Drew {len(sheet) - negatives:,} of {sheet['screen_positives'][0]:,} screen-positives"
        + (
            f", and {negatives:,} screen-negatives."
            if negatives
            else ". Everyone else is taken not to be a case: if the codes may miss some, widen "
            "[incidence] screen, or add --screen-negatives."
        ),
        f"Wrote {out}. It holds patient ids, so keep it on the server.\n",
        *(
            f"Under {answer}, write yes or no: did the outcome happen within the {window}?"
            for answer, window in WINDOWS.items()
            if answer in sheet.columns
        ),
        "Work from the top, and leave blank what you do not review. Then name the sheet in the",
        f'study file, as reviews = "{out.name}", and use riskset run.',
    ]
    return "\n".join(lines)
