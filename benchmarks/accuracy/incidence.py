"""Bias, error and coverage of every incidence estimator in the simulated settings.

Each figure is taken per time against the true curve, then averaged over 25 times. Bias and RMSE
are x 1,000, and `ratio` is RMSE over that of SCORNET as published ("paper").
"""

import argparse
import warnings

import numpy as np
import polars as pl

import riskset as rs
from riskset.incidence import choose_charts, regression
from riskset.incidence.follow_up import FollowUpModel
from riskset.incidence.intervals import with_intervals
from riskset.incidence.pooled import pooled_bandwidths
from riskset.incidence.scornet import local_features, local_imputation, scornet_bandwidths
from riskset.incidence.status import CurrentStatus, Roles
from riskset.incidence.times import usable_range

ROLES = {"follow_up": "follow_up", "screen": "screen", "baseline": ["z0"]}
CODES = {"code_times": ["code_time"]}
SETTINGS = {
    **{str(k): {"setting": k, "surrogate": "paper"} for k in range(1, 10)},
    "1-shuffled": {"setting": 1, "surrogate": "noise"},
    "1-no-screen": {"setting": 1, "surrogate": "paper", "screened": False},
    **{f"{k}-first-codes": {"setting": k} for k in (1, 2, 3, 4, 5, 6, 8)},
}


def read(cohort):
    return CurrentStatus.read(cohort.table, Roles(label="label", **ROLES, **CODES))


def estimate(cohort, times, **options):
    return rs.reviewed_incidence(cohort.table, label="label", times=times, **ROLES, **options).table


def paper(cohort, times):
    """SCORNET as published weights by the density of follow-up at t, not at each patient's own."""
    patients = read(cohort)
    model = FollowUpModel.fit(patients)

    def weights_at(time, rows):
        hazard = model.hazard_before[model.times[:-1].searchsorted(time, "right")]
        return np.exp(hazard * model.risk[rows]) / model.risk[rows]

    bandwidths, x = scornet_bandwidths(patients), local_features(patients)
    return with_intervals(times, local_imputation(patients, times, bandwidths, x, weights_at), 0.95)


def targeted(cohort, times, widen=(1, 1)):
    patients = read(cohort)
    seed = cohort.table["screen"].arg_true().sum()  # Differs from cohort to cohort.
    drawn = choose_charts(cohort.table, len(patients.reviewed), **ROLES, **CODES, random_state=seed)
    return estimate(
        cohort.review(drawn),
        times,
        sampling_probability="sampling_probability",
        bandwidths=np.multiply(pooled_bandwidths(patients), widen),
        **CODES,
    )


def all_reviewed(cohort, times):
    everyone = pl.DataFrame({"chosen": cohort.table["screen"], "sampling_probability": 1.0})
    return estimate(cohort.review(everyone), times, **CODES)


def cox(cohort, times):
    """Without the bootstrap, so without an interval."""
    return with_intervals(times, regression.cox(read(cohort), times), 0.95).fill_nan(None)


ESTIMATORS = {
    "paper": paper,
    "scornet": lambda cohort, times: estimate(cohort, times, method="scornet", **CODES),
    "weak": lambda cohort, times: estimate(cohort, times, method="scornet"),
    "ipcw": lambda cohort, times: estimate(cohort, times, method="ipcw"),
    "weibull": lambda cohort, times: estimate(cohort, times, method="weibull"),
    "cox": cox,
    "pooled": lambda cohort, times: estimate(cohort, times, **CODES),
    "targeted": targeted,
    "targeted-wide": lambda cohort, times: targeted(cohort, times, widen=(1.3, 1.6)),
    "all-reviewed": all_reviewed,
}


def accuracy(names, seeds, **design):
    """A row per estimator, over the cohorts with the given seeds."""
    curves = []
    for seed in seeds:
        cohort = rs.simulate.reviewed_cohort(**design, seed=seed)
        times = np.linspace(*usable_range(read(cohort), 200), 25)
        truth = pl.Series(cohort.true_incidence(times))
        for name in names:
            with warnings.catch_warnings(action="ignore", category=rs.RisksetWarning):
                curve = ESTIMATORS[name](cohort, times)
            curves.append(curve.with_row_index().with_columns(truth=truth, estimator=pl.lit(name)))
    error = 1000 * (pl.col("estimate") - pl.col("truth"))
    return (
        pl.concat(curves, how="diagonal")
        .group_by("estimator", "index", maintain_order=True)
        .agg(
            bias=error.mean().abs(),
            sd=error.std(),
            rmse=(error**2).mean().sqrt(),
            coverage=pl.col("truth").is_between("lower", "upper").mean(),
        )
        .group_by("estimator", maintain_order=True)
        .agg(pl.exclude("index").mean(), worst_coverage=pl.col("coverage").min())
    )


def show(title, table):
    with pl.Config(float_precision=3, tbl_formatting="NOTHING", tbl_rows=-1, tbl_cols=-1):
        pl.Config(tbl_hide_dataframe_shape=True, tbl_hide_column_data_types=True)
        print(f"{title}\n{table}\n", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cohorts", type=int, default=400)
    parser.add_argument("--settings", nargs="*", default=list(SETTINGS), choices=list(SETTINGS))
    parser.add_argument("--estimators", nargs="*", default=ESTIMATORS, choices=list(ESTIMATORS))
    parser.add_argument("--consistency", action="store_true", help="a wrong model, more labels")
    options = parser.parse_args()
    if options.consistency:
        for charts, cohorts in (200, options.cohorts // 2), (2_000, options.cohorts // 6):
            design = {"setting": 8, "patients": 50 * charts, "charts": charts, "sensitivity": 1}
            show(f"{charts:,} labels", accuracy(["pooled"], range(cohorts), **design))
        return
    names = list(dict.fromkeys(["paper", *options.estimators]))
    for setting in options.settings:
        # Each setting has seeds of its own, so that their errors are independent.
        first = 1_000_000 * (1 + list(SETTINGS).index(setting))
        table = accuracy(names, range(first, first + options.cohorts), **SETTINGS[setting])
        show(f"Setting {setting}", table.with_columns(ratio=pl.col("rmse") / table["rmse"][0]))


if __name__ == "__main__":
    main()
