"""Bias of the slope in the simulation of Huang et al. 2018, beside their Table 2."""

import argparse

import numpy as np

import riskset as rs
from benchmarks.accuracy import association_designs as designs
from benchmarks.accuracy.association_designs import fit, slope

COLUMNS = ("true-accuracy", "naive", "wrong-accuracy", "PIE1", "PIE2", "PIE3", "joint")
# Sensitivity, specificity and slope, then the published biases in the order of the columns.
PUBLISHED = {
    (0.85, 0.90, 1.0): (0.00, -0.42, 0.70, 0.04, 0.21, 0.06, np.nan),
    (0.85, 0.90, 1.5): (0.03, -0.78, 1.24, 0.07, 0.24, 0.08, np.nan),
    (0.65, 0.80, 1.0): (0.04, -0.70, -0.45, 0.11, -0.23, -0.42, np.nan),
    (0.65, 0.80, 1.5): (0.08, -1.15, -0.79, 0.17, -0.17, -0.68, np.nan),
}


def estimators(sensitivity, specificity):
    """The options of each column, in order."""
    high = sensitivity > 0.8
    return (
        {"method": "fixed", "priors": (sensitivity, specificity)},
        {"method": "naive"},
        {"method": "fixed", "priors": (0.75, 0.80 if high else 0.90)},
        {"priors": designs.PIE1 if high else designs.PIE1_LOW},
        {"priors": designs.PIE2 if high else designs.PIE2_LOW},
        {"priors": designs.PIE3},
        {"method": "joint"},
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=500)
    parser.add_argument("--rows", type=int, nargs="+", default=range(4), choices=range(4))
    parser.add_argument("--columns", nargs="+", default=COLUMNS, choices=COLUMNS)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for row in options.rows:
        (a, b, truth), published = list(PUBLISHED.items())[row]
        cohorts = [
            rs.simulate.misclassified_cohort(1_000, (0, truth), a, b, seed=(options.seed, row, k))
            for k in range(options.replicates)
        ]
        print(f"Sensitivity {a}, specificity {b}, slope {truth}; runaways are left out")
        print(f"{'':<16}{'bias':>7}{'SD':>7}{'runaways':>10}{'paper':>8}")
        for name, estimator, paper in zip(COLUMNS, estimators(a, b), published, strict=True):
            if name in options.columns:
                slopes = [slope(fit(data, **estimator))["estimate"] for data in cohorts]
                errors = np.array(slopes, float) - truth
                figures = f"{np.nanmean(errors):7.3f}{np.nanstd(errors):7.2f}"
                print(f"{name:<16}{figures}{np.isnan(errors).sum():10}{paper:8.2f}", flush=True)


if __name__ == "__main__":
    main()
