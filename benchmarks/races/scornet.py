"""Cumulative incidence from 200 charts at 100 times, against the R package SCORNET."""

from functools import partial

import numpy as np
import polars as pl

import riskset as rs
from benchmarks.race import Race

TIMES = np.linspace(4.5, 16.5, 100)


def write_input(patients, folder, seed, scale):
    cohort = rs.simulate.reviewed_cohort(1, round(patients * scale), surrogate="paper", seed=seed)
    cohort.table.write_parquet(folder / "cohort.parquet")


def contender(folder, method):
    table = pl.read_parquet(folder / "cohort.parquet")
    roles = {"follow_up": "follow_up", "label": "label", "screen": "screen", "baseline": ["z0"]}
    return lambda: rs.reviewed_incidence(
        table, **roles, code_times=["code_time"], times=TIMES, method=method
    ).table["estimate"]


def scornet(folder):
    return contender(folder, "scornet")


def pooled(folder):
    return contender(folder, "pooled")


# The R package has no script here. On 50,000 patients it has been timed at 107 s.
RACES = [
    Race(f"{ours.__name__}, {patients:,} patients", partial(write_input, patients), ours, {})
    for patients in (50_000, 1_000_000)
    for ours in (scornet, pooled)
]
