"""The demo command."""

from typing import Annotated

from riskset.cli.options import FolderOption, number
from riskset.cli.terminal import publish
from riskset.core.files import check_folder


def demo(
    out: FolderOption,
    patients: Annotated[int, number("How many to simulate.", least=2000, most=1_000_000)] = 10_000,
    seed: Annotated[int, number("Another seed gives other patients.")] = 0,
) -> str:
    """Run a study on simulated records, beside their known truth."""
    from riskset.study.demo import Scorecard, run_demo

    check_folder(out)
    results = run_demo(out, patients, seed)
    return publish(results, out, Scorecard(results))
