"""What every command does around its work: progress, warnings, errors and exit status."""

import functools
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from riskset.core.errors import InputError
from riskset.core.progress import show_progress

if TYPE_CHECKING:
    from riskset.study import Results

BAD_INPUT = 2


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


def publish(results: "Results", out: Path, summary: object = None) -> str:
    """Write the results, and say what they are and where."""
    results.write(out)
    where = f"Open {out / 'report.html'}. Its numbers are in {out / 'results.json'}."
    return f"\n{summary or results}\n\n{where}"
