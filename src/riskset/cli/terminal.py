"""What every command does around its work: progress, warnings, errors and exit status."""

import functools
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from riskset.core.errors import InputError
from riskset.core.progress import show_progress

if TYPE_CHECKING:
    from riskset.study import Results

BAD_INPUT = 2

StudyArgument = Annotated[Path, typer.Argument(metavar="STUDY", help="The study file.")]
FolderOption = Annotated[
    Path, typer.Option("--out", metavar="DIR", help="The folder for the report and results.")
]


def command(work: Callable[..., str]) -> Callable[..., None]:
    """Make a command of a function that returns what to print."""

    @functools.wraps(work)
    def run(**arguments: Any) -> None:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("default", UserWarning)
            try:
                with show_progress():
                    output = work(**arguments)
            except InputError as error:
                typer.secho(f"Error: {error}", fg="red", err=True)
                raise typer.Exit(BAD_INPUT) from None
        for message in dict.fromkeys(str(warning.message) for warning in caught):
            typer.secho(f"Warning: {message}", fg="yellow", err=True)
        typer.echo(output)

    return run


def publish(results: "Results", out: Path) -> str:
    """Write the results, and say what they are and where."""
    results.write(out)
    return f"\n{results}\n\nOpen {out / 'report.html'}. Its numbers are in {out / 'results.json'}."


def names(text: str | None) -> list[str]:
    """The items of a comma-separated option."""
    return [item.strip() for item in (text or "").split(",") if item.strip()]
