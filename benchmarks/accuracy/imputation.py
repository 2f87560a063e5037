"""Bias and coverage of pooled hazard ratios when values are missing at random.

Values go missing more often in the old and in those who have the event. Complete cases are then a
biased sample, and imputing without the outcome dilutes.
"""

import argparse

import numpy as np
import polars as pl
from scipy.special import expit

import riskset as rs

TRUTH = {
    "moderate": {
        "age": 0.4,
        "lab": 0.5,
        "diabetes": 0.5,
        "smoking[former]": 0.2,
        "smoking[current]": 0.6,
    },
    "hard": {
        "age": 0.4,
        "lab": 0.5,
        "admissions": 0.2,
        "dialysis": 1.0,
        "site[b]": 0.7,
        "site[c]": -0.5,
        "site[d]": 0.0,
    },
}


def moderate(patients, rng):
    """A log-normal lab value, a flag and an ordered category, a fifth to a third missing."""
    age = rng.normal(size=patients)
    log_lab = 0.5 * age + 0.87 * rng.normal(size=patients)
    diabetes = rng.random(patients) < expit(-0.8 + 0.6 * log_lab)
    smoking = np.digitize(rng.normal(-0.3 * age), [0, 0.8])
    terms = [age, log_lab, diabetes, smoking == 1, smoking == 2]
    y = follow(np.dot(list(TRUTH["moderate"].values()), terms), 20, rng)
    smoking = category(["never", "former", "current"], smoking)
    full = {"age": age, "lab": np.exp(log_lab), "diabetes": diabetes, "smoking": smoking}
    odds = {"lab": -1.1, "diabetes": -1.9, "smoking": -1.9}
    return full, {name: base + 0.6 * age + y["event"] for name, base in odds.items()}, y


def hard(patients, rng):
    """Also a skewed count, a rare flag and an unordered category, each about 40% missing.

    Effects are stronger, events commoner, and gaps depend on the time of the event too.
    """
    age = rng.normal(size=patients)
    site = np.argmax(
        np.outer(age, [0, 0.7, -0.7, 0]) - [0, 0.5, 0.5, 1] + rng.gumbel(size=(patients, 4)), 1
    )
    lab = rng.gamma(1.5, np.exp(0.4 * age + 0.5 * (site == 2)))
    admissions = rng.negative_binomial(1, 1 / (1 + np.exp(0.5 * age)))
    dialysis = rng.random(patients) < expit(-2.5 + 0.7 * np.log(lab))
    terms = [age, np.log(lab), admissions, dialysis, site == 1, site == 2, site == 3]
    y = follow(np.dot(list(TRUTH["hard"].values()), terms), 12, rng)
    full = {"age": age, "lab": lab, "admissions": admissions, "dialysis": dialysis}
    full["site"] = category(list("abcd"), site)
    odds = -1 + 0.5 * age + y["event"] * (2 - y["time"] / 3)
    return full, dict.fromkeys(list(full)[1:], odds), y


DESIGNS = {"moderate": moderate, "hard": hard}


def category(names, codes):
    return pl.Series(names, dtype=pl.Enum(names))[codes]


def follow(eta, mean_onset, rng):
    onset, end = rng.exponential(mean_onset * np.exp(-eta)), rng.uniform(0, 10, len(eta))
    return rs.outcome(np.minimum(onset, end), onset <= end)


def simulate(patients, rng, design="moderate"):
    """The full table, the table with gaps, and the outcome."""
    full, log_odds, y = DESIGNS[design](patients, rng)
    full = pl.DataFrame(full)
    gaps = full.with_columns(
        pl.when(pl.Series(rng.random(patients) > expit(own))).then(name)
        for name, own in log_odds.items()
    )
    return full, gaps, y


def analyses(full, gaps, y, imputations, seed):
    def fit(table, outcome=y):
        return rs.Cox().fit(table.with_columns(pl.col("lab").log()), outcome)

    def pooled(outcome):
        imputer = rs.ChainedImputer(imputations, random_state=seed, log=["lab"])
        return rs.pool(map(fit, imputer.fit_imputations(gaps, outcome=outcome)))

    whole = gaps.select(pl.all_horizontal(pl.all().is_not_null())).to_series()
    return {
        "nothing missing": fit(full),
        "imputed with the outcome": pooled(y),
        "imputed without it": pooled(None),
        "complete cases": fit(gaps.filter(whole), y[whole.to_numpy()]),
    }


def study(design, runs, patients, imputations, seed):
    rng, results = np.random.default_rng(seed), []
    for run in range(runs):
        data = simulate(patients, rng, design)
        for method, fit in analyses(*data, imputations, run).items():
            results.append(fit.summary().with_columns(method=pl.lit(method)))
    truth = pl.col("term").replace_strict(TRUTH[design])
    return (
        pl.concat(results)
        .group_by("method", "term", maintain_order=True)
        .agg(
            bias=(pl.col("estimate") - truth).mean(),
            sd=pl.col("estimate").std(),
            mean_se=pl.col("se").mean(),
            coverage=truth.is_between("lower", "upper").mean(),
        )
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--design", choices=DESIGNS, default="moderate")
    for option, default in {"runs": 1000, "patients": 1000, "imputations": 5, "seed": 0}.items():
        parser.add_argument(f"--{option}", type=int, default=default)
    with pl.Config(tbl_rows=-1, float_precision=3):
        print(study(**vars(parser.parse_args())))
