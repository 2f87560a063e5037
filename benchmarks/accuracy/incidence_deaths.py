"""Bias of the corrected curve when patients die, by what the dead are given as follow-up.

The truth is cumulative incidence with death competing. Bias is x 1,000.
"""

import argparse
from datetime import date

import numpy as np
import polars as pl

import riskset as rs
from benchmarks.accuracy.incidence import show
from riskset.cohort import Cohort, FollowUpRules
from riskset.study.review.cohort import potential_follow_up

CUT = date(2020, 1, 1)
TIMES = np.array([3.0, 5.0, 7.0])


def lives(patients, rng):
    """Years to onset (infinite if death comes first) and to death, which onset hastens."""
    onset, death = 10 * rng.weibull(1.5, patients), rng.exponential(20, patients)
    ill = onset < death
    return np.where(ill, onset, np.inf), np.where(ill, onset + rng.exponential(3, patients), death)


def follow_ups(to_cut, to_loss, death, rng):
    """Each way of choosing follow-up, in years. `to_loss` is infinite if no one is lost."""
    observed = np.minimum(np.minimum(to_cut, to_loss), death)
    index = pl.lit(CUT) - pl.duration(days=pl.Series((365 * to_cut).astype(int)))
    end = index + pl.duration(days=pl.Series((365 * observed).astype(int)))
    died = pl.lit(pl.Series(death == observed))
    table = pl.select(
        index_date=index,
        observation_end=end,
        death_date=pl.when(died).then(end),
        potential_end=pl.when(~died).then(end).otherwise(CUT if np.isinf(to_loss[0]) else None),
    )
    cohort = Cohort(table, None, None, {}, FollowUpRules(end=CUT), None)
    return {"stop at death": observed, "potential": potential_follow_up(cohort, rng)[0] / 365}


def errors(seed, losses, truth, patients=10_000, charts=200):
    rng = np.random.default_rng(seed)
    onset, death = lives(patients, rng)
    to_cut = rng.uniform(0, 15 if losses else 10, patients)
    to_loss = rng.exponential(20, patients) if losses else np.full(patients, np.inf)
    ends = follow_ups(to_cut, to_loss, death, rng)
    status = onset <= ends["stop at death"]
    screen = status | (rng.random(patients) < 0.1)
    label = np.full(patients, np.nan)
    drawn = rng.choice(np.flatnonzero(screen), charts, replace=False)
    label[drawn] = status[drawn]
    code = onset + rng.exponential(1, patients)
    code[code > ends["stop at death"]] = np.nan
    columns = {"label": label, "screen": screen, "code": code}
    roles = {"label": "label", "screen": "screen", "code_times": ["code"], "times": TIMES}
    return {
        name: rs.reviewed_incidence(columns | {"end": end}, follow_up="end", **roles).table[
            "estimate"
        ]
        - pl.Series(truth)
        for name, end in ends.items()
    }


def bias(cohorts, losses):
    """Each way's mean error at `TIMES`."""
    truth = (lives(1_000_000, np.random.default_rng(0))[0][:, None] <= TIMES).mean(axis=0)
    found = [errors(seed, losses, truth) for seed in range(1, cohorts + 1)]
    return {name: np.mean([each[name] for each in found], axis=0) for name in found[0]}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cohorts", type=int, default=200)
    cohorts = parser.parse_args().cohorts
    for losses in False, True:
        table = pl.DataFrame({name: 1000 * error for name, error in bias(cohorts, losses).items()})
        title = "Follow-up ends at a data cut" + (", or with a loss" if losses else "")
        show(title, table.insert_column(0, pl.Series("years", TIMES)))
