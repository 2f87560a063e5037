import matplotlib.pyplot as plt
import numpy as np
import pytest

import riskset as rs
from benchmarks.accuracy.metrics import DESIGNS, HORIZON, cohort
from riskset.metrics import Calibrator
from tests.curves.classic import fixed_table

D = fixed_table()
Y = rs.outcome(D.time, D.event)


@pytest.mark.parametrize("design", DESIGNS)
def test_true_risks_are_calibrated_and_wrong_ones_are_not(design):
    y, risk = cohort(60_000, 1, design)
    assert np.mean(y["event"] == 0) > 0.6

    def of(predicted):
        return rs.calibration(y, predicted, HORIZON, cause=1)

    # Each bound is about three standard errors.
    true = of(risk)
    assert true.score > 0.98
    assert true.mean_gap < 0.01
    assert true.slope == pytest.approx(1, abs=0.05)
    assert true.observed_expected == pytest.approx(1, abs=0.03)
    assert of(risk / 2).score < 0.85
    assert of(risk / 2).observed_expected == pytest.approx(2, abs=0.06)
    assert of(risk**2 / (risk**2 + (1 - risk) ** 2)).slope == pytest.approx(0.5, abs=0.03)
    assert of(1 - risk).score < 0.7


def test_slope_and_ratio_match_r():
    # m <- rttright(Surv(time, factor(event)) ~ 1, d, times = 15.5)
    # case <- d$event == 1 & d$time <= 15.5; glm(case ~ qlogis(risk), quasibinomial, d, m)
    found = rs.calibration(Y, D.risk, 15.5, cause=1)
    assert [found.slope, found.observed_expected] == pytest.approx([1.452729412, 0.3429826309])


def test_groups_hold_counts_and_aalen_johansen_estimates():
    table = rs.calibration(Y, D.g / 4, 15, cause=1, weights=D.w).table
    assert table["patients"].to_list() == np.bincount(D.g).tolist()
    assert table["events"].to_list() == np.bincount(D.g, (D.event == 1) & (D.time <= 15)).tolist()
    observed = rs.cumulative_incidence(Y, 1, D.g, D.w).at(15)["estimate"]
    assert table["observed"].to_list() == pytest.approx(observed.to_list())


def test_a_group_with_short_follow_up_or_no_events_claims_no_certainty():
    y = rs.outcome([9, 9, 9, 9, 2, 9, 1, 2], [0, 0, 0, 0, 1, 0, 0, 1])
    table = rs.calibration(y, [0.1] * 4 + [0.2, 0.2, 0.3, 0.3], 5).table
    assert table["observed"].to_list() == [0, 0.5, None]
    assert table["upper"][0] == pytest.approx(1 - 0.025 ** (1 / 4))


@pytest.mark.parametrize("constant", [0, 0.7, 1])
def test_a_constant_prediction_is_scored_by_its_gap(constant):
    found = rs.calibration(Y, np.full(150, constant), 15, cause=1)
    assert found.score == pytest.approx(1 - abs(constant - found.observed), abs=1e-6)
    assert found.slope is None
    assert "slope undefined" in repr(found)


def test_perfect_prediction():
    y, _ = cohort(2000, 0)
    found = rs.calibration(y, (y["event"] == 1) & (y["time"] <= HORIZON), HORIZON, cause=1)
    assert found.mean_gap < 1e-5
    assert found.slope is None


def test_bootstrap_counts_equal_weights():
    y, risk = cohort(150, 0, "independent")
    counts = np.random.default_rng(0).poisson(1, 150) * 1.0
    resampled = Calibrator(y, risk, HORIZON, 1).measure(counts)
    weighted = rs.calibration(y, risk, HORIZON, cause=1, weights=counts)
    assert resampled.score == pytest.approx(weighted.score, abs=1e-4)  # The bins differ.


def test_net_benefit_by_hand():
    y, risk = rs.outcome([1, 2, 3, 5, 6], [1, 0, 2, 0, 1]), [0.5, 0.9, 0.6, 0.2, 0.1]
    table = rs.decision_curve(y, risk, 4, cause=1, thresholds=[0, 0.5, 0.95]).table
    assert table["net_benefit"].to_list() == pytest.approx([1 / 5, 1 / 5 - 4 / 15, 0])
    assert table["treat_all"].to_list() == pytest.approx([0.2, 0.2 - 0.8, 0.2 - 0.8 * 19])
    assert table["treated"].to_list() == pytest.approx([1, 0.6, 0])


def test_net_benefit_recovers_the_truth_under_uneven_follow_up():
    y, risk = cohort(60_000, 0, "by risk")
    table = rs.decision_curve(y, risk, HORIZON, cause=1, thresholds=[0.1, 0.3]).table
    truth = [np.mean(np.maximum(risk - cut, 0)) / (1 - cut) for cut in (0.1, 0.3)]
    assert table["net_benefit"].to_list() == pytest.approx(truth, abs=0.008)


def test_plots_draw_the_results():
    calibration = rs.calibration(Y, D.risk, 15, cause=1)
    decisions = rs.decision_curve(Y, D.risk, 15, cause=1)
    auc = rs.time_dependent_auc(Y, D.risk, [10, 15], cause=1)
    for result, drawn in [
        (calibration, calibration.curve["observed"]),
        (decisions, decisions.table["net_benefit"]),
        (auc, auc.estimate),
    ]:
        assert np.array_equal(result.plot().lines[0].get_ydata(), drawn)
    plt.close("all")


def test_no_events_by_the_horizon():
    with pytest.raises(rs.InputError, match="Calibration is undefined: no row"):
        rs.calibration(Y, D.risk, 0.5, cause=1)
