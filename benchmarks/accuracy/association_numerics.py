"""How far PIE is from the same fit with four times the nodes and the knots on each axis."""

import argparse
from unittest import mock

import numpy as np

import riskset as rs
from benchmarks.accuracy.association_designs import PIE1, PIE3, fit
from riskset.association import compress, quadrature

FLAT = rs.priors.uniform(0.75, 0.95), rs.priors.uniform(0.85, 0.95)
RARE = {"coefs": (-5, 0.7), "x_sd": 1, "sensitivity": 0.8, "specificity": 0.995}
DESIGNS = {
    "paper": ({}, PIE1),
    "paper, uniform priors": ({}, PIE3),
    "weak effect": ({"coefs": (-1, 0.2), "x_sd": 1}, PIE1),
    "weak effect, uniform priors": ({"coefs": (-1, 0.2), "x_sd": 1}, FLAT),
    "binary exposure": ({"coefs": (-1, 0.7), "binary": True}, PIE1),
    "binary exposure, uniform priors": ({"coefs": (-1, 0.7), "binary": True}, FLAT),
    "four binary exposures": ({"coefs": (-1, 0.7, 0.3, -0.5, 0), "binary": True}, PIE1),
    "rare outcome": (RARE, ("beta(80, 20)", "beta(996, 6)")),
    "rare outcome, uniform priors": (RARE, ("uniform(0.6, 0.95)", "uniform(0.9, 1)")),
    "rare outcome, shape 0.5": (RARE, ("beta(40.5, 10.5)", "beta(100.5, 0.5)")),
    "five predictors": ({"coefs": (-1, 0.5, 0.3, -0.3, 0.1, 0), "x_sd": 1}, PIE1),
}


def finer_fit(data, priors):
    usual = compress._spacing
    with (
        mock.patch.multiple(quadrature, ORDER=4 * quadrature.ORDER, _DEPTH=30.0, _SEARCH_ORDER=24),
        mock.patch.object(compress, "_spacing", lambda *rows: usual(*rows) / 4),
    ):
        return fit(data, priors)


def errors(data, priors):
    """The largest shift of a coefficient in SEs, and the largest relative change in an SE."""
    ours, finer = (
        result.summary().select("estimate", "se").to_numpy().T
        for result in (fit(data, priors), finer_fit(data, priors))
    )
    return np.abs((ours - finer) / finer[1]).max(axis=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[10**k for k in range(3, 7)])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print("Shift in SEs / change in SE. A runaway shows as nan.")
    print(f"{'':<32}" + "".join(f"{rows:>18,}" for rows in options.rows))
    for name, (design, priors) in DESIGNS.items():
        cohorts = (
            rs.simulate.misclassified_cohort(rows, **design, seed=options.seed)
            for rows in options.rows
        )
        cells = ("{:9.0e} /{:7.0e}".format(*errors(data, priors)) for data in cohorts)
        print(f"{name:<32}{''.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
