"""What every command does around its work: progress, warnings, errors and exit status."""

import functools
import signal
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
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
            except (InputError, OSError, MemoryError) as error:
                typer.secho(f"Error: {_explained(error)}", fg="red", err=True)
                raise typer.Exit(BAD_INPUT) from None
        for message in dict.fromkeys(str(warning.message) for warning in caught):
            typer.secho(f"Warning: {message}", fg="yellow", err=True)
        typer.echo(output)

    return run


def _explained(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "Out of memory. Use fewer columns or models, or ask for more memory."
    if isinstance(error, OSError) and error.filename:
        return f"Could not use {error.filename}: {error.strerror}. Check the path."
    return str(error)


@contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """Let a scheduler's kill or a closed terminal remove scratch files, as Ctrl-C does."""
    received = []

    def stop(number: int, frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    for number in signal.Signals:
        wanted = number.name in ("SIGINT", "SIGTERM", "SIGHUP")
        if wanted and signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, stop)
    try:
        yield
    finally:
        # Whatever was raised: DuckDB and Numba turn an interruption into errors of their own.
        if received:
            raise SystemExit(128 + received[0])


def publish(results: "Results", out: Path, summary: object = None) -> str:
    """Write the results, and say what they are and where."""
    results.write(out)
    where = f"Open {out / 'report.html'}. Its numbers are in {out / 'results.json'}."
    return f"\n{summary or results}\n\n{where}"
