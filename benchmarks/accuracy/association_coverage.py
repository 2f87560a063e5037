"""Coverage of 95% intervals for a slope, and the size of the exposure scan.

An interval covers the truth exactly when the likelihood-ratio test of the truth does not reject,
which is far cheaper. The first `--whole` replicates find the interval too, and count disagreements.
"""

import argparse
from functools import partial

import numpy as np
import polars as pl
from scipy.special import expit, logit

import riskset as rs
from benchmarks.accuracy import association_designs as designs
from benchmarks.accuracy.association_designs import fit, slope

cohort = rs.simulate.misclassified_cohort


def paper(rng, truth=1.0, low=False, **options):
    data = cohort(1_000, (0, truth), *((0.65, 0.80) if low else (0.85, 0.90)), seed=rng)
    return data, truth, {"priors": designs.PIE1_LOW if low else designs.PIE1, **options}


def drawn(rng, patients=1_000, coefs=(0, 1.0), binary=False, **options):
    """The true accuracy comes from PIE1, so that the prior is right on average."""
    a, b = 0.5 + 0.5 * expit(rng.normal(logit([0.67, 0.73]), [0.6, 0.8]))
    data = cohort(patients, coefs, a, b, binary=binary, seed=rng)
    return data, coefs[1], {"priors": designs.PIE1, **options}


def review(data, stratum, charts, rng):
    """Add `chart` and `chance`, for so many charts drawn from each stratum."""
    chart, chance = np.full(len(data), np.nan), np.zeros(len(data))
    for k, count in enumerate(charts):
        members = np.flatnonzero(stratum == k)
        chosen = rng.choice(members, min(count, len(members)), replace=False)
        chart[chosen], chance[members] = (
            data["truth"].to_numpy()[chosen],
            len(chosen) / len(members),
        )
    return data.with_columns(chart=chart, chance=chance)


def validated(rng, charts=(100, 100), **options):
    data = cohort(5_000, (-2, 1.0), 0.80, 0.95, x_sd=1, seed=rng)
    data = review(data, data["flagged"].to_numpy(), charts, rng)
    return data, 1.0, {"reviewed": "chart", **options}


def validation_table(rng):
    """The table comes from another cohort like this one."""
    source = validated(rng)[0]
    cells = {"tp": (1, 1), "fp": (1, 0), "fn": (0, 1), "tn": (0, 0)}
    counts = {name: len(source.filter(flagged=y, chart=t)) for name, (y, t) in cells.items()}
    prior = rs.priors.validation(
        **counts, sampled_by="flag", flagged=source["flagged"].sum(), patients=len(source)
    )
    return validated(rng)[0], 1.0, {"accuracy": prior}


def screened(rng, weighted=True):
    """A screen catches every flagged patient and most missed cases, and steers the review."""
    data = cohort(5_000, (-2, 1.0), 0.80, 0.95, x_sd=1, seed=rng)
    suspect = rng.random(len(data)) < np.where(data["truth"], 0.7, 0.05)
    stratum = np.where(data["flagged"], 2, suspect)
    options = {"reviewed": "chart", "sampling_probability": "chance" if weighted else None}
    return review(data, stratum, (60, 60, 100), rng), 1.0, options


def by_group(rng):
    """The group x1 has no effect, but its cases are found more often."""
    data = cohort(5_000, (-1, 0.0, 0.7), x_sd=1, seed=rng).with_columns(
        pl.col("x1").gt(0).cast(int)
    )
    accuracy = np.array([[0.70, 0.95], [0.90, 0.90]])
    data = data.with_columns(rs.simulate.misclassify(data["truth"], *accuracy[data["x1"]].T, rng))
    priors = {
        group: rs.priors.validation(tp=tp, fn=100 - tp, tn=tn, fp=100 - tn, sampled_by="truth")
        for group, (tp, tn) in enumerate(rng.binomial(100, accuracy))
    }
    return data, 0.0, {"accuracy": priors, "by": "x1"}


def discrete(rng, known=True):
    right = rng.binomial([100, 500], [0.80, 0.98])
    priors = [rs.priors.beta(r + 1, n - r + 1) for r, n in zip(right, (100, 500), strict=True)]
    options = {"priors": (0.80, 0.98) if known else priors, "periods": "period"}
    return rs.simulate.misclassified_periods(seed=rng), 0.7, options


binary = partial(drawn, patients=100_000, coefs=(-1, 0.7), binary=True)
DESIGNS = {
    "paper": paper,
    "paper-steep": partial(paper, truth=1.5),
    "paper-low": partial(paper, low=True),
    "paper-low-steep": partial(paper, truth=1.5, low=True),
    "paper-low-penalty": partial(paper, low=True, penalty=True),
    "drawn": drawn,
    "drawn-binary": binary,
    "reviewed": validated,
    "reviewed-flagged-only": partial(validated, charts=(0, 100), priors=("beta(80, 20)", None)),
    "validation-table": validation_table,
    "screened": screened,
    "screened-unweighted": partial(screened, weighted=False),
    "by-group": by_group,
    "discrete": discrete,
    "discrete-priors": partial(discrete, known=False),
    "bayes-drawn": partial(drawn, method="bayes"),
    "bayes-drawn-binary": partial(binary, method="bayes"),
}


def replicate(design, rng, whole):
    """The error, the naive error, whether each interval covers, and whether two routes differ."""
    data, truth, options = design(rng)
    bayes = options.get("method") == "bayes"
    result = fit(data, **options, interval="likelihood" if whole or bayes else "wald")
    row, naive = slope(result), result.comparison().filter(term="x1", method="naive")
    estimate, se, lower, upper = np.array(
        [row[key] for key in ("estimate", "se", "lower", "upper")], float
    )
    inside = lower <= truth <= upper
    covered = inside if bayes else result.test("x1", truth) > 0.05
    wald = abs(estimate - truth) <= 1.96 * se
    return (
        estimate - truth,
        naive["estimate"][0] - truth,
        covered,
        wald,
        whole and inside != covered,
    )


def scan_size(replicates, seed):
    """The share of null exposures, each correlated with the predictor, that have p below 0.05."""
    rejected = []
    for k in range(replicates):
        rng = np.random.default_rng((seed, k))
        data = cohort(5_000, (-1, 1.0), x_sd=1, seed=rng)
        exposures = rng.random((len(data), 20)) < expit(data.select("x1").to_numpy() - 2)
        priors = dict(zip(("sensitivity", "specificity"), designs.PIE1, strict=True))
        tests = rs.scan_exposures(
            data, outcome="flagged", exposures=exposures, predictors=["x1"], **priors
        )
        rejected.append((tests["p"] < 0.05).mean())
    return np.mean(rejected)


def rare_scan_size(replicates, seed):
    """The same at three levels, with about 10 exposed and 110 flagged among 5,000 patients."""
    p = []
    for k in range(replicates):
        rng = np.random.default_rng((seed, k))
        data = cohort(5_000, (-4, 0.5), 0.85, 0.995, x_sd=1, seed=rng)
        priors = {"sensitivity": "beta(85, 15)", "specificity": "beta(995, 5)"}
        exposures = rng.random((len(data), 100)) < 0.002
        tests = rs.scan_exposures(
            data, outcome="flagged", exposures=exposures, predictors=["x1"], **priors
        )
        p += tests["p"].drop_nulls().to_list()
    return {level: float(np.mean(np.array(p) < level).round(5)) for level in (0.05, 0.01, 0.001)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*", default=[*DESIGNS, "scan"])
    parser.add_argument("--replicates", type=int, default=500)
    parser.add_argument("--whole", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print("A runaway counts as not covering, unless its interval has a finite end that does.")
    print(f"{'':<24}   naive    bias    RMSE  covers    Wald runaways disagree")
    for name in options.designs:
        if name == "scan":
            print(f"scan: size {scan_size(options.replicates, options.seed):.3f}")
            print(f"rare exposures: {rare_scan_size(options.replicates, options.seed)}")
            continue
        error, naive, covered, wald, differ = np.array(
            [
                replicate(
                    DESIGNS[name], np.random.default_rng((options.seed, k)), k < options.whole
                )
                for k in range(options.replicates)
            ]
        ).T
        figures = (
            naive.mean(),
            np.nanmean(error),
            np.nanmean(error**2) ** 0.5,
            covered.mean(),
            wald.mean(),
        )
        counts = f"{np.isnan(error).sum():9}{differ.sum():9.0f}"
        print(f"{name:<24}{''.join(f'{value:8.3f}' for value in figures)}{counts}", flush=True)


if __name__ == "__main__":
    main()
