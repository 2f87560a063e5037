"""Harrell's concordance with its standard error, on a million rows."""

from functools import partial

import numpy as np
import polars as pl

from benchmarks.race import Race


def write_input(folder, seed, scale, days):
    rng, n = np.random.default_rng(seed), round(1_000_000 * scale)
    score = rng.normal(size=n)
    onset, end = rng.exponential(9000 * np.exp(-score)), rng.uniform(0, 3650, n)
    time = np.minimum(onset, end)
    # Whole numbers, so that no contender merges times that are nearly equal.
    time = np.ceil(time) if days else time.argsort().argsort() + 1.0
    table = pl.DataFrame({"time": time, "event": (onset <= end).astype(int), "score": score})
    table.write_csv(folder / "rows.csv")


def read(folder):
    return (column.to_numpy() for column in pl.read_csv(folder / "rows.csv"))


def ours(folder):
    import riskset as rs

    time, event, score = read(folder)

    def run():
        found = rs.concordance(rs.outcome(time, event), score)
        return [found.estimate, found.se]

    return run


RACES = [
    Race(
        f"Concordance with SE, 1M rows, {name} times",
        partial(write_input, days=days),
        ours,
        {"R survival": "concordance.R"},
        {"R survival": 8},
    )
    for name, days in [("tied", True), ("untied", False)]
]
