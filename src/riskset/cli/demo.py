"""The demo command."""

from typing import Annotated

import typer

from riskset.cli.options import FolderOption
from riskset.cli.terminal import publish


def demo(
    out: FolderOption,
    patients: Annotated[
        int, typer.Option(min=2000, max=1_000_000, help="How many to simulate.")
    ] = 10_000,
    seed: Annotated[int, typer.Option(min=0, help="Another seed gives other patients.")] = 0,
) -> str:
    """Run a study on simulated records, beside their known truth."""
    from riskset.study.demo import Scorecard, run_demo

    results = run_demo(out, patients, seed)
    return publish(results, out, Scorecard(results))
