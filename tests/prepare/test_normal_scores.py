import numpy as np
import polars as pl
from scipy.special import ndtri

from riskset.prepare.normal_scores import NormalScore, NormalScores
from riskset.prepare.table import Table


def transformed(X):
    table = Table.learn(X)
    return NormalScores.learn(table).transform(table)


def test_ties_share_their_middle_rank_and_the_median_scores_zero():
    score = NormalScore.learn(np.repeat([0.0, 2, 7, np.nan], [60, 20, 20, 9]))
    low, middle, high = ndtri([0.3, 0.7, 0.9]) - ndtri(0.3)
    found = score(np.array([-5, 0, 1, 2, 7, 1e9, np.nan]))
    np.testing.assert_allclose(found, [low, low, middle / 2, middle, high, high, 0])


def test_a_skewed_variable_becomes_normal():
    z = np.random.default_rng(0).normal(size=5000)
    terms, squares = transformed({"x": np.exp(2 * z)})
    assert np.abs(terms["x"].to_numpy() - z).mean() < 0.03
    np.testing.assert_allclose(squares["x[squared]"], terms["x"] ** 2)


def test_flags_and_levels_stay_flags():
    terms, squares = transformed({"code": [0, 1, 1, 0], "site": ["a", None, "b", "a"]})
    assert terms.columns == ["code", "site[a]", "site[b]", "site[missing]"]
    assert terms.cast(pl.Int8).row(1) == (1, 0, 0, 1)
    assert squares.width == 0


def test_a_gap_takes_what_the_other_variables_suggest():
    rng = np.random.default_rng(0)
    shared = rng.normal(size=(4000, 1))
    whole = (shared + rng.normal(size=(4000, 5))) / np.sqrt(2)
    X, gap = whole.copy(), rng.random(4000) < 0.3
    X[gap, 0] = np.nan
    terms, _ = transformed(X)
    assert (terms["x0[missing]"].to_numpy() == gap).all()
    # Four others correlated by 1/2 predict it best as 1/5 of their sum.
    assert np.abs(terms["x0"].to_numpy()[gap] - whole[gap, 1:].sum(axis=1) / 5).mean() < 0.06


def test_columns_with_little_or_nothing_in_them():
    gaps = [None] * 5
    terms, squares = transformed({"none": [None, *gaps], "one": [7.5, *gaps], "same": [3.0] * 6})
    assert not terms.select("none", "one", "same").to_numpy().any()
    assert not squares.to_numpy().any()
