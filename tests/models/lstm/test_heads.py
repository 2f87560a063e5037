import numpy as np
import pytest
from scipy.special import logit

import riskset as rs
from riskset.models.lstm.heads import HEADS, CalendarHead, CoxHead, VisitHead
from riskset.models.lstm.inputs import Sample

ONE = np.ones(1)


@pytest.mark.parametrize(("event", "loss"), [(1, 1.5325), (0, 0.6852)])
def test_three_visits_give_the_check_values(event, loss):
    outputs = logit([0.1, 0.2, 0.3]).reshape(3, 1, 1)
    found = VisitHead((1,), 1, np.zeros(1)).loss(outputs, rs.outcome([3], [event]), ONE)[0]
    assert found == pytest.approx(loss, abs=5e-5)


def test_the_visit_loss_is_exact_where_a_probability_would_round_to_one():
    outputs = np.full((1, 1, 1), 800.0)
    assert VisitHead((1,), 1, np.zeros(1)).loss(outputs, rs.outcome([1], [0]), ONE)[0] == 800


def test_visit_incidence_shares_each_step_among_the_causes():
    # The chances of no event, cause 1 and cause 2 are .7, .1, .2 and then .5, .4, .1.
    outputs = np.log([[[1 / 7, 4 / 5], [2 / 7, 1 / 5]]])
    incidence = VisitHead((1, 2), 2, np.zeros(2)).incidence(outputs, np.array([0, 1, 1.5, 2]))
    np.testing.assert_allclose(incidence[:, 0], [[0, 0.1, 0.1, 0.38], [0, 0.2, 0.2, 0.27]])


@pytest.mark.parametrize(
    ("time", "event", "entry", "loss"),
    [
        (3, 0, 0, 0.1 * 2 + 0.4),
        (3, 1, 0, 0.1 * 2 + 0.4 - np.log(0.4)),
        (2, 1, 0, 0.1 * 2 - np.log(0.1)),
        (3, 1, 1.5, 0.1 * 0.5 + 0.4 - np.log(0.4)),
    ],
)
def test_the_calendar_loss_counts_exactly_the_time_at_risk(time, event, entry, loss):
    head = CalendarHead((1,), np.array([0.0, 2, 5]), np.log([[0.1, 0.4]]))
    y = rs.outcome([time], [event], [entry])
    assert head.loss(np.zeros((1, 1, 2)), y, ONE)[0] == pytest.approx(loss)


def test_calendar_incidence_matches_numerical_integration():
    rates = np.array([[0.1, 0.4], [0.3, 0.05]])
    head = CalendarHead((1, 2), np.array([0.0, 2, 5]), np.log(rates))
    middles = np.arange(0.0005, 5, 0.001)
    hazards = rates[:, (middles > 2).astype(int)] * 0.001
    survival = np.exp(hazards.sum(axis=0) / 2 - hazards.sum(axis=0).cumsum())
    expected = (hazards * survival).cumsum(axis=1)[:, [999, 1999, 3499]]
    found = head.incidence(np.zeros((1, 2, 2)), np.array([1, 2, 3.5]))[:, 0]
    np.testing.assert_allclose(found, expected, atol=1e-7)


def random_case(name):
    rng = np.random.default_rng(0)
    y = rs.outcome(rng.integers(1, 4, 60), rng.integers(0, 3, 60))
    weights = rng.uniform(0.5, 2, 60)
    head = HEADS[name].learn(Sample(None, y, weights, np.zeros((60, 2))), (1, 2), 3, 3.0)
    states = int(y["time"].sum()) if name == "visit" else len(y)
    outputs, direction = rng.normal(size=(2, states, 2, head.width))
    return head, outputs, direction, y, weights


@pytest.mark.parametrize("name", ["calendar", "visit"])
def test_a_refitted_baseline_expects_as_many_events_as_were_seen(name):
    head, outputs, _, y, weights = random_case(name)
    excess = head.with_baseline(outputs, y, weights).loss(outputs, y, weights)[1].sum(axis=(0, 2))
    assert np.abs(excess).max() < 0.01 < 1 < np.abs(head.loss(outputs, y, weights)[1].sum())


@pytest.mark.parametrize("name", HEADS)
def test_gradients_match_finite_differences(name):
    head, outputs, direction, y, weights = random_case(name)
    up, down = (head.loss(outputs + h * direction, y, weights)[0] for h in (1e-6, -1e-6))
    slope = (head.loss(outputs, y, weights)[1] * direction).sum()
    assert slope == pytest.approx((up - down) / 2e-6, rel=1e-6)


@pytest.mark.parametrize("events", [[0, 0, 0], [1]])
def test_a_cox_batch_without_a_comparison_has_no_loss_or_gradient(events):
    y, n = rs.outcome(np.arange(len(events)) + 1, events), len(events)
    loss, gradient = CoxHead((1,)).loss(np.full((n, 1, 1), 0.3), y, np.ones(n))
    assert loss == 0
    assert not gradient.any()


def test_the_cox_head_gives_the_curves_of_a_cox_model_with_its_predictor():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(80, 1))
    y = rs.outcome(np.ceil(rng.exponential(5 * np.exp(-x[:, 0]))), rng.random(80) < 0.7)
    cox, outputs, times = rs.Cox().fit(x, y), x[:, :, None], np.array([1.0, 4.0])
    head = CoxHead((1,)).with_baseline(outputs * cox.coef_, y, np.ones(80))
    found = head.incidence(outputs * cox.coef_, times)[0]
    np.testing.assert_allclose(found, cox.predict_risk(x, times))
