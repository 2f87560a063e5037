"""Curves with standard errors, and tests between two groups, on follow-up in whole days."""

from functools import partial

import numpy as np
import polars as pl

import riskset as rs
from benchmarks.race import Race

TIMES = [365, 1826]


def write_input(folder, seed, scale, rows):
    rng, n = np.random.default_rng(seed), round(rows * scale)
    onset, end = rng.exponential(5000, n), rng.uniform(0, 3650, n)
    pl.DataFrame(
        {
            "time": np.ceil(np.minimum(onset, end)),
            "event": rng.integers(1, 3, n) * (onset <= end),
            "group": rng.integers(0, 2, n),
        }
    ).write_csv(folder / "rows.csv")


def read(folder):
    return (column.to_numpy() for column in pl.read_csv(folder / "rows.csv"))


def numbers(curve):
    table = curve.at(TIMES)
    return [*table["estimate"], *table["se"]]


def kaplan_meier(folder):
    time, event, _ = read(folder)
    return lambda: numbers(rs.kaplan_meier(rs.outcome(time, event)))


def aalen_johansen(folder):
    time, event, _ = read(folder)
    return lambda: numbers(rs.cumulative_incidence(rs.outcome(time, event)))


def logrank(folder):
    time, event, group = read(folder)
    return lambda: [rs.logrank(rs.outcome(time, event), group, cause=1).statistic]


def gray(folder):
    time, event, group = read(folder)

    def run():
        y = rs.outcome(time, event)
        return [rs.gray_test(y, group, cause).statistic for cause in (1, 2)]

    return run


RACES = [
    Race(
        f"{name}, {rows:,} rows",
        partial(write_input, rows=rows),
        ours,
        {peer: f"{ours.__name__}.R"},
    )
    for name, rows, ours, peer in [
        ("Kaplan-Meier", 1_000_000, kaplan_meier, "R survival"),
        ("Aalen-Johansen", 50_000, aalen_johansen, "R survival"),
        ("Log-rank test", 1_000_000, logrank, "R survival"),
        ("Gray's test of both causes", 1_000_000, gray, "R cmprsk"),
    ]
]
