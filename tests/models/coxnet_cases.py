"""Small cohorts, and the optimality conditions worked out the slow way."""

import numpy as np

import riskset as rs


def cohort(rows=200, numbers=4, flags=5, correlation=0.3, late=False, seed=0):
    """Numbers, two sparse counts and flags, with tied times."""
    rng = np.random.default_rng(seed)
    shared = np.sqrt(correlation) * rng.normal(size=(rows, 1))
    X = np.hstack(
        [
            shared + np.sqrt(1 - correlation) * rng.normal(size=(rows, numbers)),
            rng.poisson(2, (rows, 2)) * (rng.random((rows, 2)) < 0.2),
            shared + rng.normal(size=(rows, flags)) > rng.uniform(0, 1.5, flags),
        ]
    )
    death = rng.exponential(size=rows) / np.exp(X[:, 0] - X[:, 1] / 2 + X[:, -1])
    time = np.ceil(10 * np.minimum(death, end := rng.uniform(0, 2, rows)))
    entry = rng.integers(0, 4, rows) if late else None
    return X, rs.outcome(time + (entry if late else 0), death <= end, entry)


def score(X, y, weights, coefs, ties):
    risk = weights * np.exp(X @ coefs)
    entry = y["entry"] if "entry" in y.dtype.names else -1
    events = (y["event"] == 1) & (weights > 0)
    by_row = weights * events
    for time in np.unique(y["time"][events]):
        tied, at_risk = events & (y["time"] == time), (entry < time) & (time <= y["time"])
        shares = np.arange(tied.sum()) / tied.sum() if ties == "efron" else np.zeros(1)
        totals = risk @ at_risk - shares * (risk @ tied)
        exposure = at_risk * np.mean(1 / totals) - tied * np.mean(shares / totals)
        by_row = by_row - (weights @ tied) * risk * exposure
    return by_row @ X


def optimality_gap(path, X, y, weights=None, ties="efron", standardize=True, free=()):
    """The largest violation, over the path, of the documented objective's conditions."""
    weights = np.ones(len(y)) if weights is None else weights
    deviations = np.sqrt(np.cov(X.T, aweights=weights, ddof=0).diagonal())
    units = deviations.copy() if standardize else np.ones(X.shape[1])
    units[list(free)] = 0
    gaps = []
    for penalty, coefs in zip(path.penalties, path.coefs, strict=True):
        l1, l2 = penalty * path.l1_ratio * units, penalty * (1 - path.l1_ratio) * units**2
        pull = score(X, y, weights, coefs, ties) / weights.sum() - l2 * coefs
        gap = np.where(coefs, np.abs(pull - l1 * np.sign(coefs)), np.abs(pull) - l1)
        gaps.append(np.max(gap[deviations > 0] / deviations[deviations > 0]))
    return max(gaps)
