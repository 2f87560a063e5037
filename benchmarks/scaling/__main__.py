"""CPU seconds of the public functions and commands at several sizes, and how they grow.

Ten times the patients should cost about 12 times as much, and a little more once the data outgrow
the processor's cache. Commands run in this process, so their start-up is left out.
"""

import argparse
import warnings
from collections import defaultdict

import riskset as rs
from benchmarks.scaling import curves, labels, models, studies
from benchmarks.scaling.steps import ALL, WARM_UP
from benchmarks.timing import best_time

JOBS = curves.JOBS | models.JOBS | labels.JOBS | studies.JOBS


def report(label, steps, kind, sizes):
    for _, step in steps(WARM_UP, kind):
        step()
    seconds = defaultdict(list)
    for n in sizes:
        for name, step in steps(n, kind):
            seconds[name].append(best_time(step, runs=1)[0])
    for name, row in seconds.items():
        growth = f"{row[-1] / row[-2]:8.1f}x" if len(row) > 1 else ""
        cells = "".join(f"{cell:10.3f}" for cell in row)
        print(f"{label:<26}{name:<28}{cells}{growth}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=JOBS, help=f"any of: {'; '.join(JOBS)}")
    parser.add_argument("--sizes", nargs="+", type=int, default=[500, 50_000, 500_000])
    parser.add_argument("--kinds", nargs="+", choices=ALL, default=ALL)
    options = parser.parse_args()
    warnings.simplefilter("ignore", rs.RisksetWarning)
    print(" " * 54 + "".join(f"{n:10,}" for n in options.sizes) + "   growth")
    for job in options.jobs:
        steps, kinds = JOBS[job]
        for kind in kinds:
            if kind in options.kinds:
                report(job if kind == "tied" else f"{job}, {kind}", steps, kind, options.sizes)


if __name__ == "__main__":
    main()
