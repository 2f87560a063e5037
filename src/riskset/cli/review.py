"""The command that draws charts for review."""

from pathlib import Path
from typing import Annotated

from riskset.cli.options import StudyArgument, column, number


def review(
    study: StudyArgument,
    charts: Annotated[int, number("How many to draw of those who could be cases.", least=1)],
    out: Annotated[Path, column("The .csv sheet to write.", "FILE")],
    design: Annotated[
        str | None, column("targeted (the default for incidence: more precise) or random.", "NAME")
    ] = None,
    screen_negatives: Annotated[
        int | None,
        number(
            "How many of the others to add. By default none, unless the study has [association] "
            "or no screen."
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
