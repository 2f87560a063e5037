"""Bias and coverage of curves and metrics under censoring, competing deaths and late entry."""

import argparse

import numpy as np
import polars as pl

import riskset as rs

HORIZON = 5.0
DESIGNS = ("independent", "late entry", "by risk")


def cohort(n, seed, design=None):
    """An outcome and its true risks. Without a design, everyone is followed to an event."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    hazard = 0.05 * np.exp(x)
    either = hazard + 0.06 * np.exp(x / 2)
    onset, cause = rng.exponential(1 / either), 1 + (rng.random(n) > hazard / either)
    risk = hazard / either * -np.expm1(-either * HORIZON)
    if design is None:
        return rs.outcome(onset, cause, codes={1: 1, 2: 2}), risk
    entry = rng.uniform(0, 4, n) * (rng.random(n) < 0.6) * (design == "late entry")
    end = entry + rng.exponential(4 * np.exp(-x / 2 * (design == "by risk")))
    seen = onset > entry
    columns = np.minimum(onset, end), cause * (onset <= end), entry
    columns = columns if design == "late entry" else columns[:2]
    return rs.outcome(*(column[seen] for column in columns)), risk[seen]


def measures(y, risk):
    found = {
        name: metric(y, risk, HORIZON, cause=1)
        for name, metric in [
            ("Uno's C", rs.uno_concordance),
            ("AUC", rs.time_dependent_auc),
            ("Brier", rs.brier_score),
        ]
    }
    incidence = rs.cumulative_incidence(y).at(HORIZON).select("estimate", "lower", "upper").row(0)
    return {"incidence": incidence, **{k: (m.estimate, m.lower, m.upper) for k, m in found.items()}}


def coverage(design, rows, repeats, truth):
    runs = [measures(*cohort(rows, seed, design)) for seed in range(repeats)]
    for name, (true, *_) in truth.items():
        estimate, lower, upper = np.transpose([run[name] for run in runs])
        covered = np.mean((lower <= true) & (true <= upper))
        yield design, name, true, estimate.mean() - true, covered


def false_positives(design, rows, repeats):
    cohorts = [cohort(rows, seed, design)[0] for seed in range(repeats)]
    tests = rs.logrank, rs.gray_test
    p = [[test(y, np.arange(len(y)) % 2, cause=1).p for test in tests] for y in cohorts]
    return design, *np.mean(np.less(p, 0.05), axis=0)


def calibrations(design, rows):
    y, risk = cohort(rows, 0, design)
    extreme = risk**2 / (risk**2 + (1 - risk) ** 2)
    for name, predicted in {"true": risk, "halved": risk / 2, "too extreme": extreme}.items():
        found = rs.calibration(y, predicted, HORIZON, cause=1)
        yield design, name, found.score, found.mean_gap, found.slope, found.observed_expected


def show(rows, names):
    with pl.Config(tbl_rows=-1, float_precision=4):
        print(pl.DataFrame(rows, ["design", *names], orient="row"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument("--repeats", type=int, default=500)
    options = parser.parse_args()
    size = options.rows, options.repeats
    truth = measures(*cohort(1_000_000, options.repeats))
    table = [row for design in DESIGNS for row in coverage(design, *size, truth)]
    show(table, ["measure", "truth", "bias", "coverage"])
    show([false_positives(design, *size) for design in DESIGNS[:2]], ["log-rank", "Gray"])
    table = [row for design in DESIGNS for row in calibrations(design, 50 * options.rows)]
    show(table, ["risks", "score", "mean gap", "slope", "observed/expected"])


if __name__ == "__main__":
    main()
