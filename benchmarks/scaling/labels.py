"""Incidence and associations from imperfect labels."""

from functools import partial

import numpy as np
import polars as pl

import riskset as rs
from benchmarks.scaling.steps import TIED, TIES, call


def incidence(n, _):
    cohort = rs.simulate.reviewed_cohort(patients=n, charts=60)
    roles = {"follow_up": "follow_up", "baseline": ["z0"], "code_times": ["code_time"]}
    yield call(rs.choose_charts, cohort.table, 60, screen="screen", **roles)
    for method in "pooled", "scornet":
        options = {"label": "label", "screen": "screen", "method": method, **roles}
        yield method, partial(rs.reviewed_incidence, cohort.table, **options)


def incidence_options(n, kind):
    """Setting 9 has whole-number follow-up."""
    cohort = rs.simulate.reviewed_cohort(9 if kind == "tied" else 1, n, min(n // 8, 200))
    rows = cohort.table.with_columns(arm=pl.int_range(n) % 2)
    roles = {"follow_up": "follow_up", "screen": "screen"}
    yield "choose_charts, random", partial(rs.choose_charts, rows, 60, design="random", **roles)
    estimate = partial(rs.reviewed_incidence, rows, label="label", baseline=["z0"], **roles)
    for method in "ipcw", "weibull":
        yield method, partial(estimate, method=method)
    yield "cox, 5 resamples", partial(estimate, method="cox", bootstrap=5)
    yield "pooled, by", partial(estimate, code_times=["code_time"], by="arm")


def association(n, _):
    data = rs.simulate.misclassified_cohort(n, coefs=(-1, 1, -0.5), x_sd=1)
    roles = {"outcome": "flagged", "predictors": ["x1", "x2"]}
    roles |= {"sensitivity": rs.priors.beta(86, 16), "specificity": rs.priors.beta(91, 11)}
    yield call(rs.corrected_association, data, **roles)
    codes = np.random.default_rng(0).random((n, 20)) < 0.1
    yield call(rs.scan_exposures, data, exposures=codes, **roles)


def association_options(n, _):
    data = rs.simulate.misclassified_cohort(n, coefs=(-1, 1, -0.5), x_sd=1).with_columns(
        site=pl.int_range(n) % 4, chart=pl.when(pl.int_range(n) < 200).then("truth")
    )
    priors = {"sensitivity": rs.priors.beta(86, 16), "specificity": rs.priors.beta(91, 11)}
    fit = partial(rs.corrected_association, data, outcome="flagged", predictors=["x1", "x2"])
    for method in "naive", "fixed", "joint", "bayes":
        yield method, partial(fit, method=method, **priors)
    yield "by", partial(fit, by="site", **priors)
    yield "reviewed", partial(fit, reviewed="chart")
    counts = {"tp": 80, "fp": 20, "fn": 7, "tn": 93, "flagged": 3_300, "patients": 10_000}
    yield "validation", partial(fit, accuracy=rs.priors.validation(**counts, sampled_by="flag"))
    yield call(fit(interval="wald", **priors).over_accuracy)
    roles = {"outcome": "flagged", "predictors": ["x1"], "periods": "period"}
    known = {"sensitivity": 0.8, "specificity": 0.98}
    followed = rs.simulate.misclassified_periods(n)
    yield "periods", partial(rs.corrected_association, followed, **roles, **known)


JOBS = {
    "incidence": (incidence, TIED),
    "incidence options": (incidence_options, TIES),
    "association": (association, TIED),
    "association options": (association_options, TIED),
}
