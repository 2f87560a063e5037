import numpy as np
import pytest

import riskset as rs
from riskset.metrics import ComparablePairs
from tests.curves.classic import awkward, entries, outcome_of, strata_of, table_of


def counts(c):
    return [c.concordant, c.discordant, c.tied_score, c.tied_time, c.tied_both]


def every_pair(y, score, weights, strata, cause):
    """The estimate and each row's influence, from the table of pairs."""
    time, event = y["time"], y["event"]
    entry = y["entry"] if "entry" in y.dtype.names else np.full(len(y), -1)
    at = time[:, None]
    free = (time > at) | ((time == at) & (event == 0)) | ~np.isin(event, [0, cause])
    pair = (event == cause)[:, None] & free & (entry < at) & (strata[:, None] == strata)
    pair = pair * np.outer(weights, weights)
    right = (np.sign(score[:, None] - score) + 1) / 2
    estimate = (pair * right).sum() / pair.sum()
    excess = pair * (right - estimate) / pair.sum()
    return estimate, excess.sum(0) + excess.sum(1), pair.sum()


def test_matches_r_on_the_classic_tables(test_data, expected):
    for name, entry in entries(expected, "coxph"):
        table = table_of(test_data, entry)
        terms = [table[term.replace(".", "_")].cast(float).to_numpy() for term in entry["terms"]]
        found = rs.concordance(
            outcome_of(table, entry),
            sum(coef * term for coef, term in zip(entry["coef"], terms, strict=True)),
            weights=entry["weights"] and table[entry["weights"]],
            groups=entry["cluster"] and table[entry["cluster"]],
            strata=strata_of(table, entry),
        )
        assert counts(found) == pytest.approx(list(entry["concordance_counts"].values())), name
        assert found.estimate == pytest.approx(entry["concordance"], abs=1e-9), name
        assert found.se == pytest.approx(entry["concordance_se"], abs=1e-9), name


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("causes", [1, 3])
@pytest.mark.parametrize("seed", range(4))
def test_matches_the_table_of_pairs(seed, causes, late):
    y, score, weights = awkward(seed, causes=causes, late=late)
    strata, groups = np.arange(60) % (seed + 1), np.arange(60) // 4
    estimate, influence, pairs = every_pair(y, score, weights, strata, 1)
    found = rs.concordance(y, score, cause=1, weights=weights, strata=strata, groups=groups)
    assert (found.estimate, found.pairs) == pytest.approx((estimate, pairs))
    assert found.se == pytest.approx(np.linalg.norm(np.bincount(groups, influence)))
    assert 0 < found.lower < estimate < found.upper < 1


def test_ties_by_hand():
    # Three events and a censoring at time 1, and a censoring at 2.
    for metric, name in (rs.concordance, "Harrell's C"), (rs.uno_concordance, "Uno's C"):
        found = metric(rs.outcome([1, 1, 1, 1, 2], [1, 1, 1, 0, 0]), [3, 3, 1, 2, 1])
        assert counts(found) == [4, 1, 1, 2, 1]
        assert found.estimate == 4.5 / 6
        assert name in repr(found)


def test_an_earlier_competing_event_stays_comparable():
    y, score = rs.outcome([1, 2, 3], [2, 1, 0]), [9, 5, 1]
    found = rs.concordance(y, score, cause=1)
    assert (found.estimate, found.pairs) == (0.5, 2)
    assert "Wolbers" in found.variant
    assert rs.concordance(rs.outcome(y["time"], y["event"] == 1), score).estimate == 1
    with pytest.raises(rs.InputError, match="several causes"):
        rs.concordance(y, score)


def test_bootstrap_counts_equal_repeated_rows():
    y, score, _ = awkward(0, causes=2, late=True)
    draw = np.random.default_rng(0).integers(0, 60, 60)
    ranked = ComparablePairs.of(y, 1).rank(score)
    assert ranked.concordance(np.bincount(draw, minlength=60)) == pytest.approx(
        rs.concordance(y[draw], score[draw], cause=1).estimate
    )
    assert ranked.concordance() == rs.concordance(y, score, cause=1).estimate


@pytest.mark.parametrize(("time", "event"), [([1, 2], [0, 0]), ([1, 2], [0, 1]), ([2, 2], [1, 1])])
def test_no_comparable_pairs_is_undefined(time, event):
    for metric in rs.concordance, rs.uno_concordance:
        with pytest.raises(rs.InputError, match="undefined: no pair of rows is comparable"):
            metric(rs.outcome(time, event), [1, 2], weights=[0.1, 0.7])


def test_refuses_curves_and_missing_scores():
    y = rs.outcome([1, 2, 3], [1, 1, 0])
    with pytest.raises(rs.InputError, match="table of curves"):
        rs.concordance(y, np.ones((3, 4)))
    with pytest.raises(rs.InputError, match="score is missing in 1 row"):
        rs.concordance(y, [1, np.nan, 2])


def test_a_large_cohort_needs_no_table_of_pairs():
    time = np.arange(200_000.0)
    for metric in rs.concordance, rs.uno_concordance:
        found = metric(rs.outcome(time, np.ones(len(time))), -time)
        assert (found.estimate, found.pairs) == pytest.approx((1, 200_000 * 199_999 / 2))
