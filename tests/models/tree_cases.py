"""Small cohorts with a known hazard, for the tree models."""

import numpy as np

import riskset as rs


def follow(eta, rng, end=2.0):
    """Exponential events at the rate exp(eta), censored uniformly up to `end`."""
    onset, last = rng.exponential(1 / np.exp(eta)), rng.uniform(0, end, len(eta))
    return rs.outcome(np.minimum(onset, last), onset < last)


def linear(n, seed=0, columns=3):
    """The first column is the log hazard, and the others are noise."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, columns))
    return X, follow(X[:, 0], rng)


def walk(trees, binned):
    """The slow twin of `Trees.total`."""
    totals = np.zeros((binned.shape[1], trees.values.shape[1]))
    for row, bins in enumerate(binned.T.tolist()):
        for link in trees.roots:
            while link >= 0:
                right = int(trees.goes_right[link]) >> bins[trees.columns[link]] & 1
                link = trees.children[link, right]
            totals[row] += trees.values[~link]
    return totals
