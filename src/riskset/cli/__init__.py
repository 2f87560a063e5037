"""The command line. Commands import what they need when they run, so help comes at once."""

import atexit
import gc
import io
import sys
from typing import Annotated

import typer

from riskset import __version__
from riskset.cli.association import association
from riskset.cli.demo import demo
from riskset.cli.incidence import incidence
from riskset.cli.options import with_table_options
from riskset.cli.prediction import compare, predict
from riskset.cli.review import review
from riskset.cli.study import codes, cohort, run
from riskset.cli.terminal import command, unwinding_on_signals

COMMANDS = (demo, codes, cohort, review, run, compare, incidence, association, predict)

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # A rich traceback can print patient data.
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for work in COMMANDS:
    app.command()(command(with_table_options(work)))


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"riskset {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """From electronic health records to a time-to-event study.

    New here? Try `riskset demo --out demo`, and open demo/report.html.

    codes, cohort, review and run take a study file, which names raw records. compare, incidence and
    association take a ready table, with a row per patient.
    """


def main() -> None:
    """The `riskset` program."""
    # Rescanning what the imports made would take a second during the work, and another at exit.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A log on Windows has no letter such as Ł.
        sys.stdout.reconfigure(errors="backslashreplace")
    with unwinding_on_signals():
        app(prog_name="riskset")
