import polars as pl
import pytest
from scipy.special import logit

import riskset as rs


def test_flags_have_the_stated_accuracy_and_the_truth_the_stated_odds():
    data = rs.simulate.misclassified_cohort(100_000, (-1, 0.7), 0.8, 0.95, binary=True)
    flagged = data.group_by("truth").agg(pl.col("flagged").mean()).sort("truth")["flagged"]
    assert flagged.to_list() == pytest.approx([0.05, 0.8], abs=0.01)
    risks = data.group_by("x1").agg(pl.col("truth").mean()).sort("x1")["truth"].to_numpy()
    assert logit(risks) == pytest.approx([-1, -0.3], abs=0.03)


def test_follow_up_ends_at_the_first_flag():
    """Half fall ill in each period. The first flags 0.5 x 0.8 + 0.5 x 0.1 of the patients."""
    data = rs.simulate.misclassified_periods(100_000, (0, 0), (0,), 0.8, 0.9, dropout=0)
    shares = data.group_by("period", "flagged").len().sort("period", "flagged")["len"] / len(data)
    second = 0.5 * 0.2 * 0.8 + 0.5 * 0.9 * 0.45
    assert shares.to_list() == pytest.approx([0.45, 0.55 - second, second], abs=0.005)


def test_percentages_are_refused():
    with pytest.raises(rs.InputError, match="proportions"):
        rs.simulate.misclassified_cohort(sensitivity=85)
