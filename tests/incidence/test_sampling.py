import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import riskset as rs
from riskset.incidence import choose_charts
from riskset.incidence.sampling import inclusion_probabilities, systematic_sample

TABLE = rs.simulate.reviewed_cohort(patients=2000, charts=0).table
ROLES = {"follow_up": "follow_up", "screen": "screen"}
TARGETS = {"baseline": ["z0"], "code_times": ["code_time"]}


def test_probabilities_by_hand():
    assert_allclose(inclusion_probabilities(np.array([1.0, 100, 3, 8]), 3), [0.25, 1, 0.75, 1])


def test_each_row_is_drawn_as_often_as_stated():
    probability, rng = np.array([0.25, 1, 0.1, 0.75, 0.9]), np.random.default_rng(0)
    draws = np.array([systematic_sample(probability, rng) for _ in range(4000)])
    assert (draws.sum(axis=1) == 3).all()
    assert_allclose(draws.mean(axis=0), probability, atol=0.025)


@pytest.mark.parametrize("options", [TARGETS, {"design": "random"}])
@pytest.mark.parametrize("charts", [100, TABLE["screen"].sum()])
def test_a_draw(options, charts):
    drawn = choose_charts(TABLE, charts, **ROLES, **options)
    assert drawn["chosen"].sum() == charts
    assert drawn["sampling_probability"].sum() == pytest.approx(charts)
    assert (drawn["sampling_probability"] > 0).equals(TABLE["screen"])
    assert TABLE["screen"].filter(drawn["chosen"]).all()
    assert drawn.equals(choose_charts(TABLE, charts, **ROLES, **options))


def test_targeting_favours_doubtful_charts_in_any_time_unit():
    probability = choose_charts(TABLE, 100, **ROLES, **TARGETS)["sampling_probability"]
    since_code = TABLE["follow_up"] - TABLE["code_time"]
    recent, old = (
        probability.filter(TABLE["screen"] & s) for s in (since_code < 2, since_code > 10)
    )
    assert recent.mean() > 2 * old.mean()
    assert old.min() >= 0.2 * 100 / TABLE["screen"].sum()
    days = TABLE.with_columns(pl.col("follow_up", "code_time") * 365)
    assert_allclose(choose_charts(days, 100, **ROLES, **TARGETS)[:, 1], probability, atol=1e-9)


def test_bad_requests():
    with pytest.raises(rs.InputError, match="Cannot draw 1999 charts"):
        choose_charts(TABLE, 1999, **ROLES)
    with pytest.raises(rs.InputError, match="uses no baseline"):
        choose_charts(TABLE, 10, design="random", **ROLES, **TARGETS)
    with pytest.warns(rs.RisksetWarning, match="cannot give a curve"):
        choose_charts(TABLE.with_columns(pl.col("follow_up").clip(None, 1)), 50, **ROLES)


@pytest.mark.parametrize("setting", range(1, 10))
def test_the_simulated_truth_is_that_of_the_simulated_onsets(setting):
    cohort = rs.simulate.reviewed_cohort(setting, 40_000, 50)
    table, times = cohort.table, np.array([3, 7, 12, 20])
    seen = (table["onset"].to_numpy()[:, None] <= times).mean(axis=0)
    assert_allclose(cohort.true_incidence(times), seen, atol=0.01)
    reviewed = table.drop_nulls("label")
    assert len(reviewed) == reviewed["screen"].sum() == 50
    assert (reviewed["label"] == (reviewed["onset"] <= reviewed["follow_up"])).all()
    assert (table["code_time"] <= table["follow_up"]).all()
